"""Several relays: sharing the houses, and handing them over by choice or by failure."""

import asyncio
import os
import signal
from contextlib import ExitStack
from datetime import timedelta
from time import sleep

import orjson
import pytest

import outbox
from outbox.application.relay import leases
from tests.relay.helpers import all_delivered, assert_keys_in_order, names, steady_load
from tests.support import RelayProcess, eventually, run_outbox, stays


def shares(app, *relays):
    return sorted(len(relay.houses(app)) for relay in relays)


def test_a_killed_relays_houses_are_taken_over_in_order(on_every_database):
    @on_every_database
    def _(app, receiver):
        receiver.answer = lambda _: sleep(0.1) or 200
        with ExitStack() as stack:
            victim, *others = [stack.enter_context(RelayProcess(app.url)) for _ in range(3)]
            eventually(lambda: shares(app, victim, *others) == [3, 3, 4], 60)
            with steady_load(app, receiver.http()) as accepted:
                eventually(lambda: len(receiver.ids) > 70)
                victim.kill()
                eventually(lambda: sum(shares(app, *others)) == 10, 15)
                receiver.answer = lambda _: 200
            all_delivered(app, len(accepted))
        assert set(receiver.ids) == set(accepted)
        assert_keys_in_order(receiver.ids)


def test_a_relay_that_wakes_after_its_lease_sends_and_overwrites_nothing(on_every_database):
    @on_every_database
    def _(app, receiver):
        gate = receiver.gate()
        receiver.answer = lambda _: 200 if len(receiver.arrivals) > 2 else gate.wait() and 500
        app.send(receiver.http(), *names("a", 3), ordering_key="a")
        app.send(receiver.http(), *names("b", 3), ordering_key="b", max_attempts=1)
        with RelayProcess(app.url) as frozen:
            eventually(lambda: len(receiver.ids) == 2, 60)
            with app.transaction() as conn:
                # On SQLite, a process frozen in the middle of a write would lock out every other.
                conn.cursor().execute("DELETE FROM local_task_pause")
                frozen.send_signal(signal.SIGSTOP)
                os.waitpid(frozen.pid, os.WUNTRACED)
            gate.set()
            with outbox.Relay(app.url):
                all_delivered(app, 6)
                arrived = receiver.ids
                frozen.send_signal(signal.SIGCONT)
                eventually(lambda: len(frozen.houses(app)) == 5)
                frozen.terminate()
                assert frozen.wait(30) == 0
        assert receiver.ids == arrived
        assert_keys_in_order(arrived)
        assert app.sql("SELECT DISTINCT status, attempts, last_error FROM local_task_message") == [
            (2, 1, None)
        ]


def test_a_relay_that_cannot_renew_starts_no_send(app, receiver, start_relay, monkeypatch):
    gate = receiver.gate()
    receiver.answer = lambda _: gate.wait() and 200
    app.send(receiver.http(), *names("key", 3), ordering_key="key")
    monkeypatch.setattr(leases, "LEASE_SECONDS", leases.MARGIN_SECONDS + 1.5)
    relay = start_relay()
    eventually(lambda: receiver.ids)
    with app.transaction() as conn:
        conn.cursor().execute("UPDATE local_task_house SET epoch = epoch + 1")
        eventually(lambda: not relay.healthy)
        gate.set()
        stays(lambda: receiver.ids == ["key-0"], 0.3)
    all_delivered(app, 3)
    assert receiver.ids == names("key", 3)


def test_relays_come_and_go_under_load_with_no_duplicates(on_every_database):
    @on_every_database
    def _(app, receiver):
        receiver.answer = lambda _: sleep(0.15) or 200
        with RelayProcess(app.url) as first:
            eventually(lambda: shares(app, first) == [10], 60)
            with steady_load(app, receiver.http()) as accepted, RelayProcess(app.url) as second:
                eventually(lambda: len(app.sql("SELECT 1 FROM local_task_relay")) == 2, 60)
                eventually(lambda: shares(app, first, second) == [5, 5], 5)
                first.terminate()
                eventually(lambda: shares(app, second) == [10], 5)
                assert first.wait(30) == 0
                second.terminate()
                assert second.wait(30) == 0
        assert not app.owners()
        receiver.answer = lambda _: 200
        assert asyncio.run(outbox.Relay(app.url).drain())
        assert sorted(receiver.ids) == sorted(accepted)
        assert_keys_in_order(receiver.ids)


def test_a_send_that_outlasts_three_leases_is_made_once(on_every_database, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 4.0)
    monkeypatch.setattr(leases, "MARGIN_SECONDS", 0.5)

    @on_every_database
    def _(app, receiver):
        gate, patient = receiver.gate(), {"*": {"timeout": "2m"}}
        receiver.answer = lambda arrival: (not arrival.task_id.startswith("slow") or gate.wait()) and 200
        # One in every house, so that the second relay's share is busy too.
        slow = list({outbox.house_number(name): name for name in names("slow", 100)}.values())
        app.send(receiver.http(), *slow)
        handlers = outbox.Handlers()
        handlers.task("other")(lambda _: None)
        with outbox.Relay(app.url, handlers=handlers, destinations=patient) as first:
            eventually(lambda: len(receiver.ids) == 10)
            with outbox.Relay(app.url, handlers=handlers, destinations=patient) as second:
                stays(lambda: len(first.houses) == 10, 3 * leases.LEASE_SECONDS)
                app.send(outbox.Handler("other"), *names("other", 20))
                eventually(lambda: app.counts().get("delivered") == 20)
                gate.set()
                all_delivered(app, 30)
                eventually(lambda: len(second.houses) == 5)
        assert sorted(receiver.ids) == sorted(slow)


def test_relays_with_different_notifiers_are_named(app, receiver, start_relay, caplog):
    start_relay(endpoints={"billing": {"url": receiver.origin}})
    start_relay()
    eventually(lambda: "lacks endpoint:billing" in caplog.text)
    status = run_outbox("status", "--json", "--database", app.url)
    assert "lacks endpoint:billing" in status.stdout
    assert len(orjson.loads(status.stdout)["houses"]) == 10


def test_a_relay_keeps_to_the_houses_it_is_given(app, receiver, start_relay):
    task_ids = names("one", 100)
    app.send(receiver.http(), *task_ids)
    relay = start_relay(houses="0-2,7")
    assert asyncio.run(relay.drain())
    assert relay.houses == {0, 1, 2, 7}
    assert sorted(receiver.ids) == sorted(it for it in task_ids if outbox.house_number(it) in relay.houses)
    with pytest.raises(outbox.SettingsError, match="no house 10"):
        start_relay(houses=[10])


def test_a_running_relay_follows_the_house_count(app, receiver, start_relay):
    relay = start_relay()
    app.send(receiver.http(), *names("later", 30), delay=timedelta(hours=1))
    for count in 16, 3:
        outbox.migrate(app.url, house_count=count)
        app.send(receiver.http(), *names(f"of{count}", 40))
        eventually(lambda: relay.houses == set(range(count)))  # noqa: B023
        assert asyncio.run(relay.drain())
        for task_id in names(f"of{count}", 5):
            assert app.get(task_id).house_number == outbox.house_number(task_id, count)
    app.sql("UPDATE local_task_message SET due_at = 0 WHERE status = 6")
    all_delivered(app, 110)
    assert len(receiver.ids) == 110


def test_a_house_count_that_would_split_a_key_is_refused(app, receiver):
    key = next(it for it in names("key", 20) if outbox.house_number(it) != outbox.house_number(it, 16))
    app.send(receiver.http(), "first", ordering_key=key)
    with pytest.raises(outbox.SettingsError, match=key):
        outbox.migrate(app.url, house_count=16)
    app.send(receiver.http(), "second", ordering_key=key)
    assert app.get("second").house_number == app.get("first").house_number
    assert asyncio.run(outbox.Relay(app.url).drain())
    outbox.migrate(app.url, house_count=16)
    app.send(receiver.http(), "third", ordering_key=key)
    assert app.get("third").house_number == outbox.house_number(key, 16)
