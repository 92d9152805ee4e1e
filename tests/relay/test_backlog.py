"""What a relay reads follows what it sends, however long the backlog and however stale the statistics."""

import asyncio
import threading
from datetime import timedelta

import pytest

import outbox
from outbox.infrastructure.repositories import due
from outbox.infrastructure.repositories.scans import Scans
from tests.relay.helpers import config, insert, names, only_on
from tests.support import eventually, stays

NUMBERS = {
    "postgresql": "generate_series(1, {0}) numbers (n)",
    # A thousand at a time, which is as deep as MySQL recurses.
    "mysql": "(WITH RECURSIVE up (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n < 999)"
    " SELECT 1000 * a.n + b.n + 1 AS n FROM (SELECT n FROM up WHERE 1000 * n < {0} LIMIT 1000) a, up b"
    " WHERE 1000 * a.n + b.n < {0}) numbers",
    "sqlite": "(WITH up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < {0}) SELECT n FROM up)",
}


def load(app, handler, rows, status=0, key="NULL"):
    task_id = f"'{handler}{status}-' || n" if app.kind == "sqlite" else f"concat('{handler}{status}-', n)"
    due_at = "n" if status == 6 else "NULL"
    statement = f"""
        INSERT INTO local_task_message (task_id, task_name, notify_type, notify_config, destination, status,
            parameter_json, house_number, create_time, update_time, due_at, ordering_key)
        SELECT {task_id}, 'test', 'handler', '{{"handler": {{"name": "{handler}"}}}}', 'handler:{handler}',
            {status}, '', n % 10, CURRENT_TIMESTAMP, CURRENT_TIMESTAMP, {due_at}, {key}
        FROM {NUMBERS[app.kind].format(rows)}"""
    app.sql(statement)


def test_a_stuck_destinations_backlog_stays_in_the_table(app, receiver, start_relay, monkeypatch):
    scan, read = Scans.scan, []

    async def counting(self, lines):
        result = await scan(self, lines)
        read.extend(map(len, result.found.values()))
        return result

    monkeypatch.setattr(Scans, "scan", counting)
    handlers, gate = outbox.Handlers(), receiver.gate()
    handlers.task("stuck")(lambda _: gate.wait())
    load(app, "stuck", 20_000)
    start_relay(handlers=handlers)
    eventually(lambda: read)
    stays(lambda: sum(read) < 500, 0.7)


def test_every_destination_is_found_before_and_behind_a_paused_backlog(app, start_relay):
    handlers, seen = outbox.Handlers(), []
    wanted = [f"h{number:03}" for number in range(130)]
    for name in wanted:
        handlers.task(name)(lambda task: seen.append(task.task_id))
    app.sql("INSERT INTO local_task_pause VALUES ('handler:h06')")
    load(app, "h06", 500)
    app.accept(*(outbox.TaskMessage("test", outbox.Handler(name), 1, task_id=name) for name in wanted))
    start_relay(handlers=handlers)
    eventually(lambda: sorted(seen) == wanted)


def analyze_for_the_last_time(app):
    if app.kind == "postgresql":
        app.sql("ALTER TABLE local_task_message SET (autovacuum_enabled = off)")
        app.sql("ANALYZE local_task_message")
    else:
        app.sql("ALTER TABLE local_task_message STATS_AUTO_RECALC = 0")
        app.sql("ANALYZE TABLE local_task_message")


def rows_read(app):
    if app.kind == "mysql":
        return sum(int(count) for _, count in app.sql("SHOW GLOBAL STATUS LIKE 'Handler_read%'"))
    # A session reports its counts, at the latest, as it ends.
    others = (
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'outbox'"
    )
    eventually(lambda: not app.sql(others))
    [(count,)] = app.sql("""
        SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i WHERE i.relid = t.relid)
        FROM pg_stat_user_tables t WHERE relname = 'local_task_message'""")
    return count


@only_on("postgresql", "mysql")
@pytest.mark.parametrize(("analyzed", "backlog"), [("empty", 1_000_000), ("delivered", 100_000)])
def test_no_statement_reads_the_backlog_when_statistics_are_stale(
    app, receiver, monkeypatch, analyzed, backlog
):
    search, loading = Scans.destinations, threading.Lock()

    async def search_unless_loading(*arguments):
        # A search steps over rows that are not yet committed, which is not what this counts.
        if not loading.acquire(blocking=False):
            return []
        try:
            return await search(*arguments)
        finally:
            loading.release()

    monkeypatch.setattr(Scans, "destinations", search_unless_loading)
    if analyzed == "delivered":
        load(app, "old", 5000, status=2)
    analyze_for_the_last_time(app)
    app.sql("INSERT INTO local_task_pause VALUES ('handler:paused')")
    before = rows_read(app)

    def take_every_path(key):
        refused = {f"{key}-0"}
        receiver.answer = lambda it: 500 if it.task_id in refused and not refused.clear() else 200
        app.send(receiver.http(), *names(key, 5), ordering_key=key)
        app.send(receiver.http(), f"{key}-large", payload="x" * 5000)
        app.send(receiver.http(), f"{key}-5", ordering_key=key, delay=timedelta(milliseconds=50))
        insert(app, f"{key}-foreign", config(receiver))
        eventually(lambda: sum(task_id.startswith(key) for task_id in receiver.taken) == 8)

    with outbox.Relay(app.url, destinations={"*": {"first_wait": "200ms"}}):
        take_every_path("warm")
        with loading:
            load(app, "paused", backlog)
        take_every_path("loaded")
    # MariaDB counts the loading, too.
    assert rows_read(app) - before < backlog * (1.5 if app.kind == "mysql" else 0.5)


@only_on("postgresql", "mysql")
def test_a_crowd_that_falls_due_at_once_is_read_once(app):
    crowd = 20_000
    analyze_for_the_last_time(app)
    app.sql("INSERT INTO local_task_pause VALUES ('handler:paused')")
    load(app, "paused", crowd, status=6)
    before = rows_read(app)
    assert not asyncio.run(outbox.Relay(app.url).drain())
    assert rows_read(app) - before < 10 * crowd
    assert app.counts() == {"pending": crowd}


@only_on("postgresql", "mysql")
def test_a_long_held_line_is_released_in_batches_that_each_read_their_own_rows(app, monkeypatch):
    line, batches, unhold = 80_000, [], due.unhold

    async def counting(session, keys):
        batches.append(await unhold(session, keys))
        return batches[-1]

    monkeypatch.setattr(due, "unhold", counting)
    analyze_for_the_last_time(app)
    app.sql("INSERT INTO local_task_pause VALUES ('handler:paused')")
    load(app, "paused", line, status=7, key="'key'")
    before = rows_read(app)
    assert not asyncio.run(outbox.Relay(app.url).drain())
    assert rows_read(app) - before < line * (5 if app.kind == "mysql" else 12)
    assert (app.counts(), max(batches)) == ({"pending": line}, 5000)
