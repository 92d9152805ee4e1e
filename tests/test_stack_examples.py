"""The two example projects, run as their READMEs say, on real servers."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psycopg

from tests.callers.helpers import mysql_options
from tests.servers import free_port
from tests.servers.process import listens

EXAMPLES = Path(__file__).parents[1] / "examples"
ORDERS = [("c-1", 60_000), ("c-1", 50_000), ("c-2", 700), ("c-1", 900)]
STATUSES = [201, 402, 201, 201]


class Example:
    def __init__(self, name, **variables):
        self._options = {"cwd": EXAMPLES / name, "env": os.environ | variables, "text": True}

    def run(self, *arguments):
        subprocess.run([sys.executable, *arguments], check=True, **self._options)

    @contextmanager
    def running(self, *arguments):
        # Under a shell's `&`, Ctrl-C would be ignored.
        with subprocess.Popen(
            ["env", "--default-signal=INT", sys.executable, *arguments],
            stdout=subprocess.PIPE,
            **self._options,
        ) as process:
            try:
                yield process
            finally:
                process.send_signal(signal.SIGINT)
                try:
                    process.wait(20)
                finally:
                    process.kill()

    @contextmanager
    def serving(self, *arguments):
        """The port is the last argument."""
        port = free_port()
        with self.running(*arguments, str(port)) as process:
            while not listens(port):
                assert process.poll() is None
                time.sleep(0.05)
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
                yield client


def test_the_fastapi_service_invoices_each_committed_order_once(postgres_url, kafka):
    kafka.new_topic(name="shop-orders")
    settings = {"OUTBOX_DATABASE": postgres_url, "KAFKA": kafka.address}
    example = Example("fastapi_kafka", **settings)
    example.run("store.py")

    with example.serving("-m", "uvicorn", "service:app", "--port") as client:
        answers = [client.post("/orders", json={"customer": who, "cents": cents}) for who, cents in ORDERS]
        assert [answer.status_code for answer in answers] == STATUSES
        placed = [answer.json()["id"] for answer in answers if answer.is_success]
        # A new group reads the topic from its start, so that every message is delivered again.
        for group, verb in ("first", "invoiced"), ("second", "skipped"):
            with Example("fastapi_kafka", **settings, KAFKA_GROUP=group).running("consumer.py") as consumer:
                lines = {consumer.stdout.readline() for _ in placed}
            assert lines == {f"{verb} order-{order}-placed\n" for order in placed}

    assert len(kafka.read("shop-orders")) == 3
    with psycopg.connect(postgres_url) as conn:
        invoices = conn.execute("SELECT order_id, cents FROM invoices ORDER BY order_id").fetchall()
    assert invoices == list(zip(placed, [60_000, 700, 900], strict=True))


def django_example(url):
    variables = {f"MYSQL_{key.upper()}": str(value) for key, value in mysql_options(url).items()}
    return Example("django_rabbitmq", **variables)


def test_the_django_project_publishes_each_committed_order(mysql_url, rabbitmq):
    *_, queue = rabbitmq.new_queue("shop", "order.placed")
    example = django_example(mysql_url)
    example.run("manage.py", "migrate")
    with example.serving("manage.py", "runserver", "--noreload") as client:
        answers = [client.post("/orders", data={"customer": who, "cents": cents}) for who, cents in ORDERS]
    assert [answer.status_code for answer in answers] == STATUSES

    example.run("manage.py", "outbox", "relay", "--rabbitmq", rabbitmq.url, "--drain")
    arrived = [json.loads(message.body)["cents"] for message in rabbitmq.read(queue)]
    assert sorted(arrived) == [700, 900, 60_000]
    assert arrived.index(60_000) < arrived.index(900)


def test_the_django_projects_own_tests_pass_with_no_broker(mysql_url):
    django_example(mysql_url).run("manage.py", "test", "--noinput")
