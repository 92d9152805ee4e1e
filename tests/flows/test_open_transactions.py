"""An open transaction that changed a message makes no accept wait, and an old one still finds its rows."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import outbox
from outbox import Flow, Step, TaskMessage

# On SQLite, an open write has the whole database.
pytestmark = pytest.mark.parametrize("empty_url", ["postgres_url", "mysql_url"], indirect=True)

DAY = timedelta(days=1)
CHANGES = {
    "cancel": lambda conn: outbox.cancel_task_message(conn, "m"),
    "reschedule": lambda conn: outbox.reschedule_task_message(conn, "m", delay=2 * DAY),
    "cancel a step": lambda conn: outbox.cancel_task_message(conn, "f:b"),
    "cancel a flow": lambda conn: outbox.cancel_flow(conn, "f"),
    "complete": lambda conn: outbox.complete_task(conn, "f:a", 1),
    "fail": lambda conn: outbox.fail_task(conn, "f:a", "no"),
}


def flow(flow_id, notify, **options):
    message = TaskMessage("step", notify, {}, **options)
    steps = [Step("a", message, reports=True), Step("b", message, after="a"), Step("c", message, after="a")]
    return Flow("flow", steps, flow_id=flow_id)


@pytest.mark.parametrize("change", CHANGES)
def test_neighbouring_ids_are_accepted_meanwhile(app, receiver, change):
    def accept_neighbours():
        app.send(receiver.http(), "a", "f:a0", "f:b0", "l", "n")
        with app.transaction() as conn:
            assert outbox.accept_flow(conn, flow("e", receiver.http()))
            assert outbox.accept_flow(conn, flow("g", receiver.http()))

    app.send(receiver.http(), "m", delay=DAY)
    with app.transaction() as conn:
        outbox.accept_flow(conn, flow("f", receiver.http()))
    with ThreadPoolExecutor() as thread, app.transaction() as conn:
        assert CHANGES[change](conn)
        thread.submit(accept_neighbours).result(20)


def test_a_step_that_was_released_after_the_snapshot_can_be_completed(app, url, receiver):
    with app.transaction() as conn:
        outbox.accept_flow(conn, flow("f", receiver.http(), ordering_key="k", delay=timedelta(0)))
    with app.transaction() as conn:
        assert outbox.get_task_message(conn, "f:a").status is outbox.Status.DELAYED
        assert asyncio.run(outbox.Relay(url).drain())
        assert outbox.complete_task(conn, "f:a")
    assert [app.status(f"f:{step}") for step in "abc"] == ["delivered", "delayed", "delayed"]
