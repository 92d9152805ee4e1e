"""How much a lane reads at a time. The clock is an argument."""

from itertools import count

from outbox import Kafka
from outbox.application.relay.intake import Intake
from outbox.domain.ordering import Backlog
from tests.notifiers.support import delivery

HOUSES = frozenset(range(10))


def test_reads_of_a_backlog_in_one_house_grow_although_each_send_is_slow():
    intake, message, sizes = Intake("kafka:t", Backlog()), delivery(Kafka("t"), key="hot"), []
    for now, _ in zip(count(0, 0.3), range(20), strict=False):
        intake.wanted |= HOUSES
        lines = intake.lines(HOUSES, now, least=8, frugal=False, starved=False)
        [most] = [line["most"] for line in lines if line["house_number"] == message.house_number]
        intake.read(lines, [message] * most, now, 0, exhaustive=True)
        intake.finished(most, now + 0.3)
        sizes.append(most)
    assert sizes[0] < 10 < 2000 < sizes[-1]
