import asyncio
import logging
import random

import pytest

from outbox.domain.delivery import ACKNOWLEDGED, Invalid, Refused, Unavailable
from outbox.domain.errors import SettingsError
from outbox.domain.notify import Kafka
from outbox.infrastructure.notifiers.kafka import KafkaNotifier

from .support import PATIENCE, SECRET, KafkaProxy, delivery, send_one, until

LIMIT = 20_000
TOO_LARGE = b"x" * 2 * LIMIT


@pytest.fixture
def notifier(kafka, opened):
    return opened(KafkaNotifier({"bootstrap.servers": kafka.address}))


def first_arrivals(kafka, topic, key):
    records = (it for it in kafka.read(topic.topic) if it.key() == key.encode())
    return list(dict.fromkeys(dict(it.headers())["task-id"].decode() for it in records))


def ids(messages):
    return [message.task_id for message in messages]


def test_the_record_key_is_the_ordering_key_or_else_the_task_id_on_javas_partition(run, kafka, notifier):
    # The murmur2 hashes in Kafka's own UtilsTest.
    hashes = {
        "21": -973932308,
        "foobar": -790332482,
        "a-little-bit-long-string": -985981536,
        "abc": 479470107,
    }
    topic = Kafka(kafka.new_topic(partitions=7))
    batch = [delivery(topic, key=key) for key in list(hashes)[:3]] + [delivery(topic, task_id="abc")]
    assert run(notifier.send(batch, PATIENCE)) == [ACKNOWLEDGED] * 4
    found = {it.key().decode(): it.partition() for it in kafka.read(topic.topic)}
    assert found == {key: (value & 0x7FFFFFFF) % 7 for key, value in hashes.items()}


def test_only_the_message_that_is_too_large_is_invalid_even_among_concurrent_sends(run, kafka, notifier):
    topic = Kafka(kafka.new_topic(partitions=1, config={"max.message.bytes": LIMIT}))
    batches = [[delivery(topic, TOO_LARGE if n == 50 else b"x" * 500) for n in range(100)] for _ in range(3)]

    async def send_at_once():
        return await asyncio.gather(*(notifier.send(batch, PATIENCE) for batch in batches))

    for outcomes in run(send_at_once()):
        culprit = outcomes.pop(50)
        assert isinstance(culprit, Invalid)
        assert "too large" in culprit.reason
        assert outcomes == [ACKNOWLEDGED] * 99
    assert len(kafka.read(topic.topic)) == 297


def test_the_largest_payload_goes_where_the_topic_allows_it(run, kafka, notifier):
    topic = Kafka(kafka.new_topic(config={"max.message.bytes": 9 * 2**20}))
    assert run(send_one(notifier, delivery(topic, b"x" * 8 * 2**20))) is ACKNOWLEDGED


def test_a_missing_topic_is_named_delays_no_other_and_recovers_when_created(run, kafka, notifier):
    healthy = Kafka(kafka.new_topic())
    missing = Kafka(f"{healthy.topic}_later")
    assert run(send_one(notifier, delivery(healthy))) is ACKNOWLEDGED

    async def in_order_of_finishing():
        stuck = notifier.send([delivery(missing) for _ in range(2000)], PATIENCE)
        sends = [stuck, notifier.send([delivery(healthy)], PATIENCE)]
        return [await send for send in asyncio.as_completed(sends)]

    first, second = run(in_order_of_finishing())
    assert first == [ACKNOWLEDGED]
    for outcome in set(second):
        assert isinstance(outcome, Unavailable)
        assert "UNKNOWN_TOPIC" in outcome.reason
    kafka.new_topic(name=missing.topic)
    assert run(send_one(notifier, delivery(missing))) is ACKNOWLEDGED
    assert len(kafka.read(missing.topic)) == 1


def test_runs_of_several_keys_arrive_in_order(run, kafka, notifier):
    topic = Kafka(kafka.new_topic())
    assert notifier.limits(f"kafka:{topic.topic}").keeps_order
    pick = random.Random(1).choice
    batch = [delivery(topic, key=pick(["a", "b", "c", None])) for _ in range(2000)]
    assert run(notifier.send(batch, PATIENCE)) == [ACKNOWLEDGED] * 2000
    for key in "abc":
        assert first_arrivals(kafka, topic, key) == ids(it for it in batch if it.ordering_key == key)


def test_a_task_id_that_equals_a_key_does_not_join_its_run(run, kafka, notifier):
    topic = Kafka(kafka.new_topic(config={"max.message.bytes": LIMIT}))
    batch = [delivery(topic, TOO_LARGE, key="a"), delivery(topic, key="a"), delivery(topic, task_id="a")]
    assert run(notifier.send(batch, PATIENCE))[2] is ACKNOWLEDGED


def test_without_idempotence_no_order_is_promised():
    notifier = KafkaNotifier({"bootstrap.servers": "127.0.0.1:1", "enable.idempotence": False})
    assert not notifier.limits("kafka:orders").keeps_order


@pytest.mark.parametrize("culprit", [0, 1, 2, 30])
@pytest.mark.parametrize(
    "settings",
    [{}, {"batch.num.messages": 1}, {"message.max.bytes": LIMIT}],
    ids=["default", "pipelined", "refused-by-the-client"],
)
def test_nothing_overtakes_a_message_that_is_too_large(run, kafka, opened, culprit, settings):
    notifier = opened(KafkaNotifier({"bootstrap.servers": kafka.address} | settings))
    topic = Kafka(kafka.new_topic(partitions=1, config={"max.message.bytes": LIMIT}))
    line = [delivery(topic, TOO_LARGE if n == culprit else b"x", key="hot") for n in range(60)]
    others = [delivery(topic, key="other") for _ in range(5)]
    outcomes = run(notifier.send(line + others, PATIENCE))

    assert outcomes[:culprit] == [ACKNOWLEDGED] * culprit
    assert isinstance(outcomes[culprit], Invalid)
    assert set(outcomes[culprit:60]) == {outcomes[culprit]}
    assert outcomes[60:] == [ACKNOWLEDGED] * 5
    run(notifier.close())
    assert first_arrivals(kafka, topic, "hot") == ids(line[:culprit])
    assert first_arrivals(kafka, topic, "other") == ids(others)


@pytest.mark.parametrize("fault", ["time-out", "cut", "crash"])
def test_a_fault_in_the_middle_of_a_run_leaves_no_gap(run, kafka, opened, fault):
    topic = Kafka(kafka.new_topic(partitions=1))
    line = [delivery(topic, b"x" * 1000, key="hot") for _ in range(2000)]

    class Tripping(KafkaProxy):
        """Freezes once a part of the run has been answered."""

        answers = 0

        def rewrite(self, answer):
            self.answers += 1
            if self.answers == 150:
                self.freeze()
            return super().rewrite(answer)

    with Tripping(kafka.port) as proxy:
        settings = {"batch.num.messages": 1, "message.timeout.ms": 100, "retries": 1}
        notifier = opened(KafkaNotifier({"bootstrap.servers": f"127.0.0.1:{proxy.port}"} | settings))

        def strike():
            until(lambda: proxy.answers >= 150)
            if fault == "crash":
                kafka.kill()
            if fault != "time-out":
                proxy.cut()
                proxy.thaw()

        async def send_through_the_fault():
            timeout = PATIENCE if fault == "cut" else 3
            return await asyncio.gather(notifier.send(line, timeout), asyncio.to_thread(strike))

        try:
            outcomes, _ = run(send_through_the_fault())
        finally:
            proxy.thaw()
            kafka.start()
        acknowledged = outcomes.count(ACKNOWLEDGED)
        assert acknowledged == 2000 if fault == "cut" else 0 < acknowledged < 2000
        assert outcomes[:acknowledged] == [ACKNOWLEDGED] * acknowledged
        assert not any(isinstance(it, Invalid | Refused) for it in outcomes)
        arrived = first_arrivals(kafka, topic, "hot")
        assert len(arrived) >= acknowledged
        assert arrived == ids(line[: len(arrived)])

        if rest := line[acknowledged:]:
            assert set(run(notifier.send(rest, PATIENCE))) == {ACKNOWLEDGED}
    assert first_arrivals(kafka, topic, "hot") == ids(line)


def test_sasl_over_tls_lets_good_credentials_in_and_reports_bad_ones_as_unavailable(
    run, kafka, opened, caplog
):
    caplog.set_level(logging.DEBUG)
    topic = Kafka(kafka.new_topic())

    def send_with(password, timeout, *, trusting=True):
        settings = {
            "bootstrap.servers": kafka.sasl_address,
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "PLAIN",
            "sasl.username": kafka.sasl_username,
            "sasl.password": password,
            "debug": "all",
        } | ({"ssl.ca.location": str(kafka.folder / "ca.pem")} if trusting else {})
        return run(send_one(opened(KafkaNotifier(settings)), delivery(topic), timeout))

    assert send_with(kafka.sasl_password, PATIENCE) is ACKNOWLEDGED
    outcome = until(lambda: "uthentication" in (it := send_with(SECRET, 1)).reason and it)
    assert isinstance(outcome, Unavailable)
    until(lambda: "certificate" in send_with(kafka.sasl_password, 1, trusting=False).reason)
    assert len(kafka.read(topic.topic)) == 1
    assert any(record.name == "outbox.kafka" for record in caplog.records)
    assert SECRET not in caplog.text + outcome.reason
    assert kafka.sasl_password not in caplog.text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("acks", 1),
        ("request.required.acks", "0"),
        ("topic.acks", 0),
        ("partitioner", "random"),
        ("transactional.id", "x"),
        ("delivery.report.only.error", True),
        ("sasl.pasword", SECRET),
        ("security.protocol", "carrier-pigeon"),
        ("sasl", {"password": SECRET}),
        ("bootstrap.servers", ""),
    ],
)
def test_a_harmful_or_unknown_setting_is_refused_by_name(name, value):
    with pytest.raises(SettingsError, match=name) as caught:
        KafkaNotifier({"bootstrap.servers": "127.0.0.1:1", name: value})
    assert SECRET not in str(caught.value)
