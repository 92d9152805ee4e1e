from contextlib import ExitStack

import pytest

import outbox
from tests.support import App, Receiver, RelayProcess


@pytest.fixture
def url(empty_url):
    """A migrated database of each kind."""
    outbox.migrate(empty_url)
    return empty_url


@pytest.fixture
def app(url):
    return App(url)


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def start_relay(url, receiver):
    """Starts an embedded relay with the given settings. It runs until the test ends."""
    with ExitStack() as stack:
        yield lambda database=url, **settings: stack.enter_context(outbox.Relay(database, **settings))
        receiver.open_gates()


@pytest.fixture
def spawn_relay():
    """Starts `outbox relay` on a URL, with further arguments. It is killed when the test ends."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(RelayProcess(*arguments, **options))
