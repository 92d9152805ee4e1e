"""Rows that another service inserts, knowing only the table."""

import sqlite3
import subprocess

import psycopg
import pymysql
import pytest

import outbox
from tests.relay.helpers import all_delivered, config, insert, names, only_on
from tests.servers.supply import program
from tests.support import eventually, stays


def test_nine_columns_are_enough_in_any_letter_case(app, receiver, start_relay):
    start_relay()
    insert(app, "one", config(receiver, method="put"), notify_type="HTTP")
    all_delivered(app, 1)
    [arrival] = receiver.arrivals
    assert (arrival.task_id, arrival.method, arrival.body) == ("one", "PUT", '{"né": 1}'.encode())


@only_on("postgresql")
def test_nine_columns_are_enough_from_psql(app, receiver, start_relay):
    start_relay()
    statement = f"""
        INSERT INTO local_task_message (task_id, task_name, notify_type, notify_config, status,
            parameter_json, house_number, create_time, update_time)
        VALUES ('TASK_013', 'foreign', 'http', '{config(receiver)}', 0, '{{}}', 8, now(), now())"""
    subprocess.run([program("psql", "postgresql-client"), "-X", app.url, "-c", statement], check=True)
    all_delivered(app, 1)
    assert receiver.ids == ["TASK_013"]


def test_an_unreadable_row_dies_with_a_reason_and_delays_no_other(app, receiver, start_relay):
    good = config(receiver)
    unreadable = {
        "type": {"notify_config": good, "notify_type": "pigeon"},
        "json": {"notify_config": "{"},
        "empty": {"notify_config": ""},
        "shape": {"notify_config": '{"http": []}'},
        "url": {"notify_config": '{"http": {"url": 7}}'},
        "nul": {"notify_config": '{"mq": {"topic": "a\\u0000"}}', "notify_type": "kafka"},
        "long": {"notify_config": f'{{"handler": {{"name": "{"x" * 400}"}}}}', "notify_type": "handler"},
        "host": {"notify_config": f'{{"http": {{"url": "http://{"x." * 200}invalid/"}}}}'},
        "headers": {"notify_config": good, "headers": "{"},
        "header list": {"notify_config": good, "headers": "[1]"},
        "header value": {"notify_config": good, "headers": '{"a": 1}'},
        "destination": {"notify_config": good, "destination": "kafka:orders"},
        "no kind": {"notify_config": good, "destination": "nonsense"},
        "size": {"notify_config": good, "parameter_json": "x" * (8 * 2**20 + 1)},
    }
    for task_id, columns in unreadable.items():
        insert(app, task_id, **columns)
    insert(app, "good", good)
    start_relay()
    eventually(lambda: app.counts() == {"dead": len(unreadable), "delivered": 1})
    assert receiver.ids == ["good"]
    for (reason,) in app.sql("SELECT last_error FROM local_task_message WHERE status = 4"):
        assert reason.startswith("unreadable row: ")


@only_on("sqlite")  # the others refuse such text
@pytest.mark.parametrize("column", ["task_id", "task_name", "notify_config", "ordering_key", "headers"])
def test_text_that_is_not_utf8_delays_no_other_row(app, receiver, start_relay, column):
    insert(app, "bad", config(receiver))
    app.sql(f"UPDATE local_task_message SET {column} = CAST(x'e9' AS TEXT)")
    insert(app, "good", config(receiver))
    start_relay()
    eventually(lambda: app.counts() == {"dead": 1, "delivered": 1}, 10)


def test_an_unreadable_row_holds_its_key(app, receiver, start_relay):
    insert(app, "bad", "{", ordering_key="key")
    app.send(receiver.http(), "follower", ordering_key="key")
    start_relay()
    eventually(lambda: app.counts() == {"dead": 1, "held": 1})
    assert not receiver.ids


def test_a_keyed_row_in_the_wrong_house_keeps_its_place_in_line(app, receiver, start_relay):
    right = outbox.house_number("key")
    wrong = (right + 1) % 10
    insert(app, "key-0", config(receiver), ordering_key="key", house_number=wrong)
    app.send(receiver.http(), "key-1", ordering_key="key")
    insert(app, "key-2", config(receiver), ordering_key="key", house_number=right)
    start_relay(houses=[right])
    eventually(lambda: app.counts() == {"pending": 1, "held": 2})
    stays(lambda: not receiver.ids, 0.2)
    start_relay(houses=[wrong])
    all_delivered(app, 3)
    assert receiver.ids == names("key", 3)


@pytest.mark.parametrize("house", [-1, 10])
def test_the_table_refuses_a_house_that_does_not_exist(app, receiver, house):
    with pytest.raises(
        (psycopg.IntegrityError, pymysql.IntegrityError, sqlite3.IntegrityError), match="house"
    ):
        insert(app, "one", config(receiver), house_number=house)
