"""Trying a paused destination until it answers.

A bad URL or message must not pass for an outage, so probes rotate over notify configs and keys.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Protocol

from outbox.application.relay.ports import Line, line
from outbox.application.relay.shared import Shared
from outbox.application.relay.throttle import Throttle
from outbox.domain.circuit import Circuit
from outbox.domain.delivery import Delivery
from outbox.domain.errors import DatabaseError
from outbox.domain.ordering import Backlog

FRONT = 4
# A survey reads the whole backlog, so it waits until cheaper probes have failed, and then rests.
PROBES_BEFORE_SURVEY = 5
SURVEY_REST_FACTOR = 20


class PausedLane(Protocol):
    destination: str
    houses: frozenset[int]
    backlog: Backlog
    circuit: Circuit
    throttle: Throttle

    def recount(self) -> None: ...


class Probes:
    def __init__(
        self, lane: PausedLane, shared: Shared, send: Callable[[list[Delivery]], Awaitable[None]]
    ) -> None:
        self._lane, self._shared, self._send = lane, shared, send
        self._backlog, self._circuit, self._throttle = lane.backlog, lane.circuit, lane.throttle

    async def until_answered(self) -> None:
        circuit, throttle = self._circuit, self._throttle
        while circuit.paused:
            wait = max(circuit.probe_at - monotonic(), throttle.wait())
            if wait or throttle.senders >= throttle.most:
                # In short naps, as a send that was already in flight may end the pause.
                await asyncio.sleep(min(wait or 0.05, 0.25 * (circuit.probes + 1)))
                continue
            circuit.probing(monotonic())
            throttle.senders += 1
            try:
                with suppress(DatabaseError):
                    async with self._shared.probe_sends:
                        await self._probe()
            finally:
                throttle.senders -= 1

    async def _probe(self) -> None:
        tried = False
        for choose in self._from_the_front, self._from_further_back:
            if self._circuit.paused:
                async with self._shared.probe_reads:
                    chosen = await choose()
                self._lane.recount()
                tried |= bool(chosen)
                await self._send_apart(chosen)
        if not tried and not self._backlog:
            # Nothing is left to wait for.
            self._circuit.resume()

    async def _send_apart(self, messages: list[Delivery]) -> None:
        """Each in a send of its own, and as many at once as the concurrency allows."""
        throttle = self._throttle
        throttle.spend(len(messages))
        while messages:
            more = max(min(len(messages) - 1, throttle.most - throttle.senders), 0)
            together, messages = messages[: more + 1], messages[more + 1 :]
            throttle.senders += more
            try:
                await asyncio.gather(*(self._send([message]) for message in together))
            finally:
                throttle.senders -= more

    async def _from_the_front(self) -> list[Delivery]:
        """The oldest message and one other, with another notify config if there is one."""
        backlog = self._backlog
        ticket = backlog.begin_scan()
        found = await self._read(self._lines(FRONT))
        if not (self._circuit.paused and backlog.admit(ticket, found) and backlog.ready):
            return []
        oldest, *others = backlog.ready
        others = [message for message in others if message.notify != oldest.notify] or others
        return self._take([oldest, *random.sample(others, min(len(others), 1))])

    async def _from_further_back(self) -> list[Delivery]:
        """A message for each of a few notify configs, wherever it stands. For a keyed one, its key's head."""
        lane, shared, backlog, circuit = self._lane, self._shared, self._backlog, self._circuit
        if circuit.probes < PROBES_BEFORE_SURVEY or (began := monotonic()) < shared.survey_at:
            return []
        ticket = backlog.begin_scan()
        chosen: dict[int, Delivery] = {}
        spans = await shared.store.survey(lane.destination, lane.houses, newest=circuit.probes % 2 == 1)
        for first, last in spans:
            after = random.choice((first, last, random.randint(first, last))) - 1
            near = (await self._read(self._lines(1, after)))[:1]
            if near and near[0].ordering_key is not None:
                head = line(lane.destination, near[0].house_number, 1)
                head["ordering_key"] = near[0].ordering_key
                near = await self._read([head])
            chosen |= {message.position: message for message in near}
        shared.survey_at = monotonic() + SURVEY_REST_FACTOR * (monotonic() - began)
        if not (circuit.paused and backlog.admit(ticket, [chosen[position] for position in sorted(chosen)])):
            return []
        return self._take(list(backlog.ready))

    def _lines(self, most: int, after: int = 0) -> list[Line]:
        return [line(self._lane.destination, house, most, after=after) for house in self._lane.houses]

    async def _read(self, lines: list[Line]) -> list[Delivery]:
        for request in lines:
            request["known"] = list(self._backlog.known[request["house_number"]])
        return (await self._shared.store.scan(lines)).found.get(self._lane.destination, []) if lines else []

    def _take(self, chosen: list[Delivery]) -> list[Delivery]:
        self._backlog.drop_queued(sparing=chosen)
        self._backlog.ready.clear()
        return chosen
