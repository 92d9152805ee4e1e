"""Sleeping, waking and carrying on after a failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from math import inf
from time import monotonic
from typing import Protocol

from outbox.domain.errors import DatabaseError
from outbox.domain.text import describe

log = logging.getLogger("outbox")
QUIET_SECONDS = 60.0


class Alarm:
    """Ends a sleep early. A ring that comes before the sleep is kept for it."""

    def __init__(self) -> None:
        self._rung = False
        self._waiter: asyncio.Future[None] | None = None

    def ring(self) -> None:
        self._rung = True
        self._wake()

    async def sleep(self, seconds: float = 3600.0) -> None:
        if not self._rung:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = loop.call_later(seconds, self._wake)
            try:
                await self._waiter
            finally:
                timer.cancel()
        self._rung = False

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class Complaint:
    """Logs a warning at most once a minute, so that an outage is a few lines."""

    def __init__(self) -> None:
        self._quiet_until = -inf
        self._unsaid = 0

    def make(self, text: str, *arguments: object) -> bool:
        if (now := monotonic()) < self._quiet_until:
            self._unsaid += 1
            return False
        log.warning(text + (f" (and {self._unsaid} more like it)" if self._unsaid else ""), *arguments)
        self._quiet_until, self._unsaid = now + QUIET_SECONDS, 0
        return True


class Chore(Protocol):
    """Work that a relay does beside delivering, and knows nothing more about."""

    async def step(self) -> float:
        """Do a little, and return the seconds until there is more. Zero means that more is due now."""


async def keep_doing(what: str, step: Callable[[], Awaitable[object]]) -> None:
    """Repeat a step, which does its own sleeping, through any failure."""
    complaint, pause, complained = Complaint(), 0.0, False
    while True:
        try:
            await step()
        except Exception as error:
            reason = error if isinstance(error, DatabaseError) else describe(error)
            complained |= complaint.make("%s failed, and will be tried again: %s", what, reason)
            await asyncio.sleep(pause := min(2 * pause + 0.05, 1.0))
        else:
            if complained:
                log.info("%s works again", what)
            pause, complained = 0.0, False
