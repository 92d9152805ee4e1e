"""When a destination pauses and is probed, and how long a message waits. The clock is an argument."""

from outbox import Kafka
from outbox.domain.circuit import Circuit
from outbox.domain.delivery import Delivery, Refused, Unavailable
from outbox.domain.retry import RetryPolicy


def message(attempts, setbacks):
    return Delivery(
        1, 0, "kafka:t", "id", "name", Kafka("t"), None, None, b"", 0, attempts, None, setbacks, 0
    )


def test_probes_are_at_most_10_seconds_apart_for_an_hour_and_then_5_minutes():
    circuit = Circuit()
    circuit.unavailable(0, 0, None, relapse=False)
    while (now := circuit.probe_at) < 7 * 86400:
        circuit.probing(now)
        assert not circuit.unavailable(now, now, None, relapse=True)
        assert 0 < circuit.probe_at - now <= (10 if now < 3600 else 300)
    circuit.answered(now)
    assert not circuit.paused


def test_retry_after_holds_for_as_long_as_it_says_up_to_an_hour():
    circuit = Circuit(paused_since=0, probes=10)
    circuit.probing(100)
    circuit.unavailable(100, 100, 1, relapse=False)
    circuit.answered(100.5)
    assert circuit.paused
    circuit.answered(101)
    assert not circuit.paused
    circuit.unavailable(200, 200, 10**9, relapse=False)
    assert circuit.probe_at == 200 + 3600


def test_a_few_relapses_do_not_pause_a_destination_and_a_flood_does():
    circuit = Circuit()
    assert all(circuit.unavailable(now, now, None, relapse=True) for now in range(1000))
    assert not circuit.paused
    for _ in range(20):
        circuit.unavailable(1000, 1000, None, relapse=True)
    assert circuit.paused


def test_twenty_refusals_take_about_three_days():
    *waits, last = (RetryPolicy().judge(message(n, n), Refused("no"), 0.5).wait for n in range(20))
    assert (waits[0], last) == (1, None)
    assert 2.5 < sum(waits) / 86400 < 3.5


def test_unavailability_never_spends_an_attempt():
    verdict = RetryPolicy(max_attempts=1).judge(message(0, 10**6), Unavailable("down"), 0.5)
    assert (verdict.attempts, verdict.wait) == (0, 300)
