"""Which messages to try on a paused destination. Each function takes them from the backlog.

A bad URL or message must not pass for an outage, so probes rotate over notify configs and keys.
"""

import random
from time import monotonic

from outbox.application.relay.ports import Line, line
from outbox.application.relay.shared import Shared
from outbox.domain.circuit import Circuit
from outbox.domain.delivery import Delivery
from outbox.domain.ordering import Backlog

FRONT = 4
# A survey reads the whole backlog, so it waits until cheaper probes have failed, and then rests.
PROBES_BEFORE_SURVEY = 5
SURVEY_REST_FACTOR = 20


async def from_the_front(
    shared: Shared, destination: str, houses: frozenset[int], backlog: Backlog, circuit: Circuit
) -> list[Delivery]:
    """The oldest message and one other, with another notify config if there is one."""
    async with shared.probe_reads:
        ticket = backlog.begin_scan()
        found = await _read(
            shared, destination, backlog, [line(destination, house, FRONT) for house in houses]
        )
    if not (circuit.paused and backlog.admit(ticket, found) and backlog.ready):
        return []
    oldest, *others = backlog.ready
    others = [message for message in others if message.notify != oldest.notify] or others
    return _take(backlog, [oldest, *random.sample(others, min(len(others), 1))])


async def from_further_back(
    shared: Shared, destination: str, houses: frozenset[int], backlog: Backlog, circuit: Circuit
) -> list[Delivery]:
    """A message for each of a few notify configs, wherever it stands. For a keyed one, its key's head."""
    async with shared.probe_reads:
        if circuit.probes < PROBES_BEFORE_SURVEY or (began := monotonic()) < shared.survey_at:
            return []
        ticket = backlog.begin_scan()
        chosen: dict[int, Delivery] = {}
        for first, last in await shared.store.survey(destination, houses, newest=circuit.probes % 2 == 1):
            after = random.choice((first, last, random.randint(first, last))) - 1
            lines = [line(destination, house, 1, after=after) for house in houses]
            near = (await _read(shared, destination, backlog, lines))[:1]
            if near and near[0].ordering_key is not None:
                head = line(destination, near[0].house_number, 1)
                head["ordering_key"] = near[0].ordering_key
                near = await _read(shared, destination, backlog, [head])
            chosen |= {message.position: message for message in near}
        shared.survey_at = monotonic() + SURVEY_REST_FACTOR * (monotonic() - began)
    if not (circuit.paused and backlog.admit(ticket, [chosen[position] for position in sorted(chosen)])):
        return []
    return _take(backlog, list(backlog.ready))


async def _read(shared: Shared, destination: str, backlog: Backlog, lines: list[Line]) -> list[Delivery]:
    for request in lines:
        request["known"] = list(backlog.known[request["house_number"]])
    return (await shared.store.scan(lines)).found.get(destination, []) if lines else []


def _take(backlog: Backlog, chosen: list[Delivery]) -> list[Delivery]:
    backlog.drop_queued(sparing=chosen)
    backlog.ready.clear()
    return chosen
