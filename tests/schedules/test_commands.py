import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from outbox.domain.instants import micros
from outbox.interfaces.cli import main
from tests.schedules.helpers import HOUR
from tests.support import run_outbox

ROOT = Path(__file__).parents[2]
on_sqlite = pytest.mark.parametrize("empty_url", ["sqlite_url"], indirect=True)


@pytest.fixture
def command(url, capsys):
    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stopped:
            main(["schedule", *arguments, "--database", url])
        output = "".join(capsys.readouterr())
        assert stopped.value.code == code, output
        return output

    return run


def test_a_schedule_is_added_run_paused_resumed_and_deleted(command, jobs):
    add = "add", "s", "--to", "handler:job", "--cron", "0 18 * * *", "--timezone", "Asia/Shanghai"
    add += "--payload", '{"n": 2}', "--start-at", "2090-01-01"
    assert command(*add) == "Saved. Its next tick is 2090-01-01 10:00:00 UTC.\n"
    assert "Unchanged" in command(*add)
    assert "paused" in command("pause", "s")
    run = json.loads(command("trigger", "s", "--date", "2026-09-30", "--json"))
    jobs.drain()
    [task] = jobs.tasks
    assert (task.task_id, task.json()) == (run["run_id"], {"n": 2})
    assert task.headers["scheduled-for"] == "2026-09-30T18:00:00+08:00"
    [listed] = json.loads(command("list", "--json"))
    assert (listed["status"], listed["run_count"], listed["last_outcome"]) == ("paused", 1, "succeeded")
    command("resume", "s")
    shown = json.loads(command("show", "s", "--json"))
    assert shown["next_ticks"] == [f"2090-01-0{day}T18:00:00+08:00" for day in range(1, 6)]
    assert all(
        part in command("show", "s") for part in ("active", "2090-01-05 18:00", run["run_id"], "succeeded")
    )
    command("delete", "s")
    assert "no schedules" in command("list")


@on_sqlite
def test_mistakes_are_explained(command, jobs):
    jobs.save("s", every=HOUR)
    for name in "show", "pause", "resume", "trigger", "delete":
        assert "there is no schedule 'typo'" in command(name, "typo", code=2)
    assert "year first" in command("trigger", "s", "--date", "30/09/2026", code=2)
    assert "Started" in command("trigger", "s", "--date", "Yesterday")
    assert "still to come" in command("trigger", "s", "--date", "2999-01-01", code=2)
    assert "not a destination" in command("add", "t", "--to", "orders", "--every", "1h", code=2)
    assert "every must be at least" in command("add", "t", "--to", "kafka:t", "--every", "0", code=2)


@on_sqlite
def test_secrets_stay_hidden_and_names_show_as_text(command):
    name = "[bold]a\x1b[2J"
    command("add", name, "--to", "https://u:MARKER@hooks.test/MARKER", "--every", "1h", "--payload", "MARKER")
    for arguments in (
        ["list"],
        ["list", "--json"],
        ["show", name],
        ["show", name, "--json"],
        ["trigger", name],
    ):
        output = command(*arguments)
        assert "[bold]a" in output and "MARKER" not in output and "\x1b" not in output


def test_the_fund_example_books_each_trading_day_that_it_missed(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/fund_income.py"], cwd=tmp_path, check=True)
    database = "--database", "sqlite:///fund.db"
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": str(ROOT)}}
    with closing(sqlite3.connect(tmp_path / "fund.db", autocommit=True)) as conn:
        # As if the relays had been down since before the National Day holiday.
        # A later booking is refused, so that the catch-up stops there.
        tick = micros(datetime.fromisoformat("2026-09-29T18:00+08:00"))
        conn.execute("UPDATE local_task_schedule SET next_tick = ?, check_at = ?", (tick, tick))
        conn.execute(
            "CREATE TRIGGER closed BEFORE INSERT ON income WHEN NEW.day > '2026-10-12'"
            " BEGIN SELECT RAISE(FAIL, 'the books are closed'); END"
        )
        run_outbox("schedule", "trigger", "fund-income", "--date", "2026-09-01", *database, **options)
        relay = run_outbox("relay", "--drain", "--app", "examples.fund_income:handlers", *database, **options)
        booked = [day for (day,) in conn.execute("SELECT day FROM income ORDER BY day")]
    assert booked == [f"2026-{day}" for day in ("09-01", "09-29", "09-30", "10-08", "10-09", "10-12")], (
        relay.stderr
    )
