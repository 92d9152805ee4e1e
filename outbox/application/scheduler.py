"""Firing schedules. Every relay does, with no leader: a schedule's row lock decides who."""

import asyncio
from collections.abc import Callable, Collection
from time import monotonic
from typing import NamedTuple, Protocol

from outbox.application.pace import log

BATCH = 20
# Another transaction holds what is due, and will most likely deal with it.
CONTENDED_SECONDS = 0.05
WATCH_SECONDS = 5.0
MOST_WATCHED = 200


class Tended(NamedTuple):
    taken: int
    started: list[str]
    # Schedules whose problem is new, and what it is.
    flagged: dict[str, str]


class SchedulerStore(Protocol):
    async def seconds_to_wait(self) -> float | None:
        """Until the first schedule is due. One index probe."""

    async def ended(self, names: Collection[str]) -> list[str]:
        """Those of these schedules that have a run to record."""

    async def tend(self, most: int, names: Collection[str] = ()) -> Tended:
        """One transaction over due schedules, or the named ones, less those that are locked."""


class Scheduler:
    """A chore. `wake` tells the relay that there are new messages."""

    def __init__(self, store: SchedulerStore, wake: Callable[[], object]) -> None:
        self._store, self._wake = store, wake
        # A drain must not conclude that nothing is due while another step's transaction is open.
        self._turn = asyncio.Lock()
        # Schedules just fired here. Seeing their runs end lets a drain finish a catch-up.
        self._watched: dict[str, float] = {}

    async def step(self) -> float:
        async with self._turn:
            now = monotonic()
            recent = list(self._watched.items())[-MOST_WATCHED:]
            self._watched = {name: until for name, until in recent if until > now}
            if self._watched and (ended := (await self._store.ended(self._watched))[:BATCH]):
                for name in ended:
                    del self._watched[name]
                await self._tend(ended)
            wait = await self._store.seconds_to_wait()
            if wait is not None and wait <= 0:
                if not await self._tend():
                    return CONTENDED_SECONDS
                wait = await self._store.seconds_to_wait()
            return 1.0 if wait is None else min(max(wait, 0.0), 1.0)

    async def _tend(self, names: Collection[str] = ()) -> int:
        taken, started, flagged = await self._store.tend(BATCH, names)
        for name, problem in flagged.items():
            log.warning("schedule %r cannot fire: %s", name, problem)
        if started:
            self._watched |= dict.fromkeys(started, monotonic() + WATCH_SECONDS)
            self._wake()
        return taken
