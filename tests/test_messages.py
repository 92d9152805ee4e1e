"""Building messages, flows and schedules, and reading them back, with values as people really give them."""

import copy
import pickle
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property

import pytest

import outbox
from outbox import Flow, Http, Kafka, Schedule, Step, TaskMessage

MESSAGE = TaskMessage("t", Kafka("t"), 1)


@pytest.fixture
def conn():
    with closing(sqlite3.connect(":memory:")) as conn:
        outbox.migrate(conn)
        yield conn


def test_a_dataclass_is_sent_as_its_fields_and_nothing_else():
    @dataclass
    class Payment:
        _id: str
        amount: Decimal

        @cached_property
        def card(self):
            return "4111"

    payment = Payment("a", Decimal("1.10"))
    assert payment.card
    assert TaskMessage("t", Kafka("t"), [payment]).body == b'[{"_id":"a","amount":"1.10"}]'


def test_json_keeps_every_digit_of_an_integer(conn):
    number = 10**30 + 1
    outbox.accept_task_message(conn, TaskMessage("t", Kafka("t"), f"[{number}]", task_id="a"))
    stored = outbox.get_task_message(conn, "a")
    assert stored.json() == outbox.Task("a", "t", stored.payload).json() == [number]


def test_a_message_with_headers_can_be_copied_and_pickled():
    message = TaskMessage("t", Kafka("t"), {"a": 1}, headers={"tenant": "7"})
    for twin in copy.deepcopy(message), pickle.loads(pickle.dumps(message)):
        assert (twin, twin.body) == (message, message.body)


def test_a_url_stands_for_its_origin_in_a_listing(conn):
    outbox.accept_task_messages(conn, [MESSAGE, TaskMessage("t", Http("https://a.test/x"), 1, task_id="a")])
    assert [it.task_id for it in outbox.list_task_messages(conn, destination="https://A.test/y")] == ["a"]


@pytest.mark.parametrize(
    "where", [{"since": "2h"}, {"since": date(2027, 1, 1)}, {"task_name": ""}, {"status": 2.5}], ids=str
)
def test_a_bad_filter(conn, where):
    with pytest.raises(outbox.SettingsError, match=next(iter(where))):
        outbox.list_task_messages(conn, **where)


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: outbox.house_number(42), "a str"),
        (lambda: outbox.house_number("a" * 600), "at most 255"),
        (lambda: outbox.house_number("a", 0), "from 1 to 256"),
        (lambda: Step("a", MESSAGE, after=None), "names of steps"),
        (lambda: Flow("f", Step("a", MESSAGE)), "a list of steps"),
        (lambda: outbox.Relay("sqlite:///a.db", handlers={"a": print}), "outbox.Handlers"),
    ],
)
def test_a_wrong_argument_is_named(build, complaint):
    with pytest.raises(outbox.OutboxError, match=complaint):
        build()


def test_a_zone_and_a_calendar_may_be_in_lower_case(conn):
    schedule = Schedule("s", MESSAGE, every=timedelta(days=1), timezone="europe/berlin", calendar="de-by")
    assert outbox.save_schedule(conn, schedule)
