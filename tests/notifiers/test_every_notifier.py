"""What the relay may count on, whatever the destination."""

import asyncio
import logging
import socket
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from outbox.domain.delivery import ACKNOWLEDGED, Invalid, Unavailable
from outbox.domain.endpoint import EndpointConfig
from outbox.domain.handlers import Handlers
from outbox.domain.notify import Endpoint, Handler, Http, Kafka, RabbitMQ, RocketMQ
from outbox.infrastructure.notifiers.handler import HandlerNotifier
from outbox.infrastructure.notifiers.http import HttpNotifier
from outbox.infrastructure.notifiers.kafka import KafkaNotifier
from outbox.infrastructure.notifiers.rabbitmq import RabbitMQNotifier
from outbox.infrastructure.notifiers.rocketmq import RocketMQNotifier
from tests.servers import FaultProxy

from .support import PATIENCE, SECRET, KafkaProxy, delivery, send_one, until_acknowledged

REMOTE = ["kafka", "rabbitmq", "rocketmq", "http", "endpoint"]
every = pytest.mark.parametrize("place", [*REMOTE, "handler"], indirect=True)
remote = pytest.mark.parametrize("place", REMOTE, indirect=True)


@pytest.fixture
def place(request, opened):
    """A notifier, a notify config for it, the proxy between, and `arrived()`, by task id."""
    kind, proxy = request.param, None
    with ExitStack() as stack:
        if kind != "handler":
            server = request.getfixturevalue("receiver" if kind in ("http", "endpoint") else kind)
            proxy = stack.enter_context((KafkaProxy if kind == "kafka" else FaultProxy)(server.port))
            address = f"127.0.0.1:{proxy.port}"
        match kind:
            case "kafka":
                notifier, notify = KafkaNotifier({"bootstrap.servers": address}), Kafka(server.new_topic())

                def read():
                    records = server.read(notify.topic)
                    return [(it.value(), {k: v.decode() for k, v in it.headers()}) for it in records]
            case "rabbitmq":
                exchange, key, queue = server.new_queue()
                notifier, notify = RabbitMQNotifier(proxy.url_for(server.url)), RabbitMQ(exchange, key)

                def read():
                    return [(it.body, it.headers) for it in server.read(queue)]
            case "rocketmq":
                notifier, notify = RocketMQNotifier(address), RocketMQ(server.new_topic())

                def read():
                    return [(it.body, it.properties) for it in server.read(notify.topic)]
            case "http" | "endpoint":
                url = f"http://user:{SECRET}@{address}/{SECRET}?token={SECRET}"
                notifier = HttpNotifier({"billing": EndpointConfig(url)})
                notify = Http(url) if kind == "http" else Endpoint("billing")

                def read():
                    return [
                        (it.body, it.headers | {"task-id": it.headers["webhook-id"]})
                        for it in server.requests
                    ]
            case "handler":
                handlers, tasks = Handlers(), []
                handlers.task("record", concurrency=100)(tasks.append)
                notifier, notify = HandlerNotifier(handlers, None), Handler("record")

                def read():
                    return [
                        (it.payload, it.headers | {"task-id": it.task_id, "task-name": it.task_name})
                        for it in tasks
                    ]

        def arrived():
            return {headers["task-id"]: (payload, headers) for payload, headers in read()}

        yield SimpleNamespace(
            kind=kind, notifier=opened(notifier), notify=notify, proxy=proxy, arrived=arrived
        )


@every
def test_what_is_acknowledged_has_arrived_byte_for_byte_with_its_headers(run, place):
    headers = {"tenant": "north east", "traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
    payloads = [bytes(range(256)), "订单 🎉".encode(), b"x" * 500_000, *(b"%d" % n for n in range(17))]
    messages = [delivery(place.notify, payload, headers=headers) for payload in payloads]

    async def send_at_once():
        return await asyncio.gather(*(place.notifier.send(messages[n::4], PATIENCE) for n in range(4)))

    assert all(it is ACKNOWLEDGED for outcomes in run(send_at_once()) for it in outcomes)
    arrived = place.arrived()
    assert len(arrived) == len(messages)
    for message in messages:
        payload, found = arrived[message.task_id]
        assert payload == message.payload
        assert found.items() >= (headers | {"task-name": "order.paid"}).items()


@every
def test_an_empty_payload_arrives_empty_or_is_invalid(run, place):
    message = delivery(place.notify, b"")
    outcome = run(send_one(place.notifier, message))
    if place.kind == "rocketmq":
        assert outcome == Invalid("RocketMQ does not take an empty payload")
    else:
        assert outcome is ACKNOWLEDGED
        assert place.arrived()[message.task_id][0] == b""


@remote
def test_an_unreachable_destination_is_unavailable_quietly_until_it_returns(run, place, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    place.proxy.stop()
    batch = [delivery(place.notify, headers={"token": SECRET}) for _ in range(3)]
    outcomes = run(place.notifier.send(batch, 1))
    assert [type(it) for it in outcomes] == [Unavailable] * 3

    place.proxy.start()
    until_acknowledged(run, place.notifier, batch[0])
    assert [it.message for it in caplog.records if it.levelno > logging.INFO] == []
    assert capfd.readouterr().err == ""
    assert SECRET not in caplog.text + repr(outcomes)
    # What was reported as unsent does not slip out afterwards.
    assert list(place.arrived()) == [batch[0].task_id]


@remote
@pytest.mark.parametrize("connected", [True, False], ids=["connected", "connecting"])
def test_a_frozen_connection_is_unavailable_at_the_deadline_and_then_replaced(run, place, connected):
    if connected:
        assert run(send_one(place.notifier, delivery(place.notify))) is ACKNOWLEDGED
    place.proxy.freeze()
    message = delivery(place.notify, b"x" * 900_000)
    began = time.monotonic()
    assert isinstance(run(send_one(place.notifier, message, 0.3)), Unavailable)
    assert 0.25 < time.monotonic() - began < 3

    place.proxy.cut()
    place.proxy.thaw()
    until_acknowledged(run, place.notifier, message)


@remote
def test_a_send_can_be_cancelled_and_a_frozen_notifier_closed(run, place):
    assert run(send_one(place.notifier, delivery(place.notify))) is ACKNOWLEDGED
    place.proxy.freeze()
    with pytest.raises(TimeoutError):
        run(asyncio.wait_for(send_one(place.notifier, delivery(place.notify)), 0.1))
    run(asyncio.wait_for(place.notifier.close(), 5))


def test_building_a_notifier_connects_to_nothing(run, opened):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        opened(KafkaNotifier({"bootstrap.servers": address}))
        opened(RabbitMQNotifier(f"amqp://{address}"))
        opened(RocketMQNotifier(address))
        opened(HttpNotifier({"billing": EndpointConfig(f"http://{address}")}))
        run(asyncio.sleep(0))
        listener.settimeout(0.2)
        with pytest.raises(TimeoutError):
            listener.accept()
