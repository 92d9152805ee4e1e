"""What is particular to one driver."""

import asyncio
import gc
import sqlite3
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import MySQLdb
import psycopg
import psycopg2
import pymysql
import pytest
import sqlalchemy
from alembic.migration import MigrationContext
from alembic.operations import Operations
from django.db import connection, transaction

import outbox
from outbox import NoTransactionError, accept_task_message
from tests import servers
from tests.callers.apps import APPS, Django
from tests.callers.helpers import committed, connect, message, mysql_options, rolled_back, sqlite_path
from tests.conftest import serve


def test_importing_the_outbox_loads_no_driver():
    drivers = "{'asyncpg', 'django', 'MySQLdb', 'psycopg', 'psycopg2', 'pymysql', 'sqlalchemy', 'sqlite3'}"
    program = f"import sys, outbox; print({drivers} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("conn", "name"),
    [("postgresql://me:hunter2@db/shop", "str"), (sqlalchemy.create_engine("sqlite://"), "Engine")],
    ids=["url", "engine"],
)
def test_an_unknown_connection_is_named_beside_the_supported_ones(conn, name):
    with pytest.raises(
        outbox.UnsupportedConnectionError, match=rf"{name} is not .*PyMySQL.*Django"
    ) as raised:
        accept_task_message(conn, message("a"))
    assert "hunter2" not in str(raised.value)
    with pytest.raises(outbox.UnsupportedConnectionError, match=rf"{name} is not .*asyncpg"):
        asyncio.run(outbox.aio.accept_task_message(conn, message("a")))


@pytest.mark.parametrize(
    "name", [name for name in APPS if "sqlalchemy" not in name and "asyncpg" not in name]
)
def test_a_cursor_serves_as_its_connection(database, name):
    with APPS[name](database(name.partition("-")[0])) as app:
        with (
            app.transaction(),
            app.within(app.conn.cursor() if "psycopg" in name else closing(app.conn.cursor())) as cursor,
        ):
            assert app.wait(app.api.accept_task_message(cursor, message("a"))) is True
        assert committed(app.url) == ["a"]


@pytest.mark.parametrize(
    "name", [name for name in APPS if not any(other in name for other in ("sqlalchemy", "asyncpg", "django"))]
)
def test_a_transaction_opened_under_autocommit_is_joined_until_it_ends(database, name):
    with APPS[name](database(name.partition("-")[0]), autocommit=True) as app:
        for task_id, ending in ("undone", "ROLLBACK"), ("kept", "COMMIT"):
            app.sql("BEGIN")
            assert app.get_task_message(task_id) is None
            assert app.accept_task_message(message(task_id)) is True
            app.sql(ending)
            with pytest.raises(NoTransactionError):
                app.accept_task_message(message("late"))
        assert committed(app.url) == ["kept"]


@pytest.mark.parametrize("driver", [pymysql, MySQLdb])
def test_a_mysql_transaction_that_ended_with_an_error_is_not_joined(database, driver):
    with closing(driver.connect(**mysql_options(database("mysql")), autocommit=True)) as conn:
        conn.begin()
        # DDL commits first, and an error's reply does not update the driver's flag.
        with pytest.raises(driver.Error):
            conn.cursor().execute("DROP TABLE missing")
        with pytest.raises(NoTransactionError):
            accept_task_message(conn, message("a"))


def test_a_psycopg2_block_is_a_transaction_even_under_autocommit(database):
    url = database("postgresql")
    with closing(psycopg2.connect(url)) as conn:
        conn.autocommit = True
        with rolled_back(conn):
            accept_task_message(conn, message("undone"))
        with conn:
            accept_task_message(conn, message("kept"))
    assert committed(url) == ["kept"]


@pytest.mark.parametrize("name", ["postgresql-psycopg", "postgresql-psycopg_async"])
def test_pipeline_mode_makes_no_difference(database, name):
    with APPS[name](database("postgresql"), autocommit=True) as app, app.within(app.conn.pipeline()):
        app.sql("SELECT 1")
        with pytest.raises(NoTransactionError):
            app.accept_task_message(message("alone"))
        with app.within(app.conn.transaction()):
            assert app.accept_task_message(message("a")) is True
            assert app.accept_task_message(message("a")) is False
        assert committed(app.url) == ["a"]


def test_a_dropped_psycopg_connection_closes_at_once(database):
    conn = psycopg.connect(database("postgresql"))
    for task_id in "abcdefgh":
        accept_task_message(conn, message(task_id))
    alive = weakref.ref(conn)
    gc.disable()
    try:
        with pytest.warns(ResourceWarning):
            del conn
        assert alive() is None
    finally:
        gc.enable()


def test_threads_may_share_a_psycopg_connection(database):
    with psycopg.connect(database("postgresql")) as conn, ThreadPoolExecutor(8) as threads:
        stored = threads.map(lambda number: accept_task_message(conn, message(f"m{number // 2}")), range(400))
        assert sum(stored) == 200


def prepared_statements(conn):
    return conn.execute("SELECT count(*) FROM pg_prepared_statements", prepare=False).fetchone()[0]


def test_psycopg_prepares_the_insert_on_a_direct_connection(database):
    with psycopg.connect(database("postgresql")) as conn:
        for number in range(10):
            accept_task_message(conn, message(f"order-{number}-paid"))
        assert prepared_statements(conn) > 0


@pytest.fixture(scope="module")
def pgbouncer(postgres):
    yield from serve(servers.PgBouncer(postgres))


def test_psycopg_works_behind_pgbouncer_with_no_setting(database, pgbouncer):
    url = database("postgresql")
    with connect(pgbouncer.url_for(url)) as first, connect(pgbouncer.url_for(url)) as second:
        for number in range(20):
            # Overlapping, and in turns, so that each client keeps changing server.
            pair = (first, second) if number % 3 else (second, first)
            for index, conn in enumerate(pair):
                accept_task_message(conn, message(f"order-{number}-{index}"))
                assert prepared_statements(conn) == 0
            for conn in pair:
                conn.commit()
    assert len(committed(url)) == 40


def test_sqlite_begins_with_the_write_lock_and_keeps_its_factories(database):
    url = database("sqlite")

    class Subclass(sqlite3.Connection):
        def cursor(self):
            raise AssertionError("the application's cursors are its own")

    with closing(sqlite3.connect(sqlite_path(url), factory=Subclass)) as conn:
        conn.text_factory = bytes
        assert outbox.cancel_task_message(conn, "reads-only") is False
        assert conn.text_factory is bytes
        rival = sqlite3.connect(sqlite_path(url), timeout=0)
        with closing(rival), pytest.raises(sqlite3.OperationalError, match="locked"):
            rival.execute("BEGIN IMMEDIATE")


def test_sqlalchemy_may_send_its_own_begin_to_sqlite(database):
    url = database("sqlite")
    engine = sqlalchemy.create_engine(
        url, connect_args={"isolation_level": None}, poolclass=sqlalchemy.NullPool
    )
    sqlalchemy.event.listen(engine, "begin", lambda conn: conn.exec_driver_sql("BEGIN IMMEDIATE"))
    with engine.connect() as conn:
        accept_task_message(conn, message("undone"))
        conn.rollback()
        accept_task_message(conn, message("kept"))
        conn.commit()
    assert committed(url) == ["kept"]


def test_django_with_autocommit_turned_off_is_a_transaction(url):
    with Django(url):
        transaction.set_autocommit(False)
        accept_task_message(connection, message("undone"))
        transaction.rollback()
        accept_task_message(connection, message("kept"))
        transaction.commit()
    assert committed(url) == ["kept"]


def test_an_alembic_revision_installs_the_tables(empty_url):
    address = empty_url.replace("postgresql:", "postgresql+psycopg:")
    with sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool).connect() as conn:
        context = MigrationContext.configure(conn, opts={"transactional_ddl": True})
        with context.begin_transaction():
            assert outbox.migrate(Operations(context).get_bind(), house_count=4)[0] == 1
    with closing(connect(empty_url)) as conn:
        accept_task_message(conn, message("TASK_013"))
        assert outbox.get_task_message(conn, "TASK_013").house_number == outbox.house_number("TASK_013", 4)


def test_a_refused_migration_lets_the_next_one_run(mysql_url):
    outbox.migrate(mysql_url)
    with closing(connect(mysql_url)) as conn:
        accept_task_message(conn, message("a", ordering_key="TASK_013"))
        conn.commit()
        with pytest.raises(outbox.SettingsError, match="would move"):
            outbox.migrate(conn, house_count=3)
        conn.rollback()
        assert conn.cursor().execute("SELECT 1 FROM DUAL WHERE RELEASE_ALL_LOCKS() > 0") == 0
