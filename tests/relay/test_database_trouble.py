"""The database hangs, crashes, fails over, sits behind a pooler or is migrated."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psycopg
import pytest

import outbox
from outbox.application.relay import leases
from outbox.infrastructure.databases.urls import open_database
from tests import servers
from tests.relay.helpers import QUICK_RETRIES, all_delivered, assert_keys_in_order, keyed, names, only_on
from tests.servers.process import unique
from tests.support import App, RelayProcess, eventually


def migrated(url):
    outbox.migrate(url)
    return App(url)


def test_a_frozen_database_turns_health_bad_and_the_relay_reconnects(on_every_database, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 5.0)

    @on_every_database
    def _(app, receiver):
        if app.kind == "sqlite":
            return
        with (
            servers.FaultProxy(urlsplit(app.url).port) as proxy,
            outbox.Relay(proxy.url_for(app.url)) as relay,
        ):
            proxy.freeze()
            app.send(receiver.http(), *names("key", 5), ordering_key="key")
            eventually(lambda: not relay.healthy, 10)
            proxy.cut()
            proxy.thaw()
            all_delivered(app, 5)
            eventually(lambda: relay.healthy)
        assert receiver.ids == names("key", 5)


def test_sigterm_ends_a_relay_whose_database_is_frozen(on_every_database):
    @on_every_database
    def _(app, receiver):
        if app.kind == "sqlite":
            return
        with (
            servers.FaultProxy(urlsplit(app.url).port) as proxy,
            RelayProcess(proxy.url_for(app.url)) as relay,
        ):
            app.send(receiver.http(), "one")
            all_delivered(app, 1, 60)
            proxy.freeze()
            relay.terminate()
            assert relay.wait(30) == 0
            assert "Traceback" not in relay.log


@pytest.mark.parametrize("server", [servers.Postgres, servers.MariaDB])
def test_the_relay_carries_on_after_the_database_crashes(server, receiver, postgres, mariadb):
    with server() as database:
        app, gate = migrated(database.new_database()), receiver.gate()
        receiver.answer = lambda _: gate.wait() and 200
        app.send(receiver.http(), *names("key", 5), ordering_key="key")
        with outbox.Relay(app.url):
            eventually(lambda: receiver.ids)
            database.kill()
            gate.set()
            database.start()
            app.send(receiver.http(), "key-5", ordering_key="key")
            all_delivered(app, 6)
    assert receiver.ids == names("key", 6)


def test_the_relay_leaves_a_primary_that_became_read_only(receiver, postgres):
    with servers.Postgres({"fsync": "off"}) as old:
        before = migrated(old.new_database())
        new = old.standby()
        after = App(before.url.replace(f":{old.port}/", f":{new.port}/"))
        with outbox.Relay(before.url.replace(f":{old.port}/", f":{old.port},127.0.0.1:{new.port}/")):
            before.send(receiver.http(), "key-0", ordering_key="key")
            all_delivered(after, 1)
            new.promote()
            with psycopg.connect(before.url, autocommit=True) as conn:
                conn.execute("ALTER SYSTEM SET default_transaction_read_only = on")
                conn.execute("SELECT pg_reload_conf()")
            after.send(receiver.http(), "key-1", ordering_key="key")
            # Sooner than the next purge, whose failed write would also show the way.
            all_delivered(after, 2, 6)
    assert receiver.ids == names("key", 2)


def test_everything_works_through_a_transaction_pooler(postgres, postgres_url, receiver):
    with servers.PgBouncer(postgres) as pooler:
        app = migrated(pooler.url_for(postgres_url))
        receiver.answer = lambda _: 500 if len(receiver.arrivals) % 10 == 0 else 200
        with (
            outbox.Relay(app.url, destinations=QUICK_RETRIES),
            outbox.Relay(app.url, destinations=QUICK_RETRIES),
        ):
            for number in range(10):
                app.accept(*(keyed(receiver.http(), f"key{key}", number) for key in range(20)))
            all_delivered(app, 200)
    assert len(receiver.taken) == 200
    assert_keys_in_order(receiver.taken)


def test_jit_is_turned_off_on_our_own_connections_and_never_on_a_poolers(postgres, postgres_url):
    async def jit(url):
        pool = open_database(url).pool
        try:
            return (await pool.execute("SELECT source FROM pg_settings WHERE name = 'jit'", ())).rows
        finally:
            await pool.close()

    with servers.PgBouncer(postgres) as pooler:
        assert asyncio.run(jit(postgres_url)) == [("session",)]
        assert asyncio.run(jit(pooler.url_for(postgres_url))) == [("default",)]


def test_of_two_migrations_at_once_one_applies(empty_url):
    with ThreadPoolExecutor() as threads:
        none, all_versions = sorted(threads.map(outbox.migrate, [empty_url] * 2))
    assert (none, all_versions[:1]) == ([], [1])
    assert outbox.migrate(empty_url) == []


def test_an_account_that_has_never_logged_in_can(mysql_url):
    """MySQL's default plugin treats every account that way after a restart."""
    name = unique("user")
    App(mysql_url).sql(f"CREATE USER {name}@'127.0.0.1' IDENTIFIED BY 'throwaway'")
    App(mysql_url).sql(f"GRANT ALL ON *.* TO {name}@'127.0.0.1'")
    assert outbox.migrate(f"mysql://{name}:throwaway@{mysql_url.rpartition('@')[2]}")


@only_on("mysql")
def test_mysqls_migrations_can_run_again_after_their_ddl_has_committed(app):
    versions = [version for (version,) in app.sql("SELECT version FROM local_task_migration ORDER BY 1")]
    app.sql("DELETE FROM local_task_migration")
    assert outbox.migrate(app.url) == versions


@only_on("postgresql", "mysql")
def test_a_migration_behind_a_long_transaction_gives_way_to_writers(app, receiver):
    with ThreadPoolExecutor() as threads, app.transaction() as long:
        outbox.list_task_messages(long)
        outbox.accept_task_messages(long, [keyed(receiver.http(), "long", 0)])
        migration = threads.submit(outbox.migrate, app.url, house_count=20)
        accepted = 0
        while not migration.done():
            accepted += threads.submit(app.send, receiver.http(), f"one-{accepted}").result(5)
        assert isinstance(migration.exception(), outbox.DatabaseError)
    assert asyncio.run(outbox.Relay(app.url).drain())
    assert len(receiver.ids) == accepted + 1
    outbox.migrate(app.url, house_count=20)
    assert app.sql("SELECT count(*) FROM local_task_house") == [(20,)]
