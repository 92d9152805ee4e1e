import asyncio
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone

import pytest

import outbox
from tests.support import eventually


def test_a_delay_may_reach_the_year_9999(app, url, receiver):
    last = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
    app.send(receiver.http(), "at", deliver_at=last)
    app.send(receiver.http(), "west", deliver_at=last.replace(tzinfo=timezone(timedelta(hours=-8))))
    app.send(receiver.http(), "in", delay=last - datetime.now(UTC) - timedelta(days=1))
    assert asyncio.run(outbox.Relay(url).drain())
    assert receiver.ids == []
    assert app.get("at").due_at == last
    assert app.get("west").due_at.year == app.get("in").due_at.year == 9999


def test_rescheduling_moves_a_message_only_until_it_is_released(app, receiver, start_relay):
    app.send(receiver.http(), "sooner", delay=timedelta(days=400))
    start_relay()
    began = time.monotonic()
    with app.transaction() as conn:
        assert outbox.reschedule_task_message(conn, "sooner", delay=timedelta(seconds=0.3))
    eventually(lambda: app.status("sooner") == "delivered")
    assert receiver.arrivals[0].at >= began + 0.3
    with app.transaction() as conn:
        assert not outbox.reschedule_task_message(conn, "sooner", delay=timedelta(days=1))
        assert not outbox.cancel_task_message(conn, "sooner")
        with pytest.raises(outbox.InvalidMessageError, match="time zone"):
            outbox.reschedule_task_message(conn, "sooner", deliver_at=datetime(2030, 1, 1))  # noqa: DTZ001


def test_a_cancel_that_is_rolled_back_changes_nothing(app, receiver, start_relay):
    app.send(receiver.http(), "kept", delay=timedelta(0))
    with closing(app.connect()) as conn:
        assert outbox.cancel_task_message(conn, "kept")
        conn.rollback()
    start_relay()
    eventually(lambda: receiver.ids == ["kept"])


def test_a_cancel_that_races_with_release_is_true_and_never_sent_or_false(app, receiver, start_relay):
    relay = start_relay()
    cancelled = set()
    ids = [f"race-{index}" for index in range(120)]
    with closing(app.connect()) as conn:
        for index, task_id in enumerate(ids):
            message = outbox.TaskMessage(
                "race", receiver.http(), {}, task_id=task_id, ordering_key="k", delay=timedelta(0)
            )
            outbox.accept_task_message(conn, message)
            conn.commit()
            # Every tenth is sure to lose. The others sweep across the relay's polls.
            if index % 10 == 0:
                eventually(lambda task_id=task_id: task_id in receiver.ids)
            time.sleep(index % 10 / 700)
            if outbox.cancel_task_message(conn, task_id):
                cancelled.add(task_id)
            conn.commit()
    assert asyncio.run(relay.drain())
    assert 0 < len(cancelled) < len(ids)
    assert receiver.ids == [task_id for task_id in ids if task_id not in cancelled]
