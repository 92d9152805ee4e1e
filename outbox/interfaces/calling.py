"""One coroutine serves both kinds of connection: on a sync one it never suspends."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate

from outbox.infrastructure.connections.caller import Caller, run_now
from outbox.infrastructure.connections.drivers import async_caller, sync_caller
from outbox.infrastructure.connections.errors import explain

type UseCase[**P, T] = Callable[Concatenate[Caller, P], Coroutine[Any, Any, T]]


def blocking[**P, T](use_case: UseCase[P, T]) -> Callable[Concatenate[Any, P], T]:
    @wraps(use_case)
    def call(conn: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return run_now(use_case(sync_caller(conn), *args, **kwargs))
        except Exception as error:
            explain(error)
            raise

    return call


def awaitable[**P, T](use_case: UseCase[P, T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @wraps(use_case)
    async def call(conn: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await use_case(async_caller(conn), *args, **kwargs)
        except Exception as error:
            explain(error)
            raise

    return call
