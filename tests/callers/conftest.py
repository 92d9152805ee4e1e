from contextlib import ExitStack, closing

import pytest

import outbox
from outbox.testing import clear
from tests.callers.apps import APPS
from tests.callers.helpers import connect


def new_database(request, kind):
    if kind == "sqlite":
        return f"sqlite:///{request.getfixturevalue('tmp_path_factory').mktemp('sqlite') / 'outbox.db'}"
    return request.getfixturevalue("postgres" if kind == "postgresql" else "mariadb").new_database()


@pytest.fixture(scope="session")
def installed():
    return {}


@pytest.fixture
def database(request, installed):
    """The URL of a database of one kind, with empty tables. Clearing is far quicker than creating."""

    def database(kind):
        if kind not in installed:
            installed[kind] = new_database(request, kind)
            outbox.migrate(installed[kind])
        with closing(connect(installed[kind])) as conn:
            clear(conn)
            conn.commit()
        return installed[kind]

    return database


@pytest.fixture(params=["postgresql", "mysql", "sqlite"])
def url(request, database):
    return database(request.param)


@pytest.fixture(params=APPS)
def open_app(request, database):
    kind = request.param.partition("-")[0]
    with ExitStack() as stack:

        def open_app(*, autocommit=False, migrated=True):
            url = database(kind) if migrated else new_database(request, kind)
            return stack.enter_context(APPS[request.param](url, autocommit=autocommit))

        yield open_app


@pytest.fixture
def app(open_app):
    return open_app()
