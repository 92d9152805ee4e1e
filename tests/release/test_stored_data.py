"""A database as 0.1.0 left it. Neither `first_release.jsonl` nor the digests below may ever change."""

import json
import re
from hashlib import sha256
from pathlib import Path

import outbox
from tests.support import App, eventually

FIRST_RELEASE = range(1, 5)
DIGESTS = {"postgresql": "6ed77b8011f70b4c", "mysql": "de452d2a38adef06", "sqlite": "b65f4a5bcc5b93b4"}
ROWS = [
    json.loads(line) for line in Path(__file__).with_name("first_release.jsonl").read_bytes().splitlines()
]
SQL = Path(__file__).parents[2] / "sql"


def restore_first_release(app):
    scripts = [
        next((SQL / app.kind / "migrations").glob(f"{n:04}_*")).read_text("utf-8") for n in FIRST_RELEASE
    ]
    assert sha256("".join(scripts).encode()).hexdigest()[:16] == DIGESTS[app.kind], "add a migration instead"
    with app.transaction() as conn:
        for version, script in zip(FIRST_RELEASE, scripts, strict=True):
            for statement in re.sub(r"(?m)^ *--.*\n", "", script).split(";\n\n"):
                conn.cursor().execute(statement)
            conn.cursor().execute(f"INSERT INTO local_task_migration VALUES ({version})")
    for table, row in ROWS:
        values = [bytes(value) if isinstance(value, list) else value for value in row.values()]
        if table == "local_task_message" and app.kind == "mysql":
            times, now = ", create_time, update_time", ", UTC_TIMESTAMP(6)" * 2
        else:
            times = now = ""
        app.sql(
            f"INSERT INTO {table} ({', '.join(row)}{times}) VALUES ({', '.join('?' * len(row))}{now})",
            *values,
        )


def test_the_first_releases_rows_of_every_status_are_migrated_and_delivered(empty_url, command):
    app = App(empty_url)
    restore_first_release(app)
    command("migrate", "--database", empty_url)

    before = {row["task_id"]: row["status"] for table, row in ROWS if table == "local_task_message"}
    assert set(before.values()) == set(outbox.Status)
    with app.transaction() as conn:
        assert {it.task_id: it.status for it in outbox.list_task_messages(conn)} == before
        assert not outbox.receive_once(conn, "consumer", "seen")
        assert outbox.complete_task(conn, "flow:reports", 7)
    command("retry", "dead", "--database", empty_url)

    handlers, tasks = outbox.Handlers(), {}
    handlers.task("work")(lambda task: tasks.update({task.task_id.partition("@")[0]: task}))
    with outbox.Relay(empty_url, handlers=handlers):
        eventually(lambda: app.counts() == {"delivered": 12, "cancelled": 1, "delayed": 1})

    assert [it for it in tasks if it.endswith("retrying")] == ["retrying", "behind-retrying"]
    assert [it for it in tasks if it.endswith("dead")] == ["dead", "behind-dead"]
    assert not tasks.keys() & {"delivered", "cancelled", "far-off", "flow:done", "flow:reports"}
    assert (tasks["pending"].json(), tasks["pending"].headers) == ({"name": "Zoë 中"}, {"tenant": "7"})
    assert tasks["binary"].payload == b"\0\xff"
    assert tasks["flow:last"].results == {"done": "flow:done", "reports": 7}
    assert tasks["daily"].json() == {"id": "s"}
