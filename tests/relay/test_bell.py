"""On PostgreSQL a commit wakes a sleeping relay, and costs nothing while the relay is awake."""

import asyncio
import os
import signal

import psycopg
import pytest

import outbox
from outbox.application.relay import scanner
from outbox.infrastructure.databases.bell import PostgresBell
from tests import servers
from tests.conftest import serve
from tests.relay.helpers import all_delivered, names
from tests.support import App, eventually, stays


@pytest.fixture(scope="module")
def plain_postgres():
    yield from serve(servers.Postgres({"fsync": "off"}))


@pytest.fixture
def empty_url(plain_postgres):
    return plain_postgres.new_database()


@pytest.fixture
def no_polling(monkeypatch):
    monkeypatch.setattr(scanner, "GAP_WITH_BELL", 3600)


def armed(app):
    return app.sql(
        "SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database"
        " WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND datname = current_database()"
    ) == [(10,)]


def test_a_commit_rings_only_a_sleeping_relay(app, receiver, start_relay, no_polling):
    with psycopg.connect(app.url, autocommit=True) as listener:
        listener.execute("".join(f"LISTEN outbox_bell_{house};" for house in range(10)))
        app.send(receiver.http(), "unheard")
        assert not list(listener.notifies(timeout=0.2))
        start_relay()
        all_delivered(app, 1)
        eventually(lambda: armed(app))
        app.send(receiver.http(), "heard")
        assert list(listener.notifies(timeout=10, stop_after=1))
    # Sooner than the server would end the bell's idle session, which also wakes the relay.
    all_delivered(app, 2, 3)


def test_a_long_transaction_does_not_mute_the_bell(app, receiver, start_relay, no_polling):
    with app.transaction() as long:
        messages = [outbox.TaskMessage("test", receiver.http(), "", task_id=it) for it in names("long", 50)]
        outbox.accept_task_messages(long, messages)
        start_relay()
        eventually(lambda: armed(app))
    eventually(lambda: receiver.ids, 3)


def test_a_commit_just_before_arming_is_not_missed(app, receiver, start_relay, no_polling, monkeypatch):
    arm, committed = PostgresBell.arm, []

    async def commit_then_arm(self, *arguments):
        if not committed:
            committed.append(await asyncio.to_thread(app.send, receiver.http(), "one"))
        return await arm(self, *arguments)

    monkeypatch.setattr(PostgresBell, "arm", commit_then_arm)
    start_relay()
    eventually(lambda: committed)
    all_delivered(app, 1, 3)


def test_the_bell_stays_off_behind_a_pooler(app, receiver, start_relay, plain_postgres):
    with servers.PgBouncer(plain_postgres) as pooler, outbox.Relay(pooler.url_for(app.url)):
        stays(lambda: not armed(app), 1)
        app.send(receiver.http(), "one")
        all_delivered(app, 1)


def test_the_bell_stays_off_where_transactions_may_be_prepared(postgres_url, receiver):
    outbox.migrate(postgres_url)
    app = App(postgres_url)
    with outbox.Relay(app.url), psycopg.connect(app.url) as conn:
        stays(lambda: not armed(app), 1)
        conn.tpc_begin("two-phase")
        outbox.accept_task_message(conn, outbox.TaskMessage("test", receiver.http(), ""))
        conn.tpc_prepare()
        conn.tpc_commit()
        all_delivered(app, 1)


def test_a_frozen_relay_loses_the_bell_and_takes_it_up_again(app, receiver, spawn_relay):
    relay = spawn_relay(app.url)

    def frozen_while_armed():
        relay.send_signal(signal.SIGSTOP)
        os.waitpid(relay.pid, os.WUNTRACED)
        return armed(app) or relay.send_signal(signal.SIGCONT)

    eventually(lambda: armed(app), 60)
    eventually(frozen_while_armed)
    app.send(receiver.http(), "one")
    eventually(lambda: not armed(app), 15)
    relay.send_signal(signal.SIGCONT)
    all_delivered(app, 1)
    eventually(lambda: armed(app))
