from datetime import datetime
from time import monotonic, sleep

import pytest

import outbox
from tests.schedules.helpers import SECOND, ago
from tests.support import eventually


def assert_one_message_a_tick(jobs, start, count):
    """Waits for `count` ticks, and checks all that were made."""
    eventually(lambda: jobs.get("s").run_count >= count, 90)
    jobs.operate("pause", "s")
    with jobs.app.transaction() as conn:
        stored = outbox.list_task_messages(conn)
    ticks = [datetime.fromisoformat(message.headers["scheduled-for"]) for message in stored]
    assert ticks == [start + n * SECOND for n in range(jobs.get("s").run_count)]
    assert all(message.created_at >= tick for message, tick in zip(stored, ticks, strict=True))


@pytest.mark.parametrize("empty_url", ["postgres_url"], indirect=True)
def test_each_tick_has_one_message_while_one_of_three_relays_is_killed_again_and_again(
    jobs, url, spawn_relay, receiver
):
    steady = [spawn_relay(url) for _ in range(2)]
    eventually(lambda: len(jobs.app.owners()) == 10)
    start, kills = ago(-SECOND), 0
    jobs.save(
        "s",
        outbox.TaskMessage("tick", receiver.http(), {}),
        every=SECOND,
        start_at=start,
        missed="all",
    )
    end = monotonic() + 60
    while monotonic() < end:
        known = set(jobs.app.sql("SELECT owner FROM local_task_relay"))
        victim = spawn_relay(url)
        eventually(lambda known=known: set(jobs.app.sql("SELECT owner FROM local_task_relay")) - known)
        # Each life ends at another point of the second.
        sleep(1 + kills * 0.37 % 1)
        victim.kill()
        kills += 1
    assert_one_message_a_tick(jobs, start, 60)
    assert kills >= 5 and all(relay.poll() is None for relay in steady)


@pytest.mark.parametrize("empty_url", ["mysql_url", "sqlite_url"], indirect=True)
def test_each_tick_has_one_message_among_three_embedded_relays(jobs, start_relay):
    for _ in range(3):
        start_relay(handlers=jobs.handlers)
    start = ago(5 * SECOND)
    jobs.save("s", every=SECOND, start_at=start, missed="all")
    assert_one_message_a_tick(jobs, start, 8)
