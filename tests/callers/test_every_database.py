"""What accept and the inbox promise on each database, whatever the driver."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from queue import Queue
from threading import Event

import pytest

import outbox
from outbox import Handler, accept_task_message, accept_task_messages, get_task_message, receive_once
from tests.callers.helpers import committed, connect, message

MOST = 8 * 2**20


@pytest.fixture
def conn(url):
    with closing(connect(url)) as conn:
        yield conn


def test_ids_that_look_alike_are_distinct(conn):
    ids = ["aB", "ab", "ab ", "áb"]
    assert [accept_task_message(conn, message(each, each)) for each in ids] == [True] * 4
    assert [get_task_message(conn, each).payload.decode() for each in ids] == ids
    assert [receive_once(conn, "billing", each) for each in ids] == [True] * 4
    assert [receive_once(conn, each, "a") for each in ids] == [True] * 4


@pytest.mark.parametrize(
    "payload",
    ["a\0b", "a\r\nb\n", "", b"\xed\xa0\x80", {"a": "\0\n"}],
    ids=["nul", "break", "empty", "raw", "json"],
)
def test_an_awkward_payload_and_a_key_with_a_line_break_read_back_exactly(conn, payload):
    one, bulk = (message(task_id, payload, ordering_key="a\r\nb") for task_id in ("one", "bulk"))
    accept_task_message(conn, one)
    accept_task_messages(conn, [bulk])
    found = [(stored.payload, stored.ordering_key) for stored in outbox.list_task_messages(conn)]
    assert found == [(one.body, "a\r\nb")] * 2


@pytest.mark.parametrize(
    "part",
    [
        {"payload": "\ud800"},
        {"payload": {"price": float("nan")}},
        {"payload": b"x" * (MOST + 1)},
        {"ordering_key": "a\0"},
        {"ordering_key": "\ud800"},
        {"headers": {"note": "a\0"}},
        {"headers": {"note": "a\nb"}},
        {"headers": {"note": "\ud800"}},
    ],
)
def test_what_could_not_read_back_is_refused_when_the_message_is_built(part):
    with pytest.raises(outbox.InvalidMessageError):
        message("a", **part)


@pytest.mark.parametrize(
    ("unit", "size"),
    [(b"'\"\\'", MOST), (b"'\"\\'", MOST // 2), (b"\0\xff'\x80", MOST)],
    ids=["quotes", "quotes-as-text", "binary"],
)
def test_the_largest_payload_reads_back_exactly(conn, unit, size):
    payload = unit * (size // len(unit))
    assert accept_task_message(conn, message("one", payload)) is True
    assert accept_task_messages(conn, [message("one", payload), message("bulk", payload)]) == 1
    assert [get_task_message(conn, task_id).payload == payload for task_id in ("one", "bulk")] == [True, True]


@pytest.mark.parametrize(
    "write",
    [lambda conn: accept_task_message(conn, message("a")), lambda conn: receive_once(conn, "billing", "a")],
    ids=["accept", "inbox"],
)
@pytest.mark.parametrize("first_commits", [True, False], ids=["commit", "rollback"])
def test_of_two_transactions_with_one_id_exactly_one_stores_it(url, conn, write, first_commits):
    began = Event()
    with closing(connect(url)) as rival, ThreadPoolExecutor(1) as thread:
        # On MySQL this takes a snapshot, in which the first transaction's row never appears.
        assert get_task_message(rival, "a") is None
        assert write(conn) is True
        second = thread.submit(lambda: began.set() or write(rival))
        began.wait()
        with pytest.raises(TimeoutError):
            second.result(0.1)
        conn.commit() if first_commits else conn.rollback()
        assert second.result(60) is not first_commits
        rival.commit()
    assert write(conn) is False


def test_a_conflict_committed_after_the_snapshot_is_still_a_conflict(url, conn):
    assert get_task_message(conn, "a") is None
    with closing(connect(url)) as rival:
        accept_task_message(rival, message("a", "theirs"))
        rival.commit()
    with pytest.raises(outbox.DuplicateTaskError):
        accept_task_message(conn, message("a", "ours"))


# A writer that waits for a lock fails. PostgreSQL's limit also counts brief waits to extend a file.
NEVER_WAIT = {
    "postgresql": ["SET default_transaction_isolation = 'repeatable read'", "SET lock_timeout = '2s'"],
    "mysql": ["SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", "SET innodb_lock_wait_timeout = 0"],
    "sqlite": [],
}


@pytest.mark.parametrize("retention", ["0", "1s"])
def test_32_writers_neither_wait_for_nor_deadlock_with_relays(empty_url, retention):
    outbox.migrate(empty_url)
    handlers, arrivals = outbox.Handlers(), [Queue() for _ in range(32)]

    @handlers.task("note")
    async def note(task):
        arrivals[task.json()].put(task.task_id)

    def write(writer):
        with closing(connect(empty_url)) as conn:
            for setting in NEVER_WAIT[empty_url.partition(":")[0]]:
                conn.cursor().execute(setting)
            conn.commit()
            for task_id in (f"{number}-{writer}" for number in range(10)):
                accept_task_message(
                    conn, message(task_id, writer, Handler("note"), ordering_key=f"k{writer}")
                )
                conn.commit()
                # So that the table stays nearly empty, and each write meets the relay's work on the last.
                assert arrivals[writer].get(timeout=60) == task_id

    def relay(houses):
        return outbox.Relay(empty_url, handlers=handlers, retention=retention, houses=houses)

    with relay("0-4"), relay("5-9"), ThreadPoolExecutor(32) as writers:
        list(writers.map(write, range(32)))


CONSUMER = """
import os, signal, sys
import outbox
from tests.callers.helpers import connect

conn = connect(sys.argv[1])
if outbox.receive_once(conn, "billing", "order-1"):
    outbox.accept_task_message(conn, outbox.TaskMessage("effect", outbox.Kafka("effects"), ""))
if sys.argv[2] == "after":
    conn.commit()
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("killed", ["before", "after"])
def test_a_consumer_killed_around_its_commit_has_one_effect_after_redelivery(url, conn, killed):
    consumer = subprocess.run([sys.executable, "-c", CONSUMER, url, killed], cwd=Path(__file__).parents[2])
    assert consumer.returncode == -9
    assert len(committed(url)) == (killed == "after")
    if receive_once(conn, "billing", "order-1"):
        accept_task_message(conn, message("effect"))
    conn.commit()
    assert len(committed(url)) == 1
