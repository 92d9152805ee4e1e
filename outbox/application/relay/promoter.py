"""Bringing rows back into the scan: those that fall due, and those held behind nothing."""

import asyncio
from collections.abc import Callable
from math import inf
from time import monotonic

from outbox.application.pace import Alarm
from outbox.application.relay.leases import Leases
from outbox.application.relay.ports import DueStore

SHORTEST_GAP, LONGEST_GAP = 0.01, 0.25
SWEEP_GAP = 1.0


class Promoter:
    def __init__(self, store: DueStore, leases: Leases) -> None:
        self._store, self._leases = store, leases
        self._resume: tuple[str, str] | None = None
        self._sweep_at = -inf
        self._moved_at = monotonic()
        # A sweep skips locked rows, so a drain's must not overlap another.
        self._turn = asyncio.Lock()
        self.alarm = Alarm()

    async def step(self, on_pending: Callable[[], None]) -> None:
        wait = None
        if self._leases.valid and (houses := self._leases.held):
            moved = 0
            if monotonic() >= self._sweep_at:
                async with self._turn:
                    moved, self._resume = await self._store.sweep(houses, self._resume)
                self._sweep_at = monotonic() + (0 if moved else SWEEP_GAP)
            if (wait := await self._store.next_due(houses)) is not None and wait <= 0:
                moved += await self._store.promote(houses)
                # Due rows that did not move are locked by a transaction that may stay open.
                wait = 0 if moved else None
            if moved:
                self._moved_at = monotonic()
                on_pending()
                return
        gap = min((monotonic() - self._moved_at) / 8, LONGEST_GAP, inf if wait is None else wait)
        await self.alarm.sleep(max(gap, SHORTEST_GAP))

    async def nothing_to_move(self) -> bool:
        houses, resume = self._leases.held, None
        while True:
            async with self._turn:
                released, resume = await self._store.sweep(houses, resume)
            if released or resume is None:
                break
        wait = await self._store.next_due(houses)
        return not released and (wait is None or wait > 0)
