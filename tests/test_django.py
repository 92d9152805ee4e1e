"""The Django app, in a project of its own on each database."""

import json
import os
import subprocess
import sys
from contextlib import closing
from urllib.parse import unquote, urlsplit

import pytest
from django.db.migrations.loader import MigrationLoader
from django.db.utils import ConnectionHandler
from django.test import override_settings
from psycopg.conninfo import conninfo_to_dict

import outbox
from outbox.django.database_url import database_url
from outbox.infrastructure.databases.dialects import MYSQL, POSTGRESQL, SQLITE
from tests.callers.apps import Django, configure_django, django_database
from tests.callers.helpers import connect

AWKWARD = "p@ss/w:rd?#&= %41+é"


@pytest.fixture
def django(tmp_path):
    """Runs Python in a project whose `default` database is in memory, unless told otherwise."""

    def run(*arguments, **databases):
        databases.setdefault("default", {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"})
        (tmp_path / "project.py").write_text(f"INSTALLED_APPS = ['outbox.django']\nDATABASES = {databases!r}")
        variables = {"DJANGO_SETTINGS_MODULE": "project", "OUTBOX_DATABASE": "sqlite:///another.db"}
        command = [sys.executable, "-B", "-m", "django", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )

    return run


def output(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_migrating_installs_tables_that_the_command_reads_and_reversing_keeps(django, empty_url):
    database = django_database(empty_url)
    output(django("migrate", default=database))
    with closing(connect(empty_url)) as conn:
        outbox.accept_task_message(conn, outbox.TaskMessage("order.paid", outbox.Kafka("orders"), {}))
        conn.commit()
    output(django("migrate", "outbox", "zero", default=database))
    status = output(
        django("outbox", "status", "--json", "--using", "shop", "--settings=project", shop=database)
    )
    assert json.loads(status)["counts"]["pending"] == 1


def test_the_app_has_a_migration_for_the_newest_tables():
    configure_django()
    with override_settings(INSTALLED_APPS=["outbox.django"]):
        graph = MigrationLoader(None).graph
    [last] = graph.leaf_nodes("outbox")
    assert graph.nodes[last].operations[-1].version == max(
        version for dialect in (POSTGRESQL, MYSQL, SQLITE) for version in dialect.migrations()
    )


def test_help_is_the_command_lines_own_whatever_the_database(django):
    assert "relay" in output(django("outbox", "--help"))


def test_a_database_flag_overrides_the_projects(django, sqlite_url):
    output(django("outbox", "migrate", "--database", sqlite_url))
    assert outbox.migrate(sqlite_url) == []


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [(["status"], "in-memory"), (["status", "--using", "typo"], "use one of default")],
)
def test_a_database_that_cannot_be_used_is_one_clear_line(django, arguments, reason):
    done = django("outbox", *arguments)
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert reason in line


def test_call_command_returns_on_success_and_raises_on_failure(django, sqlite_url):
    program = """
import os
from django.core.management import CommandError, call_command
try:
    call_command("outbox", "status")
except CommandError:
    call_command("outbox", "migrate")
    call_command("outbox", "status", "--json")
    print("done", os.environ["OUTBOX_DATABASE"])
"""
    printed = output(django("shell", "-c", program, default=django_database(sqlite_url)))
    assert printed.endswith("done sqlite:///another.db\n")


def test_a_handler_that_uses_the_orm_leaves_no_connection_open(django, postgres_url):
    program = """
import asyncio, gc, outbox
from django.db import connection, transaction
from outbox.django.database_url import database_url

gc.disable()
handlers = outbox.Handlers()
handlers.task("query")(lambda _: connection.cursor().execute("SET application_name = 'handler'"))
with transaction.atomic():
    outbox.migrate(connection)
    for number in range(9):
        outbox.accept_task_message(connection, outbox.TaskMessage("t", outbox.Handler("query"), number))
assert asyncio.run(outbox.Relay(database_url(connection), handlers=handlers).drain())
cursor = connection.cursor()
for _ in range(300):
    cursor.execute("SELECT pg_sleep(0.05), count(*) FROM pg_stat_activity WHERE application_name = 'handler'")
    if not (left := cursor.fetchone()[1]):
        break
print("left", left)
"""
    assert output(django("shell", "-c", program, default=django_database(postgres_url))).endswith("left 0\n")


def test_the_url_leads_to_djangos_own_database(empty_url):
    with Django(empty_url) as app:
        assert outbox.migrate(database_url(app.conn))[0] == 1
        assert app.migrate() == []


def url_of(engine, **settings):
    configure_django()
    database = {"ENGINE": f"django.db.backends.{engine}", "NAME": "shop", "USER": "me", "PASSWORD": AWKWARD}
    return database_url(ConnectionHandler({"default": database | settings})["default"])


def test_postgresql_settings_reach_libpq_unchanged_less_djangos_own():
    options = {"sslmode": "require", "server_side_binding": True, "assume_role": "owner", "pool": False}
    found = conninfo_to_dict(url_of("postgresql", HOST="/run/postgresql", OPTIONS=options))
    assert found == {
        "dbname": "shop",
        "user": "me",
        "password": AWKWARD,
        "host": "/run/postgresql",
        "sslmode": "require",
        "client_encoding": "UTF8",
        "options": "-c role=owner",
    }


def test_mysql_settings_keep_their_password_socket_and_tls():
    url = urlsplit(url_of("mysql", HOST="/run/mysql.sock", OPTIONS={"ssl": {"ca": "ca.pem"}}))
    assert (unquote(url.password), url.path) == (AWKWARD, "/shop")
    assert unquote(url.query) == "ssl_ca=ca.pem&unix_socket=/run/mysql.sock&ssl=true"
