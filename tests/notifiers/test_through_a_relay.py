"""From accept to a real broker, through an outage or a message that the broker will not take."""

import json
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import outbox
from outbox import Kafka, RabbitMQ, RocketMQ, Status, TaskMessage
from tests.support import run_outbox

from .support import PATIENCE, until

RELAY = """if True:
    import json, sys, outbox
    with outbox.Relay(sys.argv[1], **json.loads(sys.argv[2])):
        sys.stdin.read()
"""


class Application:
    def __init__(self, url, conn):
        self.url, self._conn = url, conn

    def accept(self, notify, task_id, payload=b"{}", key=None):
        with self._conn:
            message = TaskMessage("order.paid", notify, payload, task_id=task_id, ordering_key=key)
            outbox.accept_task_message(self._conn, message)

    def stored(self, task_id):
        return outbox.get_task_message(self._conn, task_id)

    def wait_for(self, status, *task_ids):
        until(lambda: all(self.stored(task_id).status == status for task_id in task_ids))

    def retry(self, task_id):
        assert run_outbox("retry", task_id, "--database", self.url).returncode == 0


@pytest.fixture
def app(sqlite_url):
    outbox.migrate(sqlite_url)
    path = sqlite_url.removeprefix("sqlite:///")
    with closing(sqlite3.connect(path, timeout=PATIENCE, isolation_level="IMMEDIATE")) as conn:
        yield Application(sqlite_url, conn)


def task_ids(records):
    return list(dict.fromkeys(dict(record.headers())["task-id"].decode() for record in records))


def test_all_arrive_after_the_brokers_were_down_and_the_relay_was_killed(
    app, kafka, rabbitmq, rocketmq, tmp_path
):
    exchange, key, queue = rabbitmq.new_queue()
    targets = {
        "kafka": Kafka(kafka.new_topic()),
        "rabbitmq": RabbitMQ(exchange, key),
        "rocketmq": RocketMQ(rocketmq.new_topic(fifo=True)),
    }
    sent = {name: [f"{name}-{n}" for n in range(5)] for name in targets}
    settings = {
        "kafka": {"bootstrap.servers": kafka.address},
        "rabbitmq": rabbitmq.url,
        "rocketmq": rocketmq.address,
    }
    brokers = kafka, rabbitmq, rocketmq
    try:
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda broker: broker.stop(), brokers))
        for name, target in targets.items():
            for task_id in sent[name]:
                app.accept(target, task_id, key="order-1")
        hasty = settings | {"destinations": {"*": {"timeout": "1s"}}}
        command = [sys.executable, "-c", RELAY, app.url, json.dumps(hasty)]
        log = tmp_path / "relay.log"
        with (
            log.open("w") as errors,
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=errors) as relay,
        ):
            try:
                until(lambda: log.read_text().count(" is unavailable: ") >= len(brokers))
            finally:
                relay.kill()
    finally:
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda broker: broker.start(), brokers))

    with outbox.Relay(app.url, **settings):
        app.wait_for(Status.DELIVERED, *(task_id for ids in sent.values() for task_id in ids))
    assert task_ids(kafka.read(targets["kafka"].topic)) == sent["kafka"]
    assert [it.message_id for it in rabbitmq.read(queue)] == sent["rabbitmq"]
    assert [it.properties["task-id"] for it in rocketmq.read(targets["rocketmq"].topic)] == sent["rocketmq"]


def test_an_unroutable_message_fails_visibly_and_arrives_once_a_queue_is_bound(app, rabbitmq):
    exchange, _, _ = rabbitmq.new_queue()
    app.accept(RabbitMQ(exchange, "unbound"), "early")
    with outbox.Relay(app.url, rabbitmq=rabbitmq.url):
        assert "bind a queue" in until(lambda: app.stored("early").last_error)
        _, _, queue = rabbitmq.new_queue(exchange, "unbound")
        app.wait_for(Status.DELIVERED, "early")
    assert [it.message_id for it in rabbitmq.read(queue)] == ["early"]


def test_a_message_too_large_for_its_topic_holds_only_its_key_until_it_is_retried(app, kafka):
    target = Kafka(kafka.new_topic(partitions=1, config={"max.message.bytes": 20_000}))
    app.accept(target, "1", b"x" * 50_000, key="order-1")
    for task_id, key in {"2": "order-1", "a": "order-2", "3": "order-1", "b": None}.items():
        app.accept(target, task_id, key=key)

    with outbox.Relay(app.url, kafka={"bootstrap.servers": kafka.address}):
        app.wait_for(Status.DEAD, "1")
        app.wait_for(Status.DELIVERED, "a", "b")
        app.wait_for(Status.HELD, "2", "3")
        assert "too large" in app.stored("1").last_error
        assert sorted(task_ids(kafka.read(target.topic))) == ["a", "b"]

        kafka.configure_topic(target.topic, {"max.message.bytes": 100_000})
        app.retry("1")
        app.wait_for(Status.DELIVERED, "1", "2", "3")
    assert task_ids(kafka.read(target.topic))[2:] == ["1", "2", "3"]
