"""What an operator sees: the state of the whole outbox, and why one message has not gone."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import starmap
from typing import Literal, NamedTuple, Protocol

from outbox.application.relay.leases import mismatch
from outbox.application.relay.ports import LeaseStore, LiveRelay
from outbox.domain.errors import NotFoundError
from outbox.domain.filter import Filter
from outbox.domain.message import StoredMessage
from outbox.domain.status import FINISHED, IN_LINE, Status
from outbox.domain.text import check_name
from outbox.domain.typed import spell_duration, spell_houses

# Finished rows are counted up to here, and estimated beyond.
MOST_COUNTED = 500_000


class Tally(NamedTuple):
    status: Status
    destination: str
    house_number: int
    messages: int
    # When the oldest was accepted or, if it was delayed, released.
    oldest: datetime


class StoredOutage(NamedTuple):
    reason: str
    since: datetime
    # Whether a relay has confirmed it lately.
    current: bool


class ReportStore(Protocol):
    async def now(self) -> datetime: ...

    async def tallies(self) -> list[Tally]: ...

    async def count_finished(self, status: Status, most: int) -> int: ...

    async def estimate_rows(self) -> int: ...

    async def last_errors(self) -> dict[str, str]: ...

    async def outages(self) -> dict[str, StoredOutage]: ...

    async def search(self, where: Filter, limit: int) -> list[StoredMessage]: ...

    async def message(self, task_id: str) -> StoredMessage | None: ...

    async def blocker(self, message: StoredMessage) -> StoredMessage | None: ...

    async def unfinished_parents(self, task_id: str) -> list[str]: ...


@dataclass(frozen=True, slots=True)
class House:
    house_number: int
    owner: str | None
    backlog: int


@dataclass(frozen=True, slots=True)
class Destination:
    """`backlog` counts the messages that are pending, retrying, held or dead."""

    destination: str
    state: Literal["ok", "failing", "unavailable", "paused"]
    backlog: int
    counts: Mapping[Status, int]
    oldest_age_seconds: float | None
    last_error: str | None


@dataclass(frozen=True, slots=True)
class Overview:
    at: datetime
    counts: Mapping[Status, int]
    # The statuses whose count is an estimate.
    estimated: Sequence[Status]
    # How long the oldest message that could go now has waited.
    oldest_pending_seconds: float
    houses: Sequence[House]
    destinations: Sequence[Destination]
    relays: Sequence[LiveRelay]
    warnings: Sequence[str]


class Explained(NamedTuple):
    message: StoredMessage
    why: str


class Reports:
    def __init__(self, store: ReportStore, leases: LeaseStore) -> None:
        self._store, self._leases = store, leases

    async def overview(self) -> Overview:
        tallies, now = await self._store.tallies(), await self._store.now()
        counts, backlogs = dict.fromkeys(Status, 0), Counter[int]()
        for tally in tallies:
            counts[tally.status] += tally.messages
            backlogs[tally.house_number] += tally.messages if tally.status in IN_LINE else 0
        for status in FINISHED:
            counts[status] = await self._store.count_finished(status, MOST_COUNTED + 1)
        if estimated := [status for status in sorted(FINISHED) if counts[status] > MOST_COUNTED]:
            counts[estimated[0]] += max(await self._store.estimate_rows() - sum(counts.values()), 0)

        leases, relays = await self._leases.leases(), await self._leases.relays()
        houses = [House(lease.house_number, lease.owner, backlogs[lease.house_number]) for lease in leases]
        orphans = [house.house_number for house in houses if house.backlog and not house.owner]
        unowned = (
            orphans and f"houses with work and no owner: {spell_houses(orphans)}. Start a relay for them"
        )
        oldest = min((tally.oldest for tally in tallies if tally.status is Status.PENDING), default=now)
        return Overview(
            at=now,
            counts=counts,
            estimated=estimated,
            oldest_pending_seconds=_age(oldest, now),
            houses=houses,
            destinations=await self._destinations(tallies, now),
            relays=relays,
            warnings=[warning for warning in (unowned, mismatch(relays)) if warning],
        )

    async def search(self, where: Filter, limit: int) -> list[StoredMessage]:
        """The latest matches, oldest first, without their payloads."""
        return await self._store.search(where, limit)

    async def explain(self, task_id: str) -> Explained:
        check_name("a task id", task_id)
        if (message := await self._store.message(task_id)) is None:
            raise _not_found(task_id)
        return Explained(message, await self._why(message))

    async def check_exist(self, ids: tuple[str, ...]) -> None:
        found = await self._store.search(Filter(ids=ids), len(ids)) if ids else []
        if missing := set(ids).difference(message.task_id for message in found):
            raise _not_found(min(missing))

    async def _destinations(self, tallies: list[Tally], now: datetime) -> list[Destination]:
        paused, outages = await self._leases.pauses(), await self._store.outages()
        errors = await self._store.last_errors()
        by_destination = defaultdict[str, list[Tally]](list, {name: [] for name in paused})
        for tally in tallies:
            by_destination[tally.destination].append(tally)

        def summary(name: str, its_tallies: list[Tally]) -> Destination:
            counts = Counter[Status]()
            for tally in its_tallies:
                counts[tally.status] += tally.messages
            oldest = min((tally.oldest for tally in its_tallies if tally.status in IN_LINE), default=None)
            outage = outages.get(name) if counts[Status.PENDING] else None
            down = outage is not None and outage.current
            return Destination(
                name,
                "paused"
                if name in paused
                else "unavailable"
                if down
                else "failing"
                if name in errors
                else "ok",
                sum(counts[status] for status in IN_LINE),
                counts,
                None if oldest is None else _age(oldest, now),
                outage.reason if outage and (down or name not in errors) else errors.get(name),
            )

        found = starmap(summary, by_destination.items())
        return sorted(found, key=lambda it: (it.state == "ok", -it.backlog, it.destination))

    async def _why(self, message: StoredMessage) -> str:
        now = await self._store.now()
        wait = message.due_at and spell_duration(_age(now, message.due_at))
        match message.status:
            case Status.DELIVERED:
                return "It was delivered."
            case Status.CANCELLED:
                return "It was cancelled."
            case Status.DEAD:
                return "It failed for good, and holds its key. Mend the cause and retry it, or cancel it."
            case Status.AWAITING_REPORT:
                limit = f" within {wait}" if wait else ""
                return f"It was sent, and its consumer is to report{limit}."
            case Status.WAITING:
                parents = ", ".join(map(repr, await self._store.unfinished_parents(message.task_id)))
                return f"It waits for earlier steps of its flow: {parents}."
        reasons = []
        if message.status is Status.DELAYED:
            reasons.append(f"It is delayed, and due in {wait}.")
        elif message.status is Status.RETRYING:
            reasons.append(f"It failed, and is tried again in {wait}.")
        elif blocker := await self._store.blocker(message):
            reasons.append(f"Its key is held by {blocker.task_id!r}, which is {blocker.status}.")
        if message.destination in await self._leases.pauses():
            reasons.append("Its destination is paused: `outbox resume` ends that.")
        elif (outage := (await self._store.outages()).get(message.destination)) and outage.current:
            lasted = spell_duration(_age(outage.since, now))
            reasons.append(f"Its destination has been unavailable for {lasted}: {outage.reason}.")
        if not any(
            it.house_number == message.house_number and it.owner for it in await self._leases.leases()
        ):
            reasons.append(f"No relay holds its house, {message.house_number}: start one.")
        return " ".join(reasons) or "Nothing stops it: it goes when its turn comes."


def _not_found(task_id: str) -> NotFoundError:
    return NotFoundError(f"there is no message {task_id!r}: it was never committed, or was purged")


def _age(earlier: datetime, later: datetime) -> float:
    return max((later - earlier).total_seconds(), 0.0)
