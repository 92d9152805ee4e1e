"""Finding pending rows: which destinations have any, and then one read for many lanes.

No cursor decides what is pending, as positions commit out of order. See `domain/ordering.py`.
"""

from collections.abc import Callable
from math import inf
from time import monotonic

from outbox.application.relay.intake import REST_FACTOR
from outbox.application.relay.lane import Lane
from outbox.application.relay.lanes import Lanes
from outbox.application.relay.ports import Bell, Line
from outbox.application.relay.shared import FRUGAL_ABOVE, FULL_ABOVE, Shared

DESTINATIONS_PER_PAGE = 1000
LINES_PER_SCAN = 200
ROWS_PER_SCAN = 6000
# The destinations that last had messages are read without waiting for the search to name them.
RECENT = 4
SHORTEST_GAP, LONGEST_GAP, GAP_WITH_BELL = 0.001, 0.1, 1.0
SHORTEST_SEARCH_GAP = 0.02
# After a ring that brought nothing, as for a paused destination: ringing slows the writers.
BELL_REST = 0.25
# A shorter lull is only the gap between two commits, and even trying to arm the bell makes some writers ring.
LULL = 0.025


class Scanner:
    def __init__(self, lanes: Lanes, shared: Shared, bell: Bell | None, on_due: Callable[[], None]) -> None:
        self._lanes, self._shared, self._bell, self._on_due = lanes, shared, bell, on_due
        self._resume = ""
        self._recent: dict[str, None] = {}
        self._search_at = self._bell_at = -inf
        self._search_is_cheap = True
        self._woken = False
        self._found_at = self.passed_at = monotonic()

    def wake(self) -> None:
        """Something has become pending."""
        self._woken = True
        self._lanes.alarm.ring()

    async def step(self) -> None:
        woken, self._woken = self._woken, False
        found = await self._pass(guess=woken or monotonic() < self._found_at + 1, search=woken)
        if self._lanes.hungry and self._shared.in_memory < FULL_ABOVE:
            return
        now = monotonic()
        if woken and not found:
            self._bell_at = now + BELL_REST
            self._on_due()
        if not (now >= max(self._found_at + LULL, self._bell_at) and await self._sleep_by_the_bell()):
            await self._lanes.alarm.sleep(min(max((now - self._found_at) / 8, SHORTEST_GAP), LONGEST_GAP))

    async def _sleep_by_the_bell(self) -> bool:
        houses = self._shared.leases.held
        if not (self._bell and houses and self._search_is_cheap and await self._bell.arm(houses, self.wake)):
            return False
        try:
            # Whatever committed before the bell was armed rang nothing.
            if not await self._pass(guess=False, search=True) and not self._lanes.hungry:
                await self._lanes.alarm.sleep(GAP_WITH_BELL)
        finally:
            self._bell.disarm()
        return True

    async def _pass(self, *, guess: bool, search: bool) -> bool:
        found = False
        if self._shared.leases.valid and self._shared.leases.held:
            if guess:
                for destination in self._recent:
                    self._lanes.may_have_work(destination)
                found = await self._read()
            if monotonic() >= self._search_at or (search and self._search_is_cheap and not found):
                found |= await self._search()
                found |= await self._read()
            elif not guess:
                found = await self._read()
        else:
            self._lanes.hungry.clear()
        self.passed_at = monotonic()
        if found:
            self._found_at = self.passed_at
        return found

    async def _search(self) -> bool:
        """Mark the lanes of a page of destinations. True if rows were stamped."""
        began, store = monotonic(), self._shared.store
        page = await store.destinations(self._resume, DESTINATIONS_PER_PAGE)
        cost = monotonic() - began
        self._search_is_cheap = not self._resume and len(page) < 100 and cost < 0.05
        self._resume = page[-1] if len(page) == DESTINATIONS_PER_PAGE else ""
        self._search_at = monotonic() + min(max(REST_FACTOR * cost, SHORTEST_SEARCH_GAP), 2.0)
        for destination in filter(None, page):
            self._lanes.may_have_work(destination)
        if page[:1] == [""] and await store.stamp(self._shared.leases.held):
            self._search_at = -inf
            return True
        return False

    async def _read(self) -> bool:
        hungry, began = self._lanes.hungry, monotonic()
        reads: dict[Lane, tuple[int, list[Line]]] = {}
        lines: list[Line] = []
        expected = self._shared.in_memory
        enough = min(expected + ROWS_PER_SCAN, FULL_ABOVE)
        while hungry and expected < enough and len(lines) < LINES_PER_SCAN:
            del hungry[lane := next(iter(hungry))]
            if its_lines := lane.lines(began, frugal=expected > FRUGAL_ABOVE):
                reads[lane] = lane.backlog.begin_scan(), its_lines
                lines += its_lines
                expected += sum(request["most"] for request in its_lines)
        if not lines:
            return False
        scan = await self._shared.store.scan(lines)
        cost = monotonic() - began
        for lane, (ticket, its_lines) in reads.items():
            lane.admit(ticket, its_lines, scan, cost)
            if lane.intake.wanted:
                hungry[lane] = None
        for destination in scan.found:
            self._recent.pop(destination, None)
            self._recent[destination] = None
        self._recent = dict.fromkeys(list(self._recent)[-RECENT:])
        return bool(scan.found or scan.set_aside)
