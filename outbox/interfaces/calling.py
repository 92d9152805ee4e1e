"""One coroutine serves both kinds of connection: on a sync one it never suspends."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate

from outbox.infrastructure.connections.caller import Caller
from outbox.infrastructure.connections.drivers import async_caller, sync_caller

type UseCase[**P, T] = Callable[Concatenate[Caller, P], Coroutine[Any, Any, T]]


def run_now[T](coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("a sync connection suspended")


def blocking[**P, T](use_case: UseCase[P, T]) -> Callable[Concatenate[Any, P], T]:
    @wraps(use_case)
    def call(conn: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_now(use_case(sync_caller(conn), *args, **kwargs))

    return call


def awaitable[**P, T](use_case: UseCase[P, T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @wraps(use_case)
    async def call(conn: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await use_case(async_caller(conn), *args, **kwargs)

    return call
