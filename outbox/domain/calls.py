"""Calling a function that may block, from a relay's event loop."""

import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import Future

# Run on a sync function's thread as its call ends. A framework frees here what it keeps for each thread.
after_each_call: list[Callable[[], object]] = []


async def start[A](function: Callable[[A], object], argument: A) -> object:
    """Call without blocking the loop. An async function, even a decorated one, gives an awaitable."""
    if iscoroutinefunction(function):
        return function(argument)
    return await in_thread(_call, function, argument)


def _call[A](function: Callable[[A], object], argument: A) -> object:
    try:
        return function(argument)
    finally:
        for clean_up in after_each_call:
            # The call's own outcome stands.
            with suppress(Exception):
                clean_up()


def in_thread[*A, R](function: Callable[[*A], R], *arguments: *A) -> Future[R]:
    """Run on a new daemon thread: in a pool, a call that hangs would hold up others, and the exit."""
    import asyncio  # Not at the top: a program that only accepts should not wait for these.
    import concurrent.futures

    future = concurrent.futures.Future[R]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), name="outbox-call", daemon=True).start()
    return asyncio.wrap_future(future)
