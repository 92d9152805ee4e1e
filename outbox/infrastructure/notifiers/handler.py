"""Calls the application's handlers, in the relay's process."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache
from inspect import isawaitable

from outbox.domain.calls import start
from outbox.domain.delivery import (
    ACKNOWLEDGED,
    Acknowledged,
    Delivery,
    Invalid,
    Limits,
    Outcome,
    Refused,
    Unavailable,
)
from outbox.domain.errors import InvalidMessageError, PermanentError
from outbox.domain.flow import encode_result
from outbox.domain.handlers import DEFAULT_TIMEOUT, Handlers, Registration, Task
from outbox.domain.policy import Policy
from outbox.domain.status import Role
from outbox.domain.text import describe, raised_at

DEFAULT_CONCURRENCY = 16

_BUSY = Unavailable("every slot of the handler is taken by a call that is still running")
_STILL_RUNNING = Unavailable("the handler's last call for this message timed out and is still running")
_CANCELLED = Refused("the handler was cancelled")


class HandlerNotifier:
    def __init__(
        self,
        handlers: Handlers,
        results_of: Callable[[str], Awaitable[Mapping[str, object]]],
        policy_of: Callable[[str], Policy] = lambda _: Policy(),
    ) -> None:
        self._policy_of = lru_cache(policy_of)
        self._handlers = handlers
        self._results_of = results_of
        # By handler and task id. A call stays here until it really ends, which may be after its time-out.
        self._running = defaultdict[str, dict[str, asyncio.Task[Outcome | None]]](dict)

    def limits(self, destination: str) -> Limits:
        if handler := self._handlers.registered(destination.removeprefix("handler:")):
            slots = self._slots(handler, destination)
            return Limits(batch=1, concurrency=slots, timeout=handler.timeout, ceiling=slots)
        return Limits(batch=1, concurrency=1, timeout=DEFAULT_TIMEOUT)

    async def send(self, batch: Sequence[Delivery], timeout: float) -> list[Outcome]:
        if len(batch) == 1:
            return [await self._send(batch[0], timeout)]
        return await asyncio.gather(*(self._send(message, timeout) for message in batch))

    async def close(self) -> None:
        if calls := [running for calls in self._running.values() for running in calls.values()]:
            for running in calls:
                running.cancel()
            await asyncio.wait(calls, timeout=1)

    def _slots(self, handler: Registration, destination: str) -> int:
        return handler.concurrency or self._policy_of(destination).concurrency or DEFAULT_CONCURRENCY

    async def _send(self, message: Delivery, timeout: float) -> Outcome:
        name = message.destination.removeprefix("handler:")
        if not (handler := self._handlers.registered(name)):
            return Unavailable(f"the handler {name!r} is not configured in this relay")
        now = asyncio.get_running_loop().time
        deadline = now() + timeout
        results: Mapping[str, object] = {}
        if message.role == Role.STEP:
            try:
                async with asyncio.timeout_at(deadline):
                    results = await self._results_of(message.task_id)
            except Exception as error:
                return Unavailable(f"the results of earlier steps cannot be read: {describe(error)}")

        calls, slots = self._running[name], self._slots(handler, message.destination)
        if len(calls) >= slots:
            # Only long enough for a cancelled call to end: this comes out of the message's own time.
            await asyncio.wait(calls.values(), timeout=timeout / 100, return_when=asyncio.FIRST_COMPLETED)
        if message.task_id in calls:
            return _STILL_RUNNING
        if len(calls) >= slots:
            return _BUSY
        running = calls[message.task_id] = asyncio.create_task(_run(handler, message, results, deadline))
        running.add_done_callback(lambda _: calls.pop(message.task_id))
        # A thread cannot be stopped, so a late call is left to hold its slot.
        done, _ = await asyncio.wait([running], timeout=deadline - now())
        if done and running.cancelled():
            return _CANCELLED
        return (running.result() if done else None) or Refused(f"the handler timed out after {timeout:g} s")


async def _run(
    handler: Registration, message: Delivery, results: Mapping[str, object], deadline: float
) -> Outcome | None:
    """None if the handler was cancelled at the deadline."""
    headers = dict(message.headers or {})
    task = Task(message.task_id, message.task_name, message.payload, headers, message.attempts + 1, results)
    limit = asyncio.timeout_at(deadline)
    try:
        if isawaitable(result := await start(handler.function, task)):
            async with limit:
                result = await result
    except PermanentError as error:
        return Invalid(describe(error))
    except asyncio.CancelledError, GeneratorExit:
        raise
    except BaseException as error:  # sys.exit() in a handler must not end the relay
        return None if limit.expired() else Refused(describe(error) + raised_at(error))
    return _acknowledge(result) if message.role == Role.STEP and result is not None else ACKNOWLEDGED


def _acknowledge(result: object) -> Outcome:
    try:
        return Acknowledged(encode_result(result))
    except InvalidMessageError as error:
        return Invalid(f"the handler returned, but {error}")
