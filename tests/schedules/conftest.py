import pytest

from tests.schedules.helpers import Jobs
from tests.support.fixtures import app, receiver, spawn_relay, start_relay, url  # noqa: F401


@pytest.fixture
def jobs(app):  # noqa: F811
    return Jobs(app)
