"""Servers and empty databases for every test. Each worker starts a server when a test first asks for it."""

import os

import pytest
from hypothesis import settings

from tests import servers

pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.support.commands", "tests.support.fixtures"]

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


def fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("TESTS_MAY_SKIP") == "no":
        _, _, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"{reason} (TESTS_MAY_SKIP=no makes this a failure)"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


def serve(server):
    try:
        server.start()
    except servers.Unavailable as reason:
        pytest.skip(str(reason))
    with server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    yield from serve(
        servers.Postgres({"fsync": "off", "max_connections": 200, "max_prepared_transactions": 10})
    )


@pytest.fixture(scope="session")
def mariadb():
    quick = {"innodb_flush_log_at_trx_commit": 2, "sync_binlog": 0, "loose_debug_no_sync": "ON"}
    yield from serve(servers.MariaDB(quick | {"innodb_buffer_pool_size": "768M"}))


@pytest.fixture(scope="session")
def kafka():
    yield from serve(servers.KafkaBroker())


@pytest.fixture(scope="session")
def rabbitmq():
    yield from serve(servers.RabbitBroker())


@pytest.fixture(scope="session")
def rocketmq():
    yield from serve(servers.RocketBroker())


@pytest.fixture
def postgres_url(postgres):
    url = postgres.new_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture
def mysql_url(mariadb):
    return mariadb.new_database()


@pytest.fixture
def sqlite_url(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('sqlite') / 'outbox.db'}"


@pytest.fixture(params=["postgres_url", "mysql_url", "sqlite_url"], ids=["postgresql", "mysql", "sqlite"])
def empty_url(request):
    return request.getfixturevalue(request.param)
