import asyncio
import logging
import subprocess
import sys

import aiormq
import pytest

from outbox.domain.delivery import ACKNOWLEDGED, Invalid, Refused, Unavailable
from outbox.domain.errors import InvalidMessageError, SettingsError
from outbox.domain.notify import RabbitMQ
from outbox.infrastructure.notifiers.rabbitmq import RabbitMQNotifier
from tests.servers import FaultProxy, free_port
from tests.servers.rabbitmq import MAX_MESSAGE_BYTES

from .support import PATIENCE, SECRET, delivery, send_one, until, until_acknowledged


@pytest.fixture
def notifier(rabbitmq, opened):
    return opened(RabbitMQNotifier(rabbitmq.url))


def test_an_unroutable_message_is_refused_among_routable_ones_until_a_queue_is_bound(run, rabbitmq, notifier):
    exchange, key, _ = rabbitmq.new_queue()
    batch = [delivery(RabbitMQ(exchange, "unbound" if n % 3 == 1 else key)) for n in range(30)]
    outcomes = run(notifier.send(batch, PATIENCE))
    assert [type(it) for it in outcomes] == [type(ACKNOWLEDGED), Refused, type(ACKNOWLEDGED)] * 10

    _, _, queue = rabbitmq.new_queue(exchange, "unbound")
    assert run(send_one(notifier, batch[1])) is ACKNOWLEDGED
    assert [(it.message_id, it.delivery_mode) for it in rabbitmq.read(queue)] == [(batch[1].task_id, 2)]


def test_a_missing_exchange_is_unavailable_and_harms_no_other(run, rabbitmq, notifier):
    exchange, key, queue = rabbitmq.new_queue()
    targets = [RabbitMQ(f"{exchange}_missing", key), RabbitMQ(exchange, key)] * 2

    async def send_at_once():
        batches = ([delivery(target) for _ in range(100)] for target in targets)
        return await asyncio.gather(*(notifier.send(batch, PATIENCE) for batch in batches))

    outcomes = run(send_at_once())
    assert set(outcomes[1] + outcomes[3]) == {ACKNOWLEDGED}
    for outcome in set(outcomes[0] + outcomes[2]):
        assert isinstance(outcome, Unavailable)
        assert "no exchange" in outcome.reason
    assert len(rabbitmq.read(queue)) == 200


def test_only_the_message_that_would_close_the_channel_is_invalid(run, rabbitmq, notifier):
    exchange, key, queue = rabbitmq.new_queue()
    target = RabbitMQ(exchange, key)
    batch = [delivery(target) for _ in range(40)]
    batch[10], batch[20] = (
        delivery(target, b"x" * (MAX_MESSAGE_BYTES + 1)),
        delivery(target, headers={"CC": "ann"}),
    )
    outcomes = run(notifier.send(batch, PATIENCE))
    failed = {n: type(it) for n, it in enumerate(outcomes) if it is not ACKNOWLEDGED}
    assert failed == {10: Invalid, 20: Invalid}
    assert len({it.message_id for it in rabbitmq.read(queue)}) == 38


def test_a_blocked_connection_is_unavailable_and_probes_pile_up_no_copies(run, rabbitmq, notifier):
    exchange, key, queue = rabbitmq.new_queue()
    target = RabbitMQ(exchange, key)
    rabbitmq.block()
    try:
        until(lambda: "blocking" in getattr(run(send_one(notifier, delivery(target), 0.5)), "reason", ""))
        probe = delivery(target)
        assert {type(run(send_one(notifier, probe, 0.5))) for _ in range(5)} == {Unavailable}
    finally:
        rabbitmq.unblock()
    until_acknowledged(run, notifier, probe)
    assert [it.message_id for it in rabbitmq.read(queue)].count(probe.task_id) == 1


def test_a_restart_loses_nothing_that_was_confirmed_and_the_next_send_reconnects(run, rabbitmq, notifier):
    # No binding: just after a crash, the broker may not route by one that was new.
    exchange, key, queue = rabbitmq.new_queue("")
    before, after = (delivery(RabbitMQ(exchange, key)) for _ in range(2))
    assert run(send_one(notifier, before)) is ACKNOWLEDGED
    rabbitmq.kill()
    try:
        assert isinstance(run(send_one(notifier, after, 5)), Unavailable)
    finally:
        rabbitmq.start()
    outcome = until(lambda: not isinstance(it := run(send_one(notifier, after)), Refused) and it)
    assert outcome is ACKNOWLEDGED
    assert [it.message_id for it in rabbitmq.read(queue)] == [before.task_id, after.task_id]


def test_a_forbidden_routing_key_fails_alone(run, rabbitmq, notifier):
    exchange, key, queue = rabbitmq.new_queue(kind="topic")
    rabbitmq.allow_only(exchange, key)
    batch = [delivery(RabbitMQ(exchange, "forbidden" if n == 3 else key)) for n in range(12)]
    outcomes = run(notifier.send(batch, PATIENCE))
    assert {n: type(it) for n, it in enumerate(outcomes) if it is not ACKNOWLEDGED} == {3: Unavailable}
    assert len({it.message_id for it in rabbitmq.read(queue)}) == 11


@pytest.mark.parametrize("exchange", ["订单", "pay=eu", "x" * 128])
def test_an_exchange_that_the_client_cannot_name_is_refused_at_accept(exchange):
    with pytest.raises(ValueError, match="exchange"):
        aiormq.spec.Basic.Publish(exchange=exchange)
    with pytest.raises(InvalidMessageError, match="exchange"):
        RabbitMQ(exchange, "key")


def test_a_full_queue_is_unavailable_until_it_has_room(run, rabbitmq, notifier):
    exchange, key, queue = rabbitmq.new_queue(arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
    first, second = (delivery(RabbitMQ(exchange, key)) for _ in range(2))
    assert run(send_one(notifier, first)) is ACKNOWLEDGED
    outcome = run(send_one(notifier, second))
    assert (type(outcome), "full" in outcome.reason) == (Unavailable, True)
    assert [it.message_id for it in rabbitmq.read(queue)] == [first.task_id]
    until_acknowledged(run, notifier, second)
    assert [it.message_id for it in rabbitmq.read(queue)] == [second.task_id]


def test_tls_needs_a_trusted_certificate_for_the_host(run, rabbitmq, opened):
    exchange, key, queue = rabbitmq.new_queue()
    trusting = f"{rabbitmq.tls_url}?cafile={rabbitmq.folder / 'ca.pem'}"

    def send_to(url):
        return run(send_one(opened(RabbitMQNotifier(url)), delivery(RabbitMQ(exchange, key))))

    for url in rabbitmq.tls_url, trusting.replace("127.0.0.1", "localhost"):
        outcome = send_to(url)
        assert (type(outcome), "CERTIFICATE_VERIFY_FAILED" in outcome.reason) == (Unavailable, True)
    assert send_to(trusting) is ACKNOWLEDGED
    assert len(rabbitmq.read(queue)) == 1


def test_a_proxy_that_hangs_up_for_want_of_a_broker_is_reported_in_words(run, opened):
    with FaultProxy(free_port()) as proxy:
        notifier = opened(RabbitMQNotifier(f"amqp://127.0.0.1:{proxy.port}/"))
        # The client's error depends on whether the hang-up comes before its first read.
        reasons = {run(send_one(notifier, delivery(RabbitMQ("e", "k")))).reason for _ in range(200)}
    assert not [reason for reason in reasons if "StopAsyncIteration" in reason]


def test_a_wrong_password_or_vhost_is_unavailable_and_never_shown(run, rabbitmq, opened, caplog):
    caplog.set_level(logging.DEBUG)
    for url in f"amqp://outbox:{SECRET}@127.0.0.1:{rabbitmq.port}/", rabbitmq.url + SECRET:
        outcome = run(send_one(opened(RabbitMQNotifier(url)), delivery(RabbitMQ("", "queue"))))
        assert isinstance(outcome, Unavailable)
        assert SECRET not in outcome.reason + caplog.text


@pytest.mark.parametrize("url", [f"http://u:{SECRET}@host", f"amqp://u:{SECRET}/x@host", "host:5672"])
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(SettingsError, match="amqp://") as caught:
        RabbitMQNotifier(url)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(("package", "extra"), [("aiormq", "rabbitmq"), ("rocketmq", "rocketmq")])
def test_a_missing_client_names_the_extra_to_install(package, extra):
    program = f"import sys; sys.modules['{package}'] = None; import outbox.infrastructure.notifiers.{extra}"
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert f"install 'local-task-message[{extra}]'" in error
