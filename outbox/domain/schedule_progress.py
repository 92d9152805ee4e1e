"""Saving a schedule, firing its ticks and recording its runs. Each change holds the schedule's row."""

from collections.abc import Sequence
from datetime import date, datetime
from hashlib import sha256
from os import urandom
from typing import Literal, NamedTuple, Protocol

from outbox.domain import flow_progress
from outbox.domain.errors import (
    DuplicateTaskError,
    InvalidMessageError,
    InvalidScheduleError,
    MissingExtraError,
)
from outbox.domain.flow import Flow
from outbox.domain.instants import SECOND, micros
from outbox.domain.ports import Entry, FlowRepository, MessageRepository
from outbox.domain.schedule import TRIGGER_SUFFIX_LENGTH, Schedule, check_year
from outbox.domain.schedule_state import SOONEST_CHECK, Ending, OpenRun, ScheduleState
from outbox.domain.schedule_template import HEADER, read_template, run_id
from outbox.domain.status import Role
from outbox.domain.text import check_name, error_text
from outbox.domain.timetable import Timetable

# What stops one schedule, and no other.
PROBLEMS = (InvalidMessageError, MissingExtraError, OverflowError)


class ScheduleRepository(Protocol):
    async def now(self) -> int: ...

    async def find(
        self, name: str, read: Literal["plain", "latest", "locked"] = "plain"
    ) -> ScheduleState | None: ...

    async def insert(self, state: ScheduleState, template: str) -> bool: ...

    async def update(self, state: ScheduleState, template: str | None = None) -> None: ...

    async def remove(self, state: ScheduleState) -> list[OpenRun]:
        """Returns the runs that were open."""

    async def template(self, name: str) -> str: ...

    async def open_runs(self, name: str) -> list[OpenRun]: ...

    async def ending(self, run: OpenRun, now: int) -> Ending | None: ...

    async def add_run(self, name: str, run: OpenRun, tick: int, ending: Ending | None) -> None:
        """Also forgets the oldest runs that have ended."""

    async def end_run(self, name: str, run: OpenRun, ending: Ending) -> None: ...

    async def let_go(self, runs: Sequence[OpenRun]) -> None:
        """Leave their messages and flows to retention."""


class Tables(NamedTuple):
    schedules: ScheduleRepository
    messages: MessageRepository
    flows: FlowRepository


async def save(schedules: ScheduleRepository, schedule: Schedule) -> bool:
    if not isinstance(schedule, Schedule):
        raise InvalidScheduleError(f"expected a Schedule, not {type(schedule).__name__}")
    name, timing, digest = schedule.name, schedule.timing, sha256(schedule.template.encode()).hexdigest()
    wanted = timing, digest, schedule.missed, schedule.overlap
    now = await schedules.now()
    # Applications save at every start, so the usual case takes no lock.
    if (state := await schedules.find(name)) is None:
        tick = _first_tick(schedule, now, now if timing.start_at is None else timing.start_at - 1)
        state = ScheduleState(name, timing, schedule.sends, *wanted[1:], next_tick=tick, check_at=tick)
        if await schedules.insert(state, schedule.template):
            return True
        state = await schedules.find(name, "latest")
    if state and not state.problem and wanted == (state.timing, state.digest, state.missed, state.overlap):
        return False
    if (state := await schedules.find(name, "locked")) is None:
        raise DuplicateTaskError(f"schedule {name!r} was deleted while it was being saved: try again")
    changed = wanted != (state.timing, state.digest, state.missed, state.overlap)
    if state.timing != timing:
        state.move_to(_first_tick(schedule, now, now))
    state.timing, state.digest, state.missed, state.overlap = wanted
    state.sends, state.problem = schedule.sends, None
    _check_by(state, now)
    await schedules.update(state, schedule.template)
    return changed


async def delete(schedules: ScheduleRepository, name: str) -> bool:
    check_name("a schedule's name", name)
    # Read first: on MySQL, locking a missing row locks a gap against other writers.
    if not (await schedules.find(name) and (state := await schedules.find(name, "locked"))):
        return False
    await schedules.let_go(await schedules.remove(state))
    return True


def resume(state: ScheduleState, now: int) -> None:
    """The ticks of the pause are dropped, unless the schedule asks for all."""
    if state.missed != "all" and state.next_tick <= now:
        state.move_to(state.timetable().after(now))
    state.paused = 0
    _check_by(state, now)


async def tend(tables: Tables, state: ScheduleState, now: int) -> OpenRun | None:
    """Record the runs that have ended, and deal with one due tick. Returns the run that this started."""
    runs = [
        run for run in await tables.schedules.open_runs(state.name) if await _lasts(tables, state, run, now)
    ]
    started = None
    if not state.paused:
        try:
            timetable = state.timetable()
            if due := state.due(timetable, now, busy=any(not run.triggered for run in runs)):
                new_id = run_id(state.name, due.tick)
                if due.skipped:
                    await _skip(tables, state, new_id, due.tick, now, "the previous run was still open")
                elif started := await _start(tables, state, timetable, new_id, due.tick, now):
                    runs.append(started)
                else:
                    await _skip(tables, state, new_id, due.tick, now, "its id was already in use")
                state.advance(timetable)
            timetable.check(state.next_tick)
            state.problem = None
        except PROBLEMS as error:
            state.problem = error_text(str(error))
    state.plan_check(now, runs)
    await tables.schedules.update(state)
    return started


async def trigger(tables: Tables, state: ScheduleState, at: date | None, now: int) -> OpenRun:
    """One more run, now. It neither waits for the schedule's ticks nor holds them back."""
    timetable, tick = state.timetable(), now - now % SECOND
    if at is not None:
        check_year("the date", at.year)
        if isinstance(at, datetime):
            tick = micros(at if at.tzinfo else at.replace(tzinfo=timetable.zone))
        else:
            tick = timetable.on(at)
        if timetable.local(tick).date() > timetable.local(now).date():
            raise InvalidScheduleError(f"{at} is still to come: trigger today or a past date")
    new_id = f"{run_id(state.name, tick)}-{urandom(TRIGGER_SUFFIX_LENGTH // 2).hex()}"
    if (run := await _start(tables, state, timetable, new_id, tick, now, triggered=True)) is None:
        raise DuplicateTaskError(f"the id {new_id!r} is taken: trigger the schedule again")
    _check_by(state, now + SOONEST_CHECK)
    await tables.schedules.update(state)
    return run


def _first_tick(schedule: Schedule, now: int, after: int) -> int:
    # A whole second reads better in ids and headers.
    timetable = Timetable(schedule.timing, now - now % SECOND)
    try:
        timetable.check(tick := timetable.after(after))
    except InvalidScheduleError as error:
        raise InvalidScheduleError(f"schedule {schedule.name!r}: {error}") from None
    return tick


def _check_by(state: ScheduleState, moment: int) -> None:
    state.check_at = moment if state.check_at is None else min(state.check_at, moment)


async def _lasts(tables: Tables, state: ScheduleState, run: OpenRun, now: int) -> bool:
    if (ending := await tables.schedules.ending(run, now)) is None:
        return True
    await tables.schedules.end_run(state.name, run, ending)
    await tables.schedules.let_go([run])
    state.failure_count += ending.outcome == "failed"
    state.last_outcome = ending.outcome
    return False


async def _start(
    tables: Tables,
    state: ScheduleState,
    timetable: Timetable,
    new_id: str,
    tick: int,
    now: int,
    *,
    triggered: bool = False,
) -> OpenRun | None:
    """None if the id is taken, as it is when a deleted schedule of this name has made the same tick."""
    work = read_template(await tables.schedules.template(state.name), new_id)
    header = {HEADER: timetable.local(tick).isoformat()}
    try:
        if isinstance(work, Flow):
            stored = await flow_progress.start(tables.flows, tables.messages, work, header, Role.RUN)
        else:
            headers = {**(work.headers or {}), **header}
            stored = await tables.messages.insert_one(Entry(work, new_id, headers, Role.RUN))
    except DuplicateTaskError:
        stored = False
    if not stored:
        return None
    state.last_number += 1
    state.run_count += 1
    state.last_fired_at, state.last_outcome = now, "running"
    run = OpenRun(state.last_number, new_id, isinstance(work, Flow), triggered, now)
    await tables.schedules.add_run(state.name, run, tick, None)
    return run


async def _skip(tables: Tables, state: ScheduleState, new_id: str, tick: int, now: int, why: str) -> None:
    state.last_number += 1
    run = OpenRun(state.last_number, new_id, is_flow=False, triggered=False, started_at=now)
    await tables.schedules.add_run(state.name, run, tick, Ending("skipped", now, why))
