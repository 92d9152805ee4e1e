"""Writing what became of messages, many to a statement, while the lanes go on sending."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from math import inf
from time import monotonic
from typing import NamedTuple

from outbox.application.pace import Alarm
from outbox.application.relay.ports import SettleStore
from outbox.domain.delivery import Delivery
from outbox.domain.retry import Verdict

# A write that is not yet worth its round trip waits this long for company.
LINGER_SECONDS = 0.005
WORTH_A_WRITE = 500


class Acknowledgement(NamedTuple):
    messages: Sequence[Delivery]
    written: Callable[[Sequence[Delivery]], None]


class Tracked(NamedTuple):
    """A message that was sent, and that a flow or a schedule keeps track of."""

    message: Delivery
    result: str | None
    written: Callable[[Sequence[Delivery]], None]


class Setback(NamedTuple):
    message: Delivery
    verdict: Verdict
    written: Callable[[Delivery], None]


class Queue[T]:
    """Items leave only once they are written. `write` returns those that must be offered again."""

    def __init__(self, write: Callable[[list[T]], Awaitable[list[T]]], most: int) -> None:
        self._write, self._most = write, most
        self._items: list[T] = []
        self._weight = 0
        self.writing_since = inf
        self._alarm = Alarm()

    def add(self, item: T, weight: int = 1) -> None:
        self._items.append(item)
        self._weight += weight
        self._alarm.ring()

    async def step(self) -> None:
        while not self._items:
            await self._alarm.sleep()
        if max(self._weight, len(self._items)) < WORTH_A_WRITE:
            await asyncio.sleep(LINGER_SECONDS)
        taken, self._weight = self._items[: self._most], 0
        self.writing_since = min(self.writing_since, monotonic())
        again = await self._write(taken)
        self.writing_since = inf
        self._items = self._items[len(taken) :] + again
        if len(again) == len(taken):
            await asyncio.sleep(10 * LINGER_SECONDS)


class Settler:
    """Each kind of write has its own queue, so that failures and flows never slow plain deliveries."""

    def __init__(self, store: SettleStore, *, delete: bool, on_due: Callable[[], None]) -> None:
        self._store, self._delete, self._on_due = store, delete, on_due
        self.acknowledgements = Queue(self._acknowledge, 5000)
        self.tracked = Queue(self._acknowledge_tracked, 500)
        self.setbacks = Queue(self._record, 500)

    def stuck_since(self) -> float:
        return min(queue.writing_since for queue in (self.acknowledgements, self.tracked, self.setbacks))

    def acknowledged(
        self,
        messages: Sequence[Delivery],
        results: Mapping[str, str | None],
        written: Callable[[Sequence[Delivery]], None],
    ) -> None:
        if tracked := [message for message in messages if message.role]:
            for message in tracked:
                self.tracked.add(Tracked(message, results.get(message.task_id), written))
            messages = [message for message in messages if not message.role]
        if messages:
            self.acknowledgements.add(Acknowledgement(messages, written), len(messages))

    async def _acknowledge(self, items: list[Acknowledgement]) -> list[Acknowledgement]:
        messages: list[Delivery] = []
        for item in items:
            messages += item.messages
        await self._store.acknowledge(messages, delete=self._delete)
        # One call for each lane, however many batches it sent.
        by_lane: dict[Callable[[Sequence[Delivery]], None], list[Delivery]] = {}
        for item in items:
            by_lane.setdefault(item.written, []).extend(item.messages)
        for written, its_messages in by_lane.items():
            written(its_messages)
        return []

    async def _acknowledge_tracked(self, items: list[Tracked]) -> list[Tracked]:
        locked = await self._store.acknowledge_tracked([(item.message, item.result) for item in items])
        for item in items:
            if item.message.task_id not in locked:
                item.written([item.message])
        self._on_due()
        return [item for item in items if item.message.task_id in locked]

    async def _record(self, items: list[Setback]) -> list[Setback]:
        locked = await self._store.record_failures([(item.message, item.verdict) for item in items])
        for item in items:
            if item.message.task_id not in locked:
                item.written(item.message)
        self._on_due()
        return [item for item in items if item.message.task_id in locked]
