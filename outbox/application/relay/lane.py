"""One destination's lane: it sends what the scanner brings, and acts on each outcome."""

import asyncio
from collections.abc import Callable, Sequence
from random import Random
from time import monotonic

from outbox.application.pace import Complaint, log
from outbox.application.relay import probes
from outbox.application.relay.intake import Intake
from outbox.application.relay.ports import Line, Scan
from outbox.application.relay.settler import Setback
from outbox.application.relay.shared import (
    LOADED_BYTES_PER_BATCH,
    LOADED_BYTES_PER_LANE,
    ByteBudget,
    Shared,
)
from outbox.application.relay.throttle import Throttle
from outbox.domain.circuit import Circuit
from outbox.domain.delivery import (
    ACKNOWLEDGED,
    Acknowledged,
    Delivery,
    Invalid,
    Notifier,
    Outcome,
    Unavailable,
)
from outbox.domain.errors import DatabaseError
from outbox.domain.ordering import Backlog
from outbox.domain.policy import Policy
from outbox.domain.text import describe, printable


class Lane:
    def __init__(
        self,
        destination: str,
        notifier: Notifier,
        policy: Policy,
        shared: Shared,
        on_room: Callable[[Lane], None],
    ) -> None:
        limits = notifier.limits(destination)
        self.destination, self._notifier, self._policy = destination, notifier, policy
        self._shared, self._on_room = shared, on_room
        self._runs = limits.keeps_order
        self._timeout = policy.timeout or limits.timeout
        self._throttle = Throttle(limits, policy)
        self._senders = 0
        self._starting = self._first_taken = self._probing = False
        self._loaded = ByteBudget(LOADED_BYTES_PER_LANE)
        self._counted = 0
        self._failures, self._pauses = Complaint(), Complaint()
        self._pause_logged = False
        self.houses = frozenset[int]()
        self.backlog = Backlog()
        self.intake = Intake(destination, self.backlog)
        self.circuit = Circuit()
        self.last_error = ""
        self.active_at = monotonic()

    @property
    def idle(self) -> bool:
        return not (self._senders or self.backlog)

    @property
    def down(self) -> bool:
        """Paused, and not just by one unlucky message: a probe has failed too, or none is due soon."""
        circuit = self.circuit
        return circuit.paused and (circuit.probes > 1 or circuit.probe_at > monotonic() + 1)

    def serve(self, houses: frozenset[int], *, stale: bool = False) -> None:
        """Start sends only for these houses from now on."""
        if stale or not self.houses <= houses:
            self._drop_queued()
        self.houses = houses

    def lines(self, now: float, *, frugal: bool) -> list[Line]:
        if self.circuit.paused:
            return []
        return self.intake.lines(
            self.houses,
            now,
            least=2 * self._throttle.allowed,
            frugal=frugal,
            starved=not self.backlog.ready and self._senders < self._throttle.allowed,
        )

    def admit(self, ticket: int, lines: Sequence[Line], scan: Scan, cost: float) -> None:
        found, now = scan.found.get(self.destination, ()), monotonic()
        usable = self.intake.read(lines, found, now, cost, exhaustive=not scan.set_aside)
        if found and usable and self.backlog.admit(ticket, found):
            self.intake.admitted(lines)
            self.active_at = now
            self._shared.intakes += 1
            self._recount()
            self._start_sender()

    def _start_sender(self) -> None:
        """One at a time: each starts the next once it has its batch."""
        if self.backlog.ready and self._senders < self._throttle.allowed and not self._starting:
            self._senders += 1
            self._starting = True
            self._shared.spawn(self._keep_sending())

    async def _keep_sending(self) -> None:
        shared, backlog, throttle = self._shared, self.backlog, self._throttle
        first, starting = not self._first_taken, True
        self._first_taken = True
        try:
            while backlog.ready and self._senders <= throttle.allowed and not self.circuit.paused:
                if wait := throttle.wait():
                    if not starting:
                        break
                    await asyncio.sleep(wait)
                    continue
                async with shared.first_sends if first else shared.further_sends:
                    if self.circuit.paused or throttle.wait():
                        continue
                    batch = backlog.take(throttle.batch, LOADED_BYTES_PER_BATCH, runs=self._runs)
                    throttle.spend(len(batch))
                    if starting:
                        self._starting = starting = False
                    self._start_sender()
                    await self._send(batch)
        finally:
            self._senders -= 1
            self._first_taken &= not first
            self._starting &= not starting
        if not self.circuit.paused:
            self._start_sender()

    async def _send(self, batch: list[Delivery]) -> None:
        if not (large := [message for message in batch if message.unloaded_bytes]):
            return await self._send_loaded(batch)
        size = sum(message.unloaded_bytes for message in large)
        async with self._loaded.spend(size), self._shared.loaded.spend(size):
            try:
                payloads = await self._shared.store.load_payloads([message.task_id for message in large])
            except DatabaseError as error:
                self._failures.make("loading payloads failed, and will be tried again: %s", error)
                payloads = {}
            if len(payloads) < len(large):
                return self._put_back(batch)
            for message in large:
                message.payload = payloads.pop(message.task_id)
            await self._send_loaded(batch)
            for message in large:
                message.payload = b""
        return None

    async def _send_loaded(self, batch: list[Delivery]) -> None:
        if not batch:
            return
        if not (self._shared.leases.valid and self.houses.issuperset([it.house_number for it in batch])):
            self._put_back(batch)
            return
        began = monotonic()
        try:
            outcomes = await self._notifier.send(batch, self._timeout)
        except Exception as error:
            outcomes = [Unavailable(describe(error))] * len(batch)
        now = monotonic()
        if outcomes.count(ACKNOWLEDGED) == len(batch):
            self._answered(now)
            self._shared.settler.acknowledged(batch, {}, self._acknowledgements_written)
        else:
            self._sort_out(batch, outcomes, began, now)
        self.backlog.advance(batch)
        if self.circuit.paused:
            self._pause()

    def _sort_out(self, batch: list[Delivery], outcomes: list[Outcome], began: float, now: float) -> None:
        if not all(isinstance(outcome, Unavailable | Invalid) for outcome in outcomes):
            self._answered(now)
        elif any(isinstance(outcome, Unavailable) for outcome in outcomes):
            self._throttle.narrow()
        sent, results, unsent = [], {}, []
        # Sends that fail together wait alike, and so share a write.
        chance = Random(int(now * 20)).random()
        for message, outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, Acknowledged):
                sent.append(message)
                results[message.task_id] = outcome.result
                continue
            self.last_error = outcome.reason
            if isinstance(outcome, Unavailable) and not self.circuit.unavailable(
                began, now, outcome.retry_after
            ):
                unsent.append(message)
            elif self.backlog.failed(message):
                verdict = self._policy.retry.judge(message, outcome, chance)
                self._shared.settler.setbacks.add(Setback(message, verdict, self._failure_written))
                fate = "is dead" if verdict.wait is None else "will be retried"
                self._failures.make("%s: %r %s: %s", self._name, message.task_id, fate, outcome.reason)
        self._shared.settler.acknowledged(sent, results, self._acknowledgements_written)
        if unsent:
            self.backlog.put_back(unsent)

    def _answered(self, now: float) -> None:
        self.circuit.answered(now)
        self._throttle.widen()

    def _pause(self) -> None:
        self._drop_queued()
        if not self._probing:
            self._probing = True
            self._pause_logged = self._pauses.make("%s is unavailable: %s", self._name, self.last_error)
            self._shared.spawn(self._probe_until_answered())

    async def _probe_until_answered(self) -> None:
        while self.circuit.paused:
            # In short naps, as a send that was already in flight may end the pause.
            wait = max(self.circuit.probe_at - monotonic(), self._throttle.wait())
            if wait or self._senders >= self._throttle.most:
                await asyncio.sleep(min(wait or 0.05, 0.25 * (self.circuit.probes + 1)))
                continue
            self.circuit.probing(monotonic())
            self._senders += 1
            try:
                async with self._shared.probe_sends:
                    await self._probe()
            except DatabaseError:
                pass
            finally:
                self._senders -= 1
        self._probing = False
        if self._pause_logged:
            log.info("%s is no longer paused", self._name)
        self._drop_queued()
        self.intake.wanted |= self.houses
        self._on_room(self)

    async def _probe(self) -> None:
        tried = False
        for choose in probes.from_the_front, probes.from_further_back:
            if self.circuit.paused:
                chosen = await choose(self._shared, self.destination, self.houses, self.backlog, self.circuit)
                self._recount()
                tried |= bool(chosen)
                await self._send_apart(chosen)
        if not tried and not self.backlog:
            # Nothing is left to wait for.
            self.circuit = Circuit()

    async def _send_apart(self, messages: list[Delivery]) -> None:
        """Each in a send of its own, and as many at once as the concurrency allows."""
        self._throttle.spend(len(messages))
        while messages:
            more = max(min(len(messages) - 1, self._throttle.most - self._senders), 0)
            together, messages = messages[: more + 1], messages[more + 1 :]
            self._senders += more
            try:
                await asyncio.gather(*(self._send([message]) for message in together))
            finally:
                self._senders -= more

    def _acknowledgements_written(self, messages: Sequence[Delivery]) -> None:
        self.backlog.forget(messages)
        self._finished(len(messages))

    def _failure_written(self, message: Delivery) -> None:
        self.backlog.failure_recorded(message)
        if message.ordering_key is not None:
            # Its followers are to be held.
            self.intake.wanted.add(message.house_number)
        self._finished(1)

    def _finished(self, count: int) -> None:
        self.active_at = monotonic()
        self.intake.finished(count, self.active_at)
        self._recount()
        self._on_room(self)

    def _put_back(self, batch: list[Delivery]) -> None:
        self.backlog.put_back(batch)
        self._drop_queued()

    def _drop_queued(self) -> None:
        self.backlog.drop_queued()
        self.intake.start_over()
        self._recount()

    def _recount(self) -> None:
        count = len(self.backlog)
        self._shared.in_memory += count - self._counted
        self._counted = count

    @property
    def _name(self) -> str:
        return printable(self.destination)
