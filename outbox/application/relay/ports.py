"""What a relay needs from the database. Any call may raise DatabaseError, and may be repeated."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol, TypedDict

from outbox.domain.delivery import Delivery
from outbox.domain.retry import Verdict


class Line(TypedDict):
    """A request for the first pending rows of one destination in one house."""

    destination: str
    house_number: int
    most: int
    # Only rows past this position. Keyed rows found this way may have passed others, and must not be sent.
    after: int
    # Positions to leave out, the only key to read, and keys to leave out.
    known: list[int]
    ordering_key: str | None
    skip: list[str]


def line(destination: str, house_number: int, most: int, *, after: int = 0) -> Line:
    return Line(
        destination=destination,
        house_number=house_number,
        most=most,
        after=after,
        known=[],
        ordering_key=None,
        skip=[],
    )


class Scan(NamedTuple):
    # By destination, in order of position.
    found: Mapping[str, list[Delivery]]
    # By destination, how many other rows were held or made dead. The lines may have more than they gave.
    set_aside: Mapping[str, int]


class ScanStore(Protocol):
    async def destinations(self, start: str, most: int) -> list[str]:
        """Those with pending rows in any house, in order. The empty one means rows that need stamping."""

    async def stamp(self, houses: Collection[int]) -> int:
        """Give a destination to some rows that another service inserted without one."""

    async def scan(self, lines: Sequence[Line]) -> Scan:
        """Read from one snapshot. A row whose key is blocked is held, and an unreadable one made dead."""

    async def load_payloads(self, ids: Collection[str]) -> dict[str, bytes]: ...

    async def survey(
        self, destination: str, houses: Collection[int], *, newest: bool
    ) -> list[tuple[int, int]]:
        """The first and last pending position of a few of the destination's notify configs."""


class Connected(Protocol):
    def reconnect(self) -> None:
        """Make new connections for the calls to come."""


class Outage(NamedTuple):
    destination: str
    reason: str
    age: float
    lifetime: float


class SettleStore(Protocol):
    async def acknowledge(self, messages: Sequence[Delivery], *, delete: bool) -> None:
        """Mark these delivered, and release in the same transaction the first rows held behind them."""

    async def acknowledge_tracked(self, sent: Sequence[tuple[Delivery, str | None]]) -> set[str]:
        """The same for messages with a role, each with its result.

        An application's transaction may have these locked. Returns the ids to offer again later.
        """

    async def record_failures(self, failures: Sequence[tuple[Delivery, Verdict]]) -> set[str]:
        """Returns the ids to offer again later."""

    async def report_outages(self, current: Sequence[Outage], ended: Collection[str]) -> None: ...


class Sweep(NamedTuple):
    released: int
    # The key and destination to go on from, or None at the end.
    resume: tuple[str, str] | None


class DueStore(Protocol):
    async def next_due(self, houses: Collection[int]) -> float | None:
        """Seconds until a delayed, retrying or awaited row is next due."""

    async def promote(self, houses: Collection[int]) -> int:
        """Move on some of the rows that are due."""

    async def sweep(self, houses: Collection[int], resume: tuple[str, str] | None) -> Sweep:
        """Release, from one page of keys, the held rows that no longer wait for anything."""


class LiveRelay(NamedTuple):
    owner: str
    houses: frozenset[int]
    sends_to: frozenset[str]


class Lease(NamedTuple):
    house_number: int
    # None once the lease has expired.
    owner: str | None
    epoch: int
    expires_at: int


class LeaseStore(Protocol):
    async def heartbeat(self, relay: LiveRelay, seconds: float) -> None:
        """Stay among the live relays, and renew every lease."""

    async def relays(self) -> list[LiveRelay]: ...

    async def leases(self) -> list[Lease]: ...

    async def claim(self, owner: str, houses: Collection[int], seconds: float) -> None: ...

    async def release(self, owner: str, houses: Collection[int]) -> None: ...

    async def leave(self, owner: str) -> None: ...

    async def pauses(self) -> frozenset[str]: ...


class Bell(Protocol):
    """Lets a writer's commit wake a sleeping relay. Polling alone is correct: this only cuts latency."""

    async def arm(self, houses: frozenset[int], ring: Callable[[], None]) -> bool:
        """If True, any commit to these houses from now on rings. Never raises."""

    def disarm(self) -> None: ...
