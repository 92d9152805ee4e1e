"""One suite for every supported kind of connection."""

import asyncio
import logging
import traceback
from datetime import UTC, datetime, timedelta

import pytest

import outbox
from outbox import Flow, Http, Status, Step
from tests.callers.helpers import committed, message, rolled_back

AWKWARD = "100% 'of' \"%s\" %(x)s ? $1 :name \\ 订单 🎉"
HOUR = timedelta(hours=1)


def test_a_message_exists_once_its_transaction_commits(app):
    with app.transaction():
        assert app.accept_task_message(message("a")) is True
        assert committed(app.url) == []
    assert committed(app.url) == ["a"]


def test_a_rollback_leaves_nothing(app):
    with rolled_back(app.transaction()):
        app.accept_task_message(message("a"))
        app.accept_task_messages([message("b"), message("c")])
    with app.transaction():
        app.accept_task_message(message("d"))
    assert committed(app.url) == ["d"]


def test_a_savepoint_undoes_only_its_own_messages(app):
    with app.transaction():
        app.accept_task_message(message("before"))
        with rolled_back(app.savepoint()):
            app.accept_task_message(message("undone"))
        with app.savepoint():
            app.accept_task_message(message("kept"))
    assert committed(app.url) == ["before", "kept"]


def test_a_write_that_would_commit_by_itself_is_refused(open_app):
    app = open_app(autocommit=True)
    assert app.get_task_message("a") is None
    with pytest.raises(outbox.NoTransactionError):
        app.accept_task_message(message("a"))
    with pytest.raises(outbox.NoTransactionError):
        app.accept_task_messages([message("a")])
    with pytest.raises(outbox.NoTransactionError):
        app.receive_once("billing", "a")
    assert committed(app.url) == []


def test_a_repeat_is_false_and_a_conflict_leaves_the_transaction_usable(app):
    with app.transaction():
        assert app.accept_task_message(message("a", {"x": 1, "y": 2})) is True
        assert app.accept_task_message(message("a", {"y": 2, "x": 1})) is False
        with pytest.raises(outbox.DuplicateTaskError, match="another payload"):
            app.accept_task_message(message("a", {"x": 3}))
        with pytest.raises(outbox.NotFoundError):
            app.complete_task("a")
        assert app.accept_task_message(message("b")) is True
    assert committed(app.url) == ["a", "b"]


def test_bulk_keeps_order_skips_repeats_and_stores_none_on_a_conflict(app):
    ids = [f"m{number}" for number in range(600, 0, -1)]
    with app.transaction():
        assert app.accept_task_messages([]) == 0
        assert app.accept_task_messages(map(message, ids[:3])) == 3
        assert app.accept_task_messages(map(message, ids)) == 597
        with pytest.raises(outbox.DuplicateTaskError):
            app.accept_task_messages([message("new"), message("m1", "other")])
    assert committed(app.url) == ids


@pytest.mark.parametrize("payload", [AWKWARD.encode(), bytes(range(256))], ids=["text", "binary"])
def test_every_field_reads_back_exactly(app, payload):
    due = datetime(9999, 1, 2, 3, 4, 5, tzinfo=UTC)
    full = {"headers": {"note": AWKWARD}, "deliver_at": due, "max_attempts": 3}
    with app.transaction():
        app.accept_task_message(message("plain", payload, ordering_key=AWKWARD))
        app.accept_task_message(message(AWKWARD, payload, ordering_key=AWKWARD, **full))
        app.accept_task_messages([message("bulk", payload, ordering_key=AWKWARD, **full)])
        plain, one, bulk = app.list_task_messages(ordering_key=AWKWARD, task_name="order.paid")
        assert app.get_task_message(AWKWARD) == one
    for stored in plain, one, bulk:
        assert (stored.payload, stored.ordering_key) == (payload, AWKWARD)
        assert (stored.notify, stored.house_number) == (outbox.Kafka("orders"), outbox.house_number(AWKWARD))
        assert abs(stored.created_at - datetime.now(UTC)) < timedelta(minutes=5)
    for stored in one, bulk:
        assert (stored.status, stored.due_at, stored.max_attempts) == (Status.DELAYED, due, 3)
        assert stored.headers == {"note": AWKWARD}


def test_the_inbox_mark_commits_with_the_consumer(app):
    with rolled_back(app.transaction()):
        assert app.receive_once("billing", "a") is True
    with app.transaction():
        assert app.receive_once("billing", "a") is True
    with app.transaction():
        assert app.receive_once("billing", "a") is False
        assert app.receive_once("shipping", "a") is True


def test_only_an_unreleased_message_can_be_cancelled_or_rescheduled(app):
    due = datetime(2099, 1, 1, tzinfo=UTC)
    with app.transaction():
        app.accept_task_messages([message("now"), message("later", delay=HOUR)])
        assert app.cancel_task_message("now") is False
        assert app.reschedule_task_message("now", delay=HOUR) is False
        assert app.reschedule_task_message("later", deliver_at=due) is True
        assert app.reschedule_task_message("later", deliver_at=due) is True
        assert app.get_task_message("later").due_at == due
        assert app.cancel_task_message("later") is True
        assert app.cancel_task_message("later") is False
        assert [stored.task_id for stored in app.list_task_messages(status="cancelled")] == ["later"]


def test_a_report_finishes_a_step_and_frees_the_next(app):
    steps = [Step("pay", message("-"), reports=True), Step("ship", message("-"), after=["pay"])]
    flow = Flow("order", steps, flow_id="f")
    with app.transaction():
        assert app.accept_flow(flow) is True
        assert app.accept_flow(flow) is False
        assert app.get_task_message("f:ship").status is Status.WAITING
    with app.transaction():
        assert app.complete_task("f:pay", {"note": AWKWARD}) is True
        assert app.complete_task("f:pay") is False
        assert app.get_task_message("f:ship").status is Status.DELAYED
        assert app.get_flow("f").steps["pay"].result == {"note": AWKWARD}
        assert app.cancel_flow("f") == 1


def test_the_wrong_one_of_sync_and_async_names_the_right_one(app):
    with app.transaction(), pytest.raises(TypeError, match=r"`outbox\.aio`") as raised:
        if app.api is outbox:
            asyncio.run(outbox.aio.accept_task_message(app.conn, message("a")))
        else:
            outbox.accept_task_message(app.conn, message("a"))
    assert ("is not async" in str(raised.value)) == (app.api is outbox)
    assert committed(app.url) == []


def test_missing_tables_say_to_migrate_and_show_no_secret_and_migrate_installs_them(open_app, caplog):
    caplog.set_level(logging.DEBUG, "sqlalchemy.engine")
    caplog.set_level(logging.DEBUG, "django.db.backends")
    app = open_app(migrated=False)
    secret = message("a", notify=Http("https://shop.example/hunter2", authorization="Bearer hunter2"))
    with pytest.raises(Exception, match="run `outbox migrate`") as raised, app.transaction():
        app.accept_task_message(secret)
    with app.transaction():
        assert app.migrate()[0] == 1
    with app.transaction():
        assert app.migrate() == []
        app.accept_task_message(secret)
        assert app.get_task_message("a").notify == secret.notify
    assert committed(app.url) == ["a"]
    assert "hunter2" not in "".join(
        [*traceback.format_exception(raised.value), repr(raised.value), caplog.text]
    )
