"""One relay: its parts, their start, and their graceful end."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Protocol

from outbox.application.pace import Alarm, Chore, keep_doing, log
from outbox.application.relay.lanes import Lanes
from outbox.application.relay.leases import Leases
from outbox.application.relay.ports import Bell, Connected, DueStore, ScanStore, SettleStore, line
from outbox.application.relay.promoter import Promoter
from outbox.application.relay.scanner import DESTINATIONS_PER_PAGE, Scanner
from outbox.application.relay.settler import Settler
from outbox.application.relay.shared import Shared
from outbox.domain.delivery import Notifier
from outbox.domain.errors import DatabaseError
from outbox.domain.policy import Policy

RENEW_SECONDS = 1.0
# Within the 30 s that Kubernetes allows by default.
SHUTDOWN_SECONDS = 20.0
STALLED_SECONDS = 45.0


class Store(ScanStore, SettleStore, DueStore, Connected, Protocol):
    pass


class Supervisor:
    def __init__(
        self,
        store: Store,
        leases: Leases,
        notifiers: Mapping[str, Notifier],
        policy_of: Callable[[str], Policy],
        *,
        delete: bool,
        bell: Bell | None,
        chores: Mapping[str, Chore],
    ) -> None:
        self._store, self.leases, self._chores = store, leases, chores
        self._promoter = Promoter(store, leases)
        self._settler = Settler(store, delete=delete, on_due=self._promoter.alarm.ring)
        self._shared = Shared(store, leases, self._settler)
        self._lanes = Lanes(notifiers, policy_of, self._shared)
        self._scanner = Scanner(self._lanes, self._shared, bell, self._promoter.alarm.ring)
        self._renewal = Alarm()
        self._leaving = False

    @property
    def trouble(self) -> str | None:
        """Why this relay is making no progress, if it is not. A destination's outage is not ill health."""
        if not self.leases.valid:
            return "its leases could not be renewed"
        if monotonic() > self._scanner.passed_at + STALLED_SECONDS:
            return "its scans are failing"
        if monotonic() > self._settler.stuck_since() + STALLED_SECONDS:
            return "its status writes are failing"
        return None

    def wake(self) -> None:
        self._scanner.wake()

    async def start(self) -> None:
        await self._renew()
        steps: dict[str, Callable[[], Awaitable[None]]] = {
            "renewing leases": self._keep_houses,
            "scanning": self._scanner.step,
            "recording deliveries": self._settler.acknowledgements.step,
            "recording steps and runs": self._settler.tracked.step,
            "recording failures": self._settler.setbacks.step,
            "releasing due messages": partial(self._promoter.step, self._scanner.wake),
            "reporting outages": self._keep_reporting,
            **{what: partial(self._do, chore) for what, chore in self._chores.items()},
        }
        for what, step in steps.items():
            self._shared.spawn(keep_doing(what, step))

    async def drained(self) -> None:
        """Wait until nothing in this relay's houses can go now."""
        while True:
            with suppress(DatabaseError):
                if await self._nothing_can_go():
                    return
            await asyncio.sleep(0.02)

    async def finish(self) -> None:
        """Start no more sends, and hand each house on as soon as what it has in flight is recorded."""
        self._leaving = True
        with suppress(TimeoutError, DatabaseError):
            async with asyncio.timeout(1):
                await self._store.report_outages(*self._lanes.outages())
        self.leases.want_none()
        self._lanes.follow_leases(leaving=True)
        self._renewal.ring()
        deadline = monotonic() + SHUTDOWN_SECONDS
        while self._shared.in_memory and monotonic() < deadline:
            await asyncio.sleep(0.01)
        if self._shared.in_memory:
            log.warning("%d messages were still in flight, and will be sent again", self._shared.in_memory)

    def cancel(self) -> set[asyncio.Task[None]]:
        for task in self._shared.tasks:
            task.cancel()
        return set(self._shared.tasks)

    async def _keep_houses(self) -> None:
        moving = self.leases.surplus or self.leases.waiting or not self.leases.valid
        await self._renewal.sleep(RENEW_SECONDS / 5 if moving else RENEW_SECONDS)
        try:
            await self._renew()
        except DatabaseError:
            # An idle relay's other connections only read, and would never notice a demoted server.
            self._store.reconnect()
            raise

    async def _renew(self) -> None:
        before = self.leases.held, self.leases.paused_destinations
        unbroken = await self.leases.renew()
        if quiet := self._lanes.follow_leases(stale=not unbroken, leaving=self._leaving):
            await self.leases.release(quiet)
        if not unbroken or before != (self.leases.held, self.leases.paused_destinations):
            self._scanner.wake()

    async def _keep_reporting(self) -> None:
        await asyncio.sleep(0.5)
        if not self._leaving:
            await self._store.report_outages(*self._lanes.outages())

    async def _do(self, chore: Chore) -> None:
        await asyncio.sleep(SHUTDOWN_SECONDS if self._leaving else await chore.step())

    async def _nothing_can_go(self) -> bool:
        leases, lanes, intakes = self.leases, self._lanes.by_destination, self._shared.intakes
        if not (leases.valid and leases.steady) or any(
            not lane.idle for lane in lanes.values() if not lane.down
        ):
            return False
        for chore in self._chores.values():
            if not await chore.step():
                return False
        if leases.held and not await self._promoter.nothing_to_move():
            return False
        start: str | None = ""
        while start is not None:
            page = await self._store.destinations(start, DESTINATIONS_PER_PAGE)
            start = page[-1] if len(page) == DESTINATIONS_PER_PAGE else None
            for destination in page:
                if destination in leases.paused_destinations or (
                    destination in lanes and lanes[destination].down
                ):
                    continue
                if await self._has_pending(destination):
                    self._scanner.wake()
                    return False
        return intakes == self._shared.intakes

    async def _has_pending(self, destination: str) -> bool:
        houses = self.leases.held
        if not houses:
            return False
        if not destination:
            return await self._store.stamp(houses) > 0
        scan = await self._store.scan([line(destination, house, 1) for house in houses])
        return bool(scan.found or scan.set_aside)
