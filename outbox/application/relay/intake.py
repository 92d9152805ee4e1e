"""What to read next for one destination: about a second's worth, evenly from each house."""

from collections import Counter
from collections.abc import Sequence
from math import ceil, inf
from operator import attrgetter

from outbox.application.relay.ports import Line, line
from outbox.domain.delivery import Delivery
from outbox.domain.ordering import Backlog

SMALLEST_WINDOW = 40
LARGEST_WINDOW = 24_000
LARGEST_WINDOW_BYTES = 16 * 2**20
# Reading from the front steps over index entries of delivered rows, which an old snapshot keeps alive.
# Once that is slower than this, it gets a share of the time, and reads in between go on from the last.
SLOW_READ_SECONDS = 0.004
REST_FACTOR = 8

_house = attrgetter("house_number")
_key = attrgetter("ordering_key")


class Intake:
    def __init__(self, destination: str, backlog: Backlog) -> None:
        self._destination, self._backlog = destination, backlog
        # The houses that may have rows which are not in the backlog yet.
        self.wanted: set[int] = set()
        # The houses whose last read was full.
        self._deep: set[int] = set()
        self._last_read: dict[int, int] = {}
        self._keyed = False
        self._largest = LARGEST_WINDOW
        self._from_front_at = self._bypass_at = -inf
        self._second, self._this_second, self._last_second = 0, 0, 0

    def finished(self, count: int, now: float) -> None:
        self._roll(now)
        self._this_second += count

    def start_over(self) -> None:
        """Rows may now be pending before those that were read."""
        self._from_front_at = -inf
        self._last_read.clear()

    def lines(
        self, houses: frozenset[int], now: float, *, least: int, frugal: bool, starved: bool
    ) -> list[Line]:
        """`frugal` keeps to the `least` window. A `starved` lane could send more keys at once than it has."""
        self._roll(now)
        self.wanted &= houses
        pace = 0 if frugal else self._this_second + self._last_second
        # Shared among all houses, the window of a backlog that lies in one would shrink with each slow send.
        share = max(pace, least, SMALLEST_WINDOW) / (len(self._deep & houses) or len(houses) or 1)
        portion = ceil(min(share, self._largest / (len(houses) or 1)))
        # Now and then, look past the keys that fill the window, or they would hold up all behind them.
        skip = self._backlog.crowded_keys() if starved and now >= self._bypass_at else []
        goes_on = not self._keyed and now < self._from_front_at
        lines = []
        for house in self.wanted:
            known = self._backlog.known[house]
            room = portion if skip else portion - len(known)
            if 3 * room >= portion:
                lines.append(request := line(self._destination, house, room))
                if goes_on and (house in self._last_read or not known):
                    request["after"] = self._last_read.get(house, 0)
                else:
                    request["known"], request["skip"] = list(known), skip
        return lines

    def read(
        self, lines: Sequence[Line], found: Sequence[Delivery], now: float, cost: float, *, exhaustive: bool
    ) -> bool:
        """Learn from a scan. False if what it found must not be sent."""
        from_front = not any(request["after"] for request in lines)
        self._keyed = self._keyed or any(map(_key, found))
        if self._keyed and not from_front:
            return False
        if sample := found[::97]:
            size = sum(map(_size, sample)) // len(sample)
            self._largest = min(LARGEST_WINDOW, LARGEST_WINDOW_BYTES // (size + 1))
        if from_front and cost > SLOW_READ_SECONDS:
            self._from_front_at = now + min(REST_FACTOR * cost, 5.0)
        if any(request["skip"] for request in lines):
            self._bypass_at = now + max(2 * REST_FACTOR * cost, 0.25)
        elif exhaustive:
            counts = Counter(map(_house, found))
            emptied = {it["house_number"] for it in lines if counts[it["house_number"]] < it["most"]}
            self.wanted -= emptied
            self._deep = self._deep.union(counts) - emptied
        return True

    def admitted(self, lines: Sequence[Line]) -> None:
        """The next read may go on from past everything that is now in the backlog."""
        if not self._keyed:
            for house in (request["house_number"] for request in lines):
                if known := self._backlog.known[house]:
                    self._last_read[house] = max(self._last_read.get(house, 0), max(known))

    def _roll(self, now: float) -> None:
        if (second := int(now)) != self._second:
            self._last_second = self._this_second if second == self._second + 1 else 0
            self._second, self._this_second = second, 0


def _size(message: Delivery) -> int:
    # Each header is also two strings and a dict's slot.
    headers = message.headers or {}
    return len(message.payload) + sum(len(name) + len(value) + 128 for name, value in headers.items())
