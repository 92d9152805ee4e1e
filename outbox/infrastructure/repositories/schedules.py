"""Schedules on our own connections: for the operator, and for the relay's scheduler."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, replace
from datetime import date, datetime, timedelta

from outbox.application.scheduler import Tended
from outbox.domain import schedule_progress
from outbox.domain.errors import NotFoundError
from outbox.domain.instants import SECOND, instant
from outbox.domain.schedule import Run, Schedule, ScheduleSummary, StoredSchedule
from outbox.domain.schedule_progress import PROBLEMS, Tables
from outbox.domain.schedule_state import ScheduleState
from outbox.domain.text import check_name
from outbox.infrastructure.databases.database import Database
from outbox.infrastructure.databases.session import Row, Session
from outbox.infrastructure.repositories.flows import Flows
from outbox.infrastructure.repositories.messages import Messages
from outbox.infrastructure.repositories.schedule_rows import ScheduleRows

TICKS_SHOWN = 5


class Schedules:
    """What an operator does. An unknown name raises NotFoundError. Nothing here returns a template."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def list(self, limit: int) -> Sequence[ScheduleSummary]:
        """By name."""
        return [_summary(state) for state in await ScheduleRows(self._database).first(limit)]

    async def get(self, name: str) -> StoredSchedule:
        state = await self._find(name)
        runs = tuple(map(_run, await self._database.rows("recent_runs", name=name)))
        ticks = _next_ticks(state, await ScheduleRows(self._database).now())
        return StoredSchedule(**asdict(_summary(state)), runs=runs, next_ticks=ticks)

    async def save(self, schedule: Schedule) -> bool:
        async with self._database.transaction() as session:
            return await schedule_progress.save(ScheduleRows(session), schedule)

    async def pause(self, name: str) -> ScheduleSummary:
        async with self._locked(name) as (tables, state):
            state.paused = 1
            await tables.schedules.update(state)
        return _summary(state)

    async def resume(self, name: str) -> ScheduleSummary:
        async with self._locked(name) as (tables, state):
            if state.paused:
                schedule_progress.resume(state, await tables.schedules.now())
                await tables.schedules.update(state)
        return _summary(state)

    async def trigger(self, name: str, at: date | None = None) -> Run:
        """`at` is a date, for that day's first tick, or a datetime: if naive, in the schedule's zone."""
        async with self._locked(name) as (tables, state):
            run = await schedule_progress.trigger(tables, state, at, await tables.schedules.now())
        return _run((await self._database.rows("recent_runs", name=name, number=run.number))[0])

    async def delete(self, name: str) -> None:
        async with self._locked(name) as (tables, _):
            await schedule_progress.delete(tables.schedules, name)

    async def _find(self, name: str) -> ScheduleState:
        check_name("a schedule's name", name)
        return _found(name, await ScheduleRows(self._database).find(name))

    @asynccontextmanager
    async def _locked(self, name: str) -> AsyncIterator[tuple[Tables, ScheduleState]]:
        # An error inside a transaction costs the pool its connections, so a wrong name is caught before.
        await self._find(name)
        async with self._database.transaction() as session:
            tables = _tables(session)
            yield tables, _found(name, await tables.schedules.find(name, "locked"))


class DueSchedules:
    """The scheduler's store."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def seconds_to_wait(self) -> float | None:
        wait = await self._database.value("first_schedule_check")
        return None if wait is None else int(wait) / SECOND

    async def ended(self, names: Collection[str]) -> list[str]:
        return await self._database.column("schedules_with_ended_runs", names=list(names))

    async def tend(self, most: int, names: Collection[str] = ()) -> Tended:
        started, flagged = [], {}
        async with self._database.transaction() as session:
            rows = ScheduleRows(session)
            now = await rows.now()
            states = await rows.take(now, most, names)
            for state in states:
                known = state.problem
                if await schedule_progress.tend(_tables(session), state, now):
                    started.append(state.name)
                if state.problem and state.problem != known:
                    flagged[state.name] = state.problem
        return Tended(len(states), started, flagged)


def _tables(session: Session) -> Tables:
    return Tables(ScheduleRows(session), Messages(session), Flows(session))


def _found(name: str, state: ScheduleState | None) -> ScheduleState:
    if state is None:
        raise NotFoundError(f"there is no schedule {name!r}: `outbox schedule list` shows the names")
    return state


def _next_ticks(state: ScheduleState, now: int) -> tuple[datetime, ...]:
    """Fewer, or none, where the expression or the calendar gives out. Of a paused one, as if resumed."""
    ticks, state = [], replace(state)
    with suppress(*PROBLEMS):
        timetable = state.timetable()
        if state.paused:
            schedule_progress.resume(state, now)
        state.due(timetable, now, busy=False)
        for _ in range(TICKS_SHOWN):
            timetable.check(state.next_tick)
            ticks.append(timetable.local(state.next_tick))
            state.advance(timetable)
    return tuple(ticks)


def _summary(state: ScheduleState) -> ScheduleSummary:
    every, cron, timezone, start_at, calendar = state.timing
    return ScheduleSummary(
        name=state.name,
        sends=state.sends,
        every=None if every is None else timedelta(microseconds=every),
        cron=cron,
        timezone=timezone,
        start_at=None if start_at is None else instant(start_at),
        calendar=calendar,
        missed=state.missed,
        overlap=state.overlap,
        status="paused" if state.paused else "flagged" if state.problem else "active",
        problem=state.problem,
        next_tick=instant(state.next_tick),
        last_fired_at=None if state.last_fired_at is None else instant(state.last_fired_at),
        last_outcome=state.last_outcome,
        run_count=state.run_count,
        failure_count=state.failure_count,
    )


def _run(row: Row) -> Run:
    run_id, is_flow, triggered, tick, started_at, outcome, ended_at, error = row
    return Run(
        run_id=run_id,
        is_flow=bool(is_flow),
        triggered=bool(triggered),
        scheduled_for=instant(tick),
        started_at=instant(started_at),
        outcome=outcome,
        duration=None if ended_at is None else timedelta(microseconds=max(ended_at - started_at, 0)),
        error=error,
    )
