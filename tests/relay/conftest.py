from concurrent.futures import ThreadPoolExecutor

import pytest

import outbox
from tests.support import App, Receiver


@pytest.fixture
def on_every_database(postgres_url, mysql_url, sqlite_url):
    """Runs a function of an App and a Receiver on all three at once. For tests that mostly wait."""

    def run_on(url, scenario):
        outbox.migrate(url)
        with Receiver() as receiver:
            try:
                scenario(App(url), receiver)
            except BaseException as error:
                error.add_note(f"on {url.partition(':')[0]}")
                raise

    def run(scenario):
        with ThreadPoolExecutor() as threads:
            list(threads.map(run_on, (postgres_url, mysql_url, sqlite_url), [scenario] * 3))

    return run
