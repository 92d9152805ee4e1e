import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outbox import Flow, InvalidScheduleError, Kafka, MissingExtraError, Schedule, Step, TaskMessage
from outbox.domain.instants import SECOND, micros
from outbox.domain.schedule_state import ScheduleState
from outbox.domain.timetable import Timetable
from tests.schedules.helpers import DAY, HOUR, JOB, MINUTE

# Each zone's changes of 2026: by an hour, by half an hour, and at midnight.
CHANGES = [
    ("America/New_York", date(2026, 3, 8)),
    ("America/New_York", date(2026, 11, 1)),
    ("Australia/Lord_Howe", date(2026, 4, 5)),
    ("Australia/Lord_Howe", date(2026, 10, 4)),
    ("America/Santiago", date(2026, 4, 5)),
    ("America/Santiago", date(2026, 9, 6)),
    ("America/Havana", date(2026, 3, 8)),
    ("America/Havana", date(2026, 11, 1)),
]


def timetable(**options):
    return Timetable(Schedule("s", JOB, **options).timing, 0)


def midnight(day, zone="UTC"):
    return micros(datetime(day.year, day.month, day.day, tzinfo=ZoneInfo(zone)))


def ticks(table, start, end):
    found, tick = [], start - 1
    while (tick := table.after(tick)) < end:
        found.append(tick)
    return found


def days(first, last, **options):
    table, zone = timetable(**options), options.get("timezone", "UTC")
    return [table.local(tick).day for tick in ticks(table, midnight(first, zone), midnight(last + DAY, zone))]


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_a_daily_job_runs_once_a_day_through_a_clock_change(zone, day):
    first, last = day - 2 * DAY, day + 2 * DAY
    for cron in (
        "0 0 * * *",
        "30 0 * * *",
        "45 1 * * *",
        "15 2 * * *",
        "0 30 1 * * ?",
        "0 15 2 * * ?",
        "30 23 * * *",
    ):
        assert days(first, last, cron=cron, timezone=zone) == [(first + n * DAY).day for n in range(5)], cron


@pytest.mark.parametrize(("zone", "day"), CHANGES)
@pytest.mark.parametrize(("cron", "minutes"), [("0 * * * *", {0}), ("0 15,45 * * * ?", {15, 45})])
def test_an_hourly_job_fires_whenever_the_clock_shows_its_minute(zone, day, cron, minutes):
    table, start, end = timetable(cron=cron, timezone=zone), midnight(day - DAY), midnight(day + 2 * DAY)
    assert table.local(start).utcoffset() != table.local(end).utcoffset()
    shown = [at for at in range(start, end, 900 * SECOND) if table.local(at).minute in minutes]
    assert ticks(table, start, end) == shown


def test_a_time_that_the_clocks_jump_over_fires_as_they_jump():
    table = timetable(cron="30 2 * * *", timezone="America/New_York")
    assert table.local(table.after(midnight(date(2026, 3, 8)))).isoformat() == "2026-03-08T03:00:00-04:00"


@given(
    st.sampled_from(CHANGES),
    st.sampled_from(["0", "30", "*/20", "15,45"]),
    st.sampled_from(["*", "0", "1", "2", "0-3", "*/2", "23"]),
    st.integers(-micros(DAY), micros(DAY)),
    st.integers(0, micros(DAY)),
)
def test_ticks_rise_and_are_the_same_from_wherever_one_looks(change, minute, hour, offset, span):
    zone, day = change
    table, centre = timetable(cron=f"{minute} {hour} * * *", timezone=zone), midnight(day, zone)
    every = ticks(table, centre - micros(3 * DAY), centre + micros(4 * DAY))
    moment = centre + offset
    assert all(earlier < later for earlier, later in pairwise(every))
    assert table.after(moment) == min(tick for tick in every if tick > moment)
    assert table.latest(every[0], moment + span) == max(tick for tick in every if tick <= moment + span)


@given(st.timedeltas(timedelta(milliseconds=1), 400 * DAY), st.integers(-(10**14), 10**15))
def test_an_interval_never_drifts_from_its_start(every, offset):
    start = datetime(2027, 1, 1, 0, 0, 7, 123, tzinfo=UTC)
    moment = micros(start) + offset
    tick = timetable(every=every, start_at=start).after(moment)
    assert (tick - micros(start)) % micros(every) == 0
    assert tick == micros(start) if offset < 0 else 0 < tick - moment <= micros(every)


@given(
    st.sampled_from(
        [("all", "skip"), ("all", "queue"), ("latest", "skip"), ("latest", "queue"), ("skip", "skip")]
    ),
    st.lists(st.tuples(st.integers(1, 600 * SECOND), st.booleans()), max_size=40),
)
def test_no_tick_fires_early_twice_or_over_an_open_run(rules, looks):
    table, now, fired = timetable(every=MINUTE), 0, []
    state = ScheduleState("s", None, "", "", *rules, next_tick=60 * SECOND, check_at=60 * SECOND)
    for wait, busy in looks:
        now += wait
        if due := state.due(table, now, busy=busy):
            assert due.tick <= now and due.skipped == busy
            fired += [] if due.skipped else [due.tick]
            state.advance(table)
        state.plan_check(now, [])
    assert fired == sorted(set(fired))
    if rules[0] == "all":
        assert fired == [60 * SECOND * (n + 1) for n in range(len(fired))]


def test_queued_ticks_are_still_owed_after_an_outage_whose_own_ticks_are_missed():
    minute, table, fired = 60 * SECOND, timetable(every=MINUTE), []
    state = ScheduleState("s", None, "", "", "latest", "queue", next_tick=minute, check_at=3 * minute + 1)
    while due := state.due(table, 100 * minute, busy=False):
        fired.append(due.tick // minute)
        state.advance(table)
        state.plan_check(100 * minute, [])
    assert fired == [1, 2, 3, 100]


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        (
            "0 0 18 ? * MON-FRI",
            [1, 4, 5, 6, 7, 8, 11, 12, 13, 14, 15, 18, 19, 20, 21, 22, 25, 26, 27, 28, 29],
        ),
        ("0 0 18 ? * fri#2", [8]),
        ("0 0 18 ? * FRIL", [29]),
        ("0 0 18 L * ? *", [31]),
        ("0 0 18 1/10 * ?", [1, 11, 21, 31]),
        ("0 18 * * SAT-SUN", [2, 3, 9, 10, 16, 17, 23, 24, 30, 31]),
        ("0 18 * * 1", [4, 11, 18, 25]),
        ("@weekly", [3, 10, 17, 24, 31]),
    ],
)
def test_quartz_and_cron_spellings_fire_on_their_days(cron, expected):
    assert days(date(2027, 1, 1), date(2027, 1, 31), cron=cron) == expected


@pytest.mark.parametrize(
    ("weekdays", "spelling"),
    [("2-6", "MON-FRI"), ("1,7", "SUN,SAT"), ("6#3", "FRI#3"), ("6L", "FRIL"), ("MON/2", "MON-SAT/2")],
)
def test_weekdays_that_quartz_counts_differently_are_refused_with_a_spelling_that_works(weekdays, spelling):
    with pytest.raises(InvalidScheduleError, match=rf"write '0 0 18 \? \* {spelling}'"):
        timetable(cron=f"0 0 18 ? * {weekdays}")
    assert days(date(2027, 1, 1), date(2027, 1, 31), cron=f"0 0 18 ? * {spelling}")


@pytest.mark.parametrize("cron", ["0 0 18 ? * MON-FRI", "0 18 * * *"])
def test_xshg_skips_the_spring_festival_and_its_make_up_saturday(cron):
    found = days(date(2026, 2, 12), date(2026, 3, 2), cron=cron, timezone="Asia/Shanghai", calendar="XSHG")
    assert found == [12, 13, 24, 25, 26, 27, 2]


def test_a_country_s_calendar_skips_holidays_and_keeps_weekends():
    assert days(date(2026, 12, 24), date(2026, 12, 28), every=DAY, calendar="DE") == [24, 27, 28]


@pytest.mark.parametrize(
    ("calendar", "day"), [("XSHG", date(2060, 3, 1)), ("XSHG", date(1999, 3, 1)), ("DE", date(2101, 3, 1))]
)
def test_a_date_beyond_a_calendar_s_data_is_not_guessed(calendar, day):
    with pytest.raises(InvalidScheduleError, match=f"cannot tell whether {day}"):
        timetable(every=DAY, calendar=calendar).check(midnight(day))


def test_a_calendar_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "holidays", None)
    with pytest.raises(MissingExtraError, match="calendars"):
        timetable(every=DAY, calendar="XLON")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"cron": "0 0 31 2 *"}, "day-of-month"),
        ({"cron": "0 0 */30 2 MON#5"}, "names no date"),
        ({"cron": "61 * * * *"}, "minute"),
        ({"cron": "0 0 18 ? * MON 2030"}, "no year"),
        ({"cron": "daily"}, "5 fields"),
        ({"cron": 5}, "cron must be a str"),
        ({"cron": "@daily", "timezone": "Mars/Olympus"}, "unknown time zone 'Mars/Olympus'"),
        ({"cron": "@daily", "timezone": "../x"}, "unknown time zone"),
        ({"cron": "@daily", "timezone": "Asia"}, "unknown time zone"),
        ({"cron": "@daily", "calendar": "XXXX"}, "unknown calendar 'XXXX'"),
        ({"cron": "@daily", "calendar": "US-ZZ"}, "unknown calendar"),
        ({"every": timedelta(0)}, "every must be at least"),
        ({"every": -HOUR}, "every must not be negative"),
        ({"every": 60}, "every must be a timedelta"),
        ({}, "either every or cron"),
        ({"every": HOUR, "cron": "@daily"}, "either every or cron"),
        ({"every": HOUR, "start_at": datetime.fromisoformat("2027-01-01")}, "time zone"),
        ({"every": HOUR, "missed": "some"}, "missed must be one of latest, all, skip"),
        ({"every": HOUR, "overlap": "allow"}, "overlap must be one of skip, queue"),
        ({"every": HOUR, "message": "text"}, "TaskMessage"),
        (
            {"every": HOUR, "message": TaskMessage("t", Kafka("t"), "", deliver_at=datetime.now(UTC))},
            "deliver_at",
        ),
        (
            {"every": HOUR, "message": TaskMessage("t", Kafka("t"), "", headers={"Scheduled-For": "x"})},
            "header",
        ),
        ({"every": HOUR, "message": Flow("f", [Step("s" * 240, JOB)], flow_id="f")}, "joined to step"),
    ],
)
def test_bad_input_is_refused_naming_the_place(options, complaint):
    with pytest.raises(InvalidScheduleError, match=f"schedule 'nightly': .*{complaint}"):
        Schedule("nightly", **{"message": JOB} | options)


def test_importing_outbox_loads_no_cron_or_calendar_library():
    code = "import outbox, sys; print({'cronsim', 'holidays'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
