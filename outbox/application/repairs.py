"""What an operator changes, in short transactions that are safe beside running relays."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import NamedTuple, Protocol

from outbox.domain.errors import DatabaseError, InvalidMessageError, SettingsError
from outbox.domain.filter import Filter
from outbox.domain.notify import Endpoint, Http, Kafka, Notify, RabbitMQ, RocketMQ, kind_of
from outbox.domain.status import FAILED, TRANSITIONS, UNFINISHED, Role, Status

PAGE = 100_000
BATCH = 500

type Progress = Callable[[int, int], None]


class Match(NamedTuple):
    position: int
    task_id: str
    status: Status
    role: Role
    destination: str
    ordering_key: str | None


class RepairStore(Protocol):
    """Each change is one transaction, and returns how many messages it changed."""

    async def matches(
        self, where: Filter, after: int | None, most: int, *, newest_first: bool
    ) -> list[Match]: ...

    async def followers(self, heads: Sequence[Match]) -> list[Match]:
        """The messages held behind these that have the same URL, endpoint or topic."""

    async def dependents(self, steps: Collection[str]) -> set[str]:
        """The steps that wait for these, directly or not."""

    async def retry(self, matches: Sequence[Match]) -> int: ...

    async def cancel(self, matches: Sequence[Match]) -> int: ...

    async def retarget(self, change: Callable[[Notify | None], Notify], matches: Sequence[Match]) -> int:
        """`change` gets None for a notify config that cannot be read."""

    async def cancel_flow(self, flow_id: str) -> int: ...

    async def pause(self, destination: str) -> bool: ...

    async def resume(self, destination: str) -> bool: ...


@dataclass(frozen=True, slots=True, repr=False)
class NewTarget:
    """One of these. All else in each message's notify config is kept."""

    url: str | None = None
    endpoint: str | None = None
    topic: str | None = None

    def __post_init__(self) -> None:
        if [self.url, self.endpoint, self.topic].count(None) != 2:
            raise SettingsError("give exactly one of --url, --endpoint and --topic")
        if self.topic is None:
            self.apply(None)

    def check_fits(self, destination: str) -> None:
        # A row that could not be read has no destination, and can be given a URL or an endpoint.
        kinds = ("http", "endpoint", "") if self.topic is None else ("kafka", "rabbitmq", "rocketmq")
        if kind_of(destination) not in kinds:
            raise SettingsError(
                f"messages for {destination!r} cannot have this target: narrow the filter with --destination"
            )

    def apply(self, notify: Notify | None) -> Notify:
        if self.endpoint is not None:
            return Endpoint(self.endpoint)
        if self.url is not None:
            return replace(notify, url=self.url) if isinstance(notify, Http) else Http(self.url)
        if self.topic is None or not isinstance(notify, Kafka | RabbitMQ | RocketMQ):
            raise InvalidMessageError("a message whose notify config cannot be read has no topic to change")
        return replace(notify, topic=self.topic)


class Repairs:
    """Each repair returns how many messages it changed or, in a dry run, would change.

    `progress` hears how many have been dealt with, and how many have been found so far.
    """

    def __init__(self, store: RepairStore) -> None:
        self._store = store
        self.cancel_flow, self.pause, self.resume = store.cancel_flow, store.pause, store.resume

    async def retry(self, where: Filter, *, dry_run: bool = False, progress: Progress | None = None) -> int:
        pages = self._pages(where, TRANSITIONS["retry"].before)
        return await _apply(self._store.retry, pages, dry_run, progress)

    async def cancel(self, where: Filter, *, dry_run: bool = False, progress: Progress | None = None) -> int:
        # Last first: cancelling a key's head frees its followers, which must already be cancelled by then.
        pages = self._pages(where, TRANSITIONS["cancel"].before, newest_first=True)
        if not dry_run:
            return await _apply(self._store.cancel, pages, dry_run, progress)
        plain, steps = 0, set[str]()
        async for page in pages:
            steps.update(it.task_id for it in page if it.role is Role.STEP)
            plain += sum(it.role is not Role.STEP for it in page)
        return plain + len(steps | await self._store.dependents(steps))

    async def retarget(
        self, where: Filter, new: NewTarget, *, dry_run: bool = False, progress: Progress | None = None
    ) -> int:
        async def pages() -> AsyncIterator[list[Match]]:
            taken: set[Match] = set()
            async for page in self._pages(where, UNFINISHED - {Status.AWAITING_REPORT}):
                for destination in {it.destination for it in page}:
                    new.check_fits(destination)
                # Left behind, these would go to the wrong place, and out of turn.
                followers = await self._store.followers([it for it in page if it.status in FAILED])
                whole = {it.task_id: it for it in (*page, *followers) if it not in taken}
                taken.update(followers)
                yield sorted(whole.values(), key=lambda it: (it.ordering_key or "", it.position))

        return await _apply(partial(self._store.retarget, new.apply), pages(), dry_run, progress)

    async def _pages(
        self, where: Filter, eligible: Collection[Status], *, newest_first: bool = False
    ) -> AsyncIterator[list[Match]]:
        where, after = replace(where, statuses=where.statuses.intersection(eligible)), None
        while where.statuses:
            yield (page := await self._store.matches(where, after, PAGE, newest_first=newest_first))
            if len(page) < PAGE:
                return
            after = page[-1].position


async def _apply(
    change: Callable[[Sequence[Match]], Awaitable[int]],
    pages: AsyncIterator[list[Match]],
    dry_run: bool,
    progress: Progress | None,
) -> int:
    changed = done = found = 0
    async for page in pages:
        found += len(page)
        for batch in () if dry_run else batched(page, BATCH, strict=False):
            changed += await _persist(partial(change, batch))
            done += len(batch)
            if progress:
                progress(done, found)
    return found if dry_run else changed


async def _persist(change: Callable[[], Awaitable[int]]) -> int:
    """A batch may lose a deadlock to a relay's write, and is safe to repeat."""
    for pause in 0.05, 0.2, 1.0:
        try:
            return await change()
        except DatabaseError:
            await asyncio.sleep(pause)
    return await change()
