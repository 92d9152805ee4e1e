"""One destination's lane: it sends what the scanner brings, and acts on each outcome."""

import asyncio
from collections.abc import Callable, Sequence
from random import Random
from time import monotonic

from outbox.application.pace import Complaint, log
from outbox.application.relay.intake import Intake
from outbox.application.relay.ports import Line, Scan
from outbox.application.relay.probes import Probes
from outbox.application.relay.settler import Setback
from outbox.application.relay.shared import LOADED_BYTES_PER_BATCH, LOADED_BYTES_PER_LANE, ByteBudget, Shared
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
        self.throttle = Throttle(limits, policy)
        self._starting = self._first_taken = self._probing = False
        self._loaded = ByteBudget(LOADED_BYTES_PER_LANE)
        self._counted = 0
        self._failures, self._pauses = Complaint(), Complaint()
        self.houses = frozenset[int]()
        self.backlog = Backlog()
        self.intake = Intake(destination, self.backlog)
        self.circuit = Circuit()
        self.last_error = ""
        self.active_at = monotonic()

    @property
    def idle(self) -> bool:
        return not (self.throttle.senders or self.backlog)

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
            least=2 * self.throttle.allowed,
            frugal=frugal,
            starved=not self.backlog.ready and self.throttle.senders < self.throttle.allowed,
        )

    def admit(self, ticket: int, lines: Sequence[Line], scan: Scan, cost: float) -> None:
        found, now = scan.found.get(self.destination, ()), monotonic()
        # These widen the window too, or a long line behind a dead head would be held a few rows at a time.
        self.intake.finished(scan.set_aside.get(self.destination, 0), now)
        usable = self.intake.read(lines, found, now, cost, exhaustive=not scan.set_aside)
        if found and usable and self.backlog.admit(ticket, found):
            self.intake.admitted(lines)
            self.active_at = now
            self._shared.intakes += 1
            self.recount()
            self._start_sender()

    def _start_sender(self) -> None:
        """The first waits for no other. Each further one starts once the last has its batch."""
        throttle, first = self.throttle, not self._first_taken
        if first:
            may_start = throttle.senders < throttle.most
        else:
            may_start = throttle.senders < throttle.allowed and not self._starting
        if may_start and self.backlog.ready:
            throttle.senders += 1
            self._first_taken = True
            self._starting |= not first
            self._shared.spawn(self._keep_sending(first))

    async def _keep_sending(self, first: bool) -> None:
        shared, backlog, throttle, starting = self._shared, self.backlog, self.throttle, not first
        try:
            while (
                backlog.ready and (first or throttle.senders <= throttle.allowed) and not self.circuit.paused
            ):
                if wait := throttle.wait():
                    if not (first or starting):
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
            throttle.senders -= 1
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
            self.throttle.narrow()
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
                began, now, outcome.retry_after, relapse=message.setbacks > message.attempts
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
        self.throttle.widen()

    def _pause(self) -> None:
        self._drop_queued()
        if not self._probing:
            self._probing = True
            logged = self._pauses.make("%s is unavailable: %s", self._name, self.last_error)
            self._shared.spawn(self._wait_out(logged))

    async def _wait_out(self, logged: bool) -> None:
        await Probes(self, self._shared, self._send).until_answered()
        self._probing = False
        if logged:
            log.info("%s is no longer paused", self._name)
        self._drop_queued()
        self.intake.wanted |= self.houses
        self._on_room(self)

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
        self.recount()
        self._on_room(self)

    def _put_back(self, batch: list[Delivery]) -> None:
        self.backlog.put_back(batch)
        self._drop_queued()

    def _drop_queued(self) -> None:
        self.backlog.drop_queued()
        self.intake.start_over()
        self.recount()

    def recount(self) -> None:
        count = len(self.backlog)
        self._shared.in_memory += count - self._counted
        self._counted = count

    @property
    def _name(self) -> str:
        return printable(self.destination)
