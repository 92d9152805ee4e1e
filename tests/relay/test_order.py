"""Nothing is passed over, and each key's messages first arrive in order."""

import random
import sys
import time
from datetime import UTC, datetime, timedelta

import outbox
from tests.relay.helpers import QUICK_RETRIES, all_delivered, assert_keys_in_order, keyed, names, only_on
from tests.support import eventually, run_outbox, stays


@only_on("postgresql", "mysql")  # SQLite has one writer at a time
def test_a_commit_that_comes_after_a_later_one_still_arrives(app, receiver, start_relay):
    start_relay()
    with app.transaction() as slow:
        outbox.accept_task_messages(slow, [keyed(receiver.http(), "key", 0)])
        outbox.accept_task_message(slow, outbox.TaskMessage("test", receiver.http(), "{}", task_id="early"))
        app.send(receiver.http(), *names("late", 30))
        all_delivered(app, 30)
    all_delivered(app, 32)
    assert sorted(receiver.ids[30:]) == ["early", "key-0"]


def test_keys_keep_their_order_through_every_kind_of_failure(app, receiver, start_relay):
    chance = random.Random(1)
    receiver.answer = lambda _: chance.choices([200, 500, 503], [90, 7, 3])[0]
    start_relay(destinations=QUICK_RETRIES)
    for number in range(15):
        app.accept(*(keyed(receiver.http(), f"key{key}", number) for key in range(20)))
    all_delivered(app, 300)
    assert len(receiver.taken) == 300 < len(receiver.ids)
    assert_keys_in_order(receiver.taken)


def test_a_delayed_message_joins_the_end_of_its_line(app, receiver, start_relay):
    receiver.answer = lambda _: 500
    app.send(receiver.http(), "delayed", ordering_key="key", delay=timedelta(hours=1))
    app.send(receiver.http(), "head", "follower", ordering_key="key")
    start_relay(destinations={"*": {"first_wait": "1h"}})
    eventually(lambda: app.status("follower") == "held")
    with app.transaction() as conn:
        assert outbox.reschedule_task_message(conn, "delayed", delay=timedelta(milliseconds=50))
    eventually(lambda: app.counts() == {"retrying": 1, "held": 2})

    receiver.answer = lambda _: 200
    app.sql("UPDATE local_task_message SET due_at = 0 WHERE task_id = 'head'")
    all_delivered(app, 3)
    assert receiver.ids == ["head", "head", "follower", "delayed"]


def dead_head(app, receiver, start_relay):
    receiver.answer = lambda arrival: 500 if arrival.task_id == "head" else 200
    app.send(receiver.http(), "head", ordering_key="key", max_attempts=1)
    app.send(receiver.http(), *names("key", 60), ordering_key="key")
    start_relay()
    eventually(lambda: app.counts() == {"dead": 1, "held": 60})
    assert receiver.ids == ["head"]


def test_cancelling_a_dead_head_frees_its_followers_in_order(app, receiver, start_relay):
    dead_head(app, receiver, start_relay)
    assert run_outbox("cancel", "head", "--database", app.url).returncode == 0
    app.send(receiver.http(), "key-60", ordering_key="key")
    eventually(lambda: app.counts() == {"cancelled": 1, "delivered": 61})
    assert receiver.ids == ["head", *names("key", 61)]


def test_retrying_a_dead_head_sends_it_before_its_followers(app, receiver, start_relay):
    dead_head(app, receiver, start_relay)
    receiver.answer = lambda _: 200
    assert run_outbox("retry", "head", "--database", app.url).returncode == 0
    all_delivered(app, 61)
    assert receiver.ids == ["head", "head", *names("key", 60)]


def test_followers_of_a_head_that_vanished_are_swept_up(app, receiver, start_relay):
    dead_head(app, receiver, start_relay)
    app.sql("DELETE FROM local_task_message WHERE task_id = 'head'")
    all_delivered(app, 60)
    assert receiver.ids == ["head", *names("key", 60)]


def test_a_dead_head_holds_its_key_only_for_its_own_destination(app, receiver, start_relay):
    handlers = outbox.Handlers()
    handlers.task("other")(lambda _: None)
    dead_head(app, receiver, lambda: start_relay(handlers=handlers))
    app.send(outbox.Handler("other"), "elsewhere", ordering_key="key")
    app.send(receiver.http(), "neighbour", ordering_key="other key")
    eventually(lambda: app.counts() == {"dead": 1, "held": 60, "delivered": 2})


@only_on("postgresql", "mysql")  # SQLite's clock is the application's
def test_a_delay_is_counted_on_the_databases_clock(app, receiver, start_relay, monkeypatch):
    class Slow(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) - timedelta(minutes=10)

    real_time, real_time_ns = time.time, time.time_ns
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: real_time() - 600)
        patch.setattr(time, "time_ns", lambda: real_time_ns() - 600 * 10**9)
        for name, module in list(sys.modules.items()):
            if name.startswith("outbox.") and getattr(module, "datetime", None) is datetime:
                patch.setattr(module, "datetime", Slow)
        app.send(receiver.http(), "later", delay=timedelta(minutes=5))
    start_relay()
    app.send(receiver.http(), "now")
    eventually(lambda: receiver.ids)
    stays(lambda: receiver.ids == ["now"])
    [(due_at,)] = app.sql("SELECT due_at FROM local_task_message WHERE task_id = 'later'")
    assert 270 < due_at / 1e6 - time.time() <= 300


def test_a_delayed_message_arrives_when_it_is_due_and_not_before(app, receiver, start_relay):
    start_relay()
    began = time.monotonic()
    app.send(receiver.http(), "by delay", delay=timedelta(seconds=0.5))
    app.send(receiver.http(), "by date", deliver_at=datetime.now(UTC) + timedelta(seconds=0.5))
    all_delivered(app, 2)
    assert min(arrival.at for arrival in receiver.arrivals) >= began + 0.49
