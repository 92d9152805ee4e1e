import asyncio
import runpy
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import outbox
from tests.support import App

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, *arguments):
    done = subprocess.run(
        [sys.executable, EXAMPLES / name, *arguments], capture_output=True, text=True, timeout=450
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_finds_no_fault():
    assert "0 lost, 0 from rolled-back orders, 0 orders out of sequence." in run("demo.py")


def test_an_unpaid_order_is_cancelled_and_a_paid_one_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = runpy.run_path(EXAMPLES / "unpaid_order.py")
    outbox.migrate("sqlite:///shop.db")
    with closing(sqlite3.connect("shop.db")) as conn:
        shop["place"](conn, 1, timedelta(0))
        shop["place"](conn, 2, timedelta(0))
        shop["place"](conn, 3)
        assert shop["pay"](conn, 1)
        assert asyncio.run(outbox.Relay("sqlite:///shop.db", handlers=shop["handlers"]).drain())
        assert not shop["pay"](conn, 2)
        assert conn.execute("SELECT state FROM orders").fetchall() == [("paid",), ("cancelled",), ("unpaid",)]


def test_of_a_thousand_diamonds_each_d_is_released_once_and_never_early(postgres_url, kafka):
    outbox.migrate(postgres_url)
    topic = kafka.new_topic()
    with outbox.Relay(postgres_url, kafka=kafka.address), outbox.Relay(postgres_url, kafka=kafka.address):
        assert "1000 flows finished" in run("diamond_flow.py", postgres_url, kafka.address, topic, "1000")

    sent = Counter(dict(record.headers())["task-id"] for record in kafka.read(topic))
    assert (len(sent), set(sent.values())) == (4000, {1})
    app = App(postgres_url)
    # A step that came early would have found no result to add.
    assert app.sql("SELECT result, count(*) FROM local_task_step WHERE name = 'D' GROUP BY 1") == [
        ("5", 1000)
    ]
    assert app.sql("SELECT count(*) FROM local_task_flow WHERE unfinished = 0") == [(1000,)]
