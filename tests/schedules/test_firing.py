import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from threading import Barrier

import asyncpg
import pytest

import outbox
from outbox import Flow, Schedule, Step
from outbox.domain.instants import micros
from tests.schedules.helpers import DAY, FAILING, HOUR, JOB, MINUTE, STUCK, ago
from tests.support import eventually


def test_names_compare_exactly_and_may_be_long(jobs):
    names = ["aB", "ab", "ab ", "áb", "x" * 255, "x" * 254 + "y"]
    assert all(jobs.save(name, every=HOUR, start_at=ago(MINUTE)) for name in names)
    jobs.drain()
    assert len({task.task_id for task in jobs.tasks}) == len(jobs.tasks) == len(names)
    assert jobs.delete("ab") and not jobs.delete("ab")
    assert {it.name for it in jobs.operate("list", 10)} == set(names) - {"ab"}


def test_a_run_is_a_copy_of_the_message_with_the_tick_in_its_id_and_header(jobs, app):
    message = outbox.TaskMessage(
        "job", JOB.notify, b"\0\xff", ordering_key="k", headers={"a": "b"}, max_attempts=2
    )
    start = datetime(2026, 1, 5, 10, tzinfo=UTC)
    jobs.save("s", message, every=9000 * DAY, start_at=start, timezone="Asia/Shanghai")
    jobs.drain()
    stored = app.get("s@20260105T100000Z")
    assert (stored.payload, stored.ordering_key, stored.max_attempts) == (b"\0\xff", "k", 2)
    assert jobs.tasks[0].headers == {"a": "b", "scheduled-for": "2026-01-05T18:00:00+08:00"}


def test_saving_joins_the_transaction(jobs, app):
    with closing(app.connect()) as conn:
        assert outbox.save_schedule(conn, Schedule("s", JOB, every=HOUR))
        conn.rollback()
    with pytest.raises(outbox.NotFoundError):
        jobs.get("s")


def test_of_several_applications_saving_at_once_one_creates_it(jobs):
    together = Barrier(4)

    def save(_):
        together.wait()
        return jobs.save("s", every=HOUR)

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(save, range(4))) == [False, False, False, True]


def test_saving_keeps_the_pause_and_moves_the_next_tick_only_with_the_timing(jobs):
    jobs.save("s", every=HOUR)
    jobs.rewind(10 * MINUTE)
    before = jobs.operate("pause", "s")
    assert not jobs.save("s", outbox.TaskMessage("job", JOB.notify, {"n": 1}), every=HOUR)
    assert jobs.save("s", FAILING, every=HOUR)
    assert (jobs.get("s").status, jobs.get("s").next_tick) == ("paused", before.next_tick)
    assert jobs.save("s", every=DAY)
    assert jobs.get("s").status == "paused" and jobs.get("s").next_tick > before.next_tick + 20 * HOUR


def test_three_relays_make_one_run_after_a_day_s_outage(jobs, start_relay):
    jobs.save("s", every=MINUTE)
    upcoming = jobs.get("s").next_tick
    jobs.rewind(DAY)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: start_relay(handlers=jobs.handlers), range(3)))
    eventually(lambda: jobs.outcomes("s") == ["succeeded"])
    assert jobs.ticks == [upcoming - MINUTE] and jobs.get("s").next_tick == upcoming


def test_all_makes_up_every_tick_in_order_and_skip_makes_up_none(jobs):
    start = ago(10 * HOUR + 30 * MINUTE)
    for missed in "all", "skip":
        jobs.save(missed, every=HOUR, start_at=start, missed=missed)
    assert jobs.drain()
    assert jobs.ticks == [start + n * HOUR for n in range(11)]
    assert (jobs.get("skip").run_count, jobs.get("skip").next_tick) == (0, start + 11 * HOUR)


def test_the_record_keeps_its_counts_and_only_the_latest_runs(jobs, monkeypatch):
    monkeypatch.setattr("outbox.infrastructure.repositories.schedule_rows.KEPT_RUNS", 3)
    jobs.save("s", every=HOUR, start_at=ago(5 * HOUR + MINUTE), missed="all")
    jobs.drain()
    record = jobs.get("s")
    assert record.run_count == 6 and [run.scheduled_for for run in record.runs] == jobs.ticks[:-4:-1]


def test_ticks_behind_an_open_run_are_skipped_or_wait_their_turn(jobs, app, start_relay):
    start, every = ago(timedelta(0)), timedelta(milliseconds=200)
    for name, options in {"skip": {}, "queue": {"overlap": "queue"}, "all": {"missed": "all"}}.items():
        jobs.save(name, STUCK, every=every, start_at=start, **options)
    start_relay(handlers=jobs.handlers)
    eventually(lambda: jobs.outcomes("skip").count("skipped") >= 4)
    assert app.counts() == {"pending": 3}
    for name, options in {"queue": {"overlap": "queue"}, "all": {"missed": "all"}}.items():
        assert jobs.outcomes(name) == ["running"]
        jobs.save(name, every=every, start_at=start, **options)
    app.sql("UPDATE local_task_message SET status = 5")
    for name in "queue", "all":
        eventually(lambda name=name: jobs.get(name).run_count >= 5)
        runs = jobs.get(name).runs[::-1]
        assert runs[0].outcome == "cancelled"
        assert [run.scheduled_for - runs[0].scheduled_for for run in runs] == [
            n * every for n in range(len(runs))
        ]


def test_a_dead_run_is_recorded_and_blocks_no_later_one(jobs, app):
    flow = Flow("f", [Step("a", FAILING), Step("b", JOB, after="a")])
    for name, work in ("message", FAILING), ("flow", flow):
        jobs.save(name, work, every=HOUR, start_at=ago(HOUR + MINUTE), missed="all")
    with outbox.Relay(app.url, handlers=jobs.handlers):
        eventually(lambda: jobs.outcomes("message") == jobs.outcomes("flow") == ["failed"] * 2)
    assert "no prices today" in jobs.get("message").runs[0].error
    assert "step 'a'" in jobs.get("flow").runs[0].error
    assert jobs.get("flow").failure_count == 2 and app.counts() == {"dead": 4, "waiting": 2}


def test_the_record_outlives_messages_and_flows_that_are_deleted_on_delivery(jobs, app, start_relay):
    flow = Flow("f", [Step("a", JOB), Step("b", JOB, after="a")])
    jobs.save("message", every=HOUR, start_at=ago(MINUTE))
    jobs.save("flow", None, flow=flow, every=HOUR, start_at=ago(MINUTE))
    start_relay(handlers=jobs.handlers, retention="0")
    eventually(lambda: len(jobs.tasks) == 3 and not app.counts())
    steps = [task for task in jobs.tasks if "flow-id" in task.headers]
    assert [task.headers["flow-step"] for task in steps] == ["a", "b"] and len(jobs.ticks) == 3
    assert steps[0].headers["flow-id"] == jobs.get("flow").runs[0].run_id
    for record in map(jobs.get, ["message", "flow"]):
        [run] = record.runs
        assert (record.run_count, record.failure_count, run.outcome) == (1, 0, "succeeded")
        assert timedelta(0) <= run.duration < MINUTE and record.last_fired_at == run.started_at


def test_deleting_a_schedule_leaves_its_open_run_to_be_delivered_and_purged(jobs, app):
    jobs.save("s", every=HOUR)
    jobs.operate("trigger", "s")
    jobs.delete("s")
    assert jobs.drain(retention="0")
    assert len(jobs.tasks) == 1 and not app.counts() and not app.sql("SELECT * FROM local_task_run")


def test_a_schedule_made_again_does_not_repeat_a_tick(jobs):
    start = ago(MINUTE)
    for _ in range(2):
        jobs.delete("s")
        jobs.save("s", every=HOUR, start_at=start)
        jobs.drain()
    assert len(jobs.tasks) == 1 and jobs.outcomes("s") == ["skipped"]


def test_a_schedule_that_cannot_fire_is_flagged_and_the_others_go_on(jobs, app, caplog):
    good = {"cron": "0 0 1 1 *", "start_at": ago(400 * DAY)}
    for name in "cron", "template", "calendar", "good":
        jobs.save(name, **good)
    app.sql("UPDATE local_task_schedule SET cron = '0 0 31 2 *' WHERE name = 'cron'")
    app.sql("UPDATE local_task_schedule SET template = '[\"MARKER\"]' WHERE name = 'template'")
    app.sql(
        "UPDATE local_task_schedule SET calendar = 'XSHG', next_tick = ? WHERE name = 'calendar'",
        micros(datetime(2060, 1, 1, tzinfo=UTC)),
    )
    jobs.drain()
    flagged = {it.name: it.problem for it in jobs.operate("list", 10) if it.status == "flagged"}
    assert flagged.keys() == {"cron", "template", "calendar"} and len(jobs.tasks) == 1
    assert "day-of-month" in flagged["cron"] and "2060-01-01" in flagged["calendar"]
    assert "schedule 'cron' cannot fire" in caplog.text and "MARKER" not in caplog.text + str(flagged)
    for name in "cron", "template":
        jobs.save(name, **good)
        assert jobs.get(name).status == "active"


def test_a_first_tick_beyond_the_calendar_s_data_is_refused(jobs):
    with pytest.raises(outbox.InvalidScheduleError, match="cannot tell whether 2060"):
        jobs.save("s", cron="@daily", calendar="XSHG", start_at=datetime(2060, 3, 1, tzinfo=UTC))


def test_the_ticks_of_a_pause_are_made_up_only_for_all(jobs):
    for missed in "latest", "all":
        jobs.save(missed, every=HOUR, missed=missed)
        jobs.operate("pause", missed)
    jobs.rewind(3 * HOUR)
    jobs.drain()
    assert not jobs.tasks
    for missed in "latest", "all":
        jobs.operate("resume", missed)
    jobs.drain()
    assert (jobs.get("latest").run_count, jobs.get("all").run_count) == (0, 3)


def test_a_triggered_run_has_its_own_id_and_holds_back_no_tick(jobs):
    jobs.save("s", STUCK, cron="0 18 1 1 *", timezone="Asia/Shanghai", start_at=ago(400 * DAY))
    runs = [jobs.operate("trigger", "s", date(2026, 1, 1)) for _ in range(2)]
    assert runs[0].run_id != runs[1].run_id
    assert {run.scheduled_for for run in runs} == {datetime(2026, 1, 1, 10, tzinfo=UTC)}
    jobs.drain()
    assert jobs.outcomes("s") == ["running"] * 3


# On SQLite, an open write has the whole database.
@pytest.mark.parametrize("empty_url", ["postgres_url", "mysql_url"], indirect=True)
def test_a_schedule_in_an_open_transaction_delays_no_other(jobs, app, start_relay):
    for name in "free", "held", "idle":
        jobs.save(name, every=HOUR, start_at=ago(MINUTE))
    for _ in range(2):
        jobs.operate("trigger", "held")
    with app.transaction() as conn:
        outbox.delete_schedule(conn, "held")
        start_relay(handlers=jobs.handlers)
        eventually(lambda: [it.run_count for it in jobs.operate("list", 3)] == [1, 2, 1], 15)


def test_deleting_sees_runs_that_started_after_the_transaction_did(jobs, app):
    jobs.save("s", every=HOUR)
    with app.transaction() as conn:
        outbox.list_task_messages(conn)
        jobs.operate("trigger", "s")
        outbox.delete_schedule(conn, "s")
    assert app.sql("SELECT role FROM local_task_message") == [(0,)]
    assert not app.sql("SELECT * FROM local_task_run")


def test_an_async_connection_saves_and_deletes(postgres_url):
    async def use():
        conn, schedule = await asyncpg.connect(postgres_url), Schedule("s", JOB, every=HOUR)
        try:
            with pytest.raises(outbox.NoTransactionError):
                await outbox.aio.save_schedule(conn, schedule)
            async with conn.transaction():
                changed = Schedule("s", JOB, cron="@daily")
                saved = [await outbox.aio.save_schedule(conn, it) for it in (schedule, schedule, changed)]
                return saved, await outbox.aio.delete_schedule(conn, "s")
        finally:
            await conn.close()

    outbox.migrate(postgres_url)
    assert asyncio.run(use()) == ([True, False, True], True)
