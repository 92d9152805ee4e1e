import asyncio
import gc

import pytest

from .support import Receiver


@pytest.fixture
def run():
    """Runs a coroutine on the test's one event loop, and fails the test on an error that nobody handled."""
    unhandled = []
    with asyncio.Runner() as runner:
        runner.get_loop().set_exception_handler(lambda _, context: unhandled.append(context))
        yield runner.run
        gc.collect(1)
    assert unhandled == []


@pytest.fixture
def opened(run):
    """Takes a notifier, and closes it after the test."""
    notifiers = []
    yield lambda notifier: notifiers.append(notifier) or notifier
    for notifier in notifiers:
        run(asyncio.wait_for(notifier.close(), 10))


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
