"""A row that an application's open transaction has changed holds up no other message."""

from datetime import UTC, datetime, timedelta

import pytest

import outbox
from outbox import Flow, Schedule, Step, TaskMessage
from tests.relay.helpers import QUICK_RETRIES, only_on
from tests.support import eventually

# On SQLite, an open write has the whole database.
pytestmark = only_on("postgresql", "mysql")


def accept_step(app, notify, **options):
    with app.transaction() as conn:
        outbox.accept_flow(conn, Flow("f", [Step("a", TaskMessage("t", notify, 1, **options))], flow_id="f"))


def assert_others_go_on(app, receiver):
    """A key's head is refused once, which takes every kind of status write."""
    answer = receiver.answer
    receiver.answer = lambda it: 500 if it.task_id == "x" and receiver.ids.count("x") == 1 else answer(it)
    app.send(receiver.http(), "x", "y", ordering_key="other")
    # Well within the 30 s after which a relay gives up on a statement.
    eventually(lambda: app.status("y") == "delivered", 20)


@pytest.mark.parametrize("retention", ["7d", "0"])
def test_a_run_in_flight_whose_schedule_is_being_deleted(app, receiver, start_relay, retention):
    gate, hour = receiver.gate(), timedelta(hours=1)
    receiver.answer = lambda _: gate.wait() and 200
    with app.transaction() as conn:
        tick = TaskMessage("tick", receiver.http(), 1)
        outbox.save_schedule(conn, Schedule("s", tick, every=hour, start_at=datetime.now(UTC) - hour / 2))
    start_relay(retention=retention)
    [run] = eventually(lambda: receiver.ids)
    with app.transaction() as conn:
        assert outbox.delete_schedule(conn, "s")
        gate.set()
        eventually(lambda: receiver.taken)
        app.send(receiver.http(), "other")
        eventually(lambda: app.status("other") in ("delivered", None), 20)
        assert app.status(run) == "pending"
    eventually(lambda: app.status(run) in ("delivered", None))
    assert receiver.ids == [run, "other"]


def test_a_step_that_is_refused_while_its_flow_is_being_cancelled(app, receiver, start_relay):
    gate = receiver.gate()
    receiver.answer = lambda it: 500 if it.task_id == "f:a" and gate.wait() else 200
    accept_step(app, receiver.http(), max_attempts=1)
    start_relay(destinations=QUICK_RETRIES)
    eventually(lambda: receiver.ids)
    with app.transaction() as conn:
        assert outbox.cancel_flow(conn, "f")
        gate.set()
        assert_others_go_on(app, receiver)
        conn.rollback()
    eventually(lambda: app.status("f:a") == "dead")
    assert receiver.ids.count("f:a") == 1


@pytest.mark.parametrize("status", ["pending", "held"])
def test_a_step_behind_a_dead_message_while_its_flow_is_being_cancelled(
    app, receiver, start_relay, cli, status
):
    app.send(receiver.http(), "head", ordering_key="key")
    accept_step(app, receiver.http(), ordering_key="key")
    app.send(receiver.http(), "last", ordering_key="key")
    app.sql("UPDATE local_task_message SET status = 4, setbacks = 1 WHERE task_id = 'head'")
    if status == "held":
        app.sql("UPDATE local_task_message SET status = 7 WHERE task_id = 'f:a'")
    with app.transaction() as conn:
        assert outbox.cancel_flow(conn, "f")
        start_relay(destinations=QUICK_RETRIES)
        assert_others_go_on(app, receiver)
        if status == "held":
            cli("retry", "head")
            eventually(lambda: app.status("head") == "delivered", 20)
        assert "last" not in receiver.ids
        conn.rollback()
    if status == "pending":
        cli("retry", "head")
    eventually(lambda: app.status("last") == "delivered")
    assert [it for it in receiver.ids if it not in ("x", "y")] == ["head", "f:a", "last"]
