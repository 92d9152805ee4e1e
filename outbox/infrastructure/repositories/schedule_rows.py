"""The rows of schedules and their runs, inside one transaction."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import Any, Literal

from outbox.domain.schedule_state import Ending, OpenRun, ScheduleState
from outbox.domain.status import Status
from outbox.domain.text import error_text
from outbox.domain.timetable import Timing
from outbox.infrastructure.databases.session import Row, Session
from outbox.infrastructure.repositories.locks import lock_messages

KEPT_RUNS = 100
_GONE = "it was deleted before its outcome was recorded"


class ScheduleRows:
    __slots__ = ("_session",)

    def __init__(self, session: Session) -> None:
        self._session = session

    async def now(self) -> int:
        return int(await self._session.value("now_micros"))

    async def find(
        self, name: str, read: Literal["plain", "latest", "locked"] = "plain"
    ) -> ScheduleState | None:
        found = await self._session.rows("get_schedule", name=name, **{read: True})
        return _state(found[0]) if found else None

    async def first(self, most: int) -> list[ScheduleState]:
        return list(map(_state, await self._session.rows("list_schedules", most=most)))

    async def take(self, now: int, most: int, names: Collection[str]) -> list[ScheduleState]:
        statement = "take_named_schedules" if names else "take_due_schedules"
        return list(map(_state, await self._session.rows(statement, now=now, most=most, names=list(names))))

    async def insert(self, state: ScheduleState, template: str) -> bool:
        return await self._session.change("insert_schedule", template=template, **_columns(state)) > 0

    async def update(self, state: ScheduleState, template: str | None = None) -> None:
        await self._session.run("update_schedule", template=template, **_columns(state))

    async def remove(self, state: ScheduleState) -> list[OpenRun]:
        # One by one: on MySQL, even a list locks the gaps that other schedules' runs go into.
        # The caller's snapshot may lack the newest.
        newest = range(max(state.last_number - KEPT_RUNS, 0) + 1, state.last_number + 1)
        numbers = sorted({*newest, *await self._session.column("run_numbers", name=state.name)})
        await self._session.run("remove_schedule", name=state.name)
        return [
            OpenRun(*row)
            for number in numbers
            for row in await self._session.rows("remove_run", name=state.name, number=number)
        ]

    async def template(self, name: str) -> str:
        return str(await self._session.value("schedule_template", name=name))

    async def open_runs(self, name: str) -> list[OpenRun]:
        return [OpenRun(*row) for row in await self._session.rows("open_runs", name=name)]

    async def ending(self, run: OpenRun, now: int) -> Ending | None:
        statement = "flow_run_state" if run.is_flow else "message_run_state"
        if not (found := await self._session.rows(statement, run_id=run.run_id)):
            return Ending("failed", now, _GONE)
        status, at, error = found[0]
        if status == Status.DELIVERED:
            return Ending("succeeded", at)
        if status == Status.CANCELLED:
            return Ending("cancelled", at)
        if status == Status.DEAD:
            return Ending("failed", at, error and error_text(error))
        if run.is_flow and (dead := await self._session.rows("first_dead_step", run_id=run.run_id)):
            step, at, error = dead[0]
            return Ending("failed", at, error_text(f"step {step!r}: {error}"))
        return None

    async def add_run(self, name: str, run: OpenRun, tick: int, ending: Ending | None) -> None:
        outcome, ended_at, error = ending or ("running", None, None)
        await self._session.run(
            "insert_run",
            **run._asdict() | {"is_flow": int(run.is_flow), "triggered": int(run.triggered)},
            name=name,
            tick=tick,
            outcome=outcome,
            ended_at=ended_at,
            error=error,
            forget=max(run.number - KEPT_RUNS, 0),
        )

    async def end_run(self, name: str, run: OpenRun, ending: Ending) -> None:
        await self._session.run("end_run", name=name, number=run.number, **ending._asdict())

    async def let_go(self, runs: Sequence[OpenRun]) -> None:
        for run in runs:
            if run.is_flow:
                await self._session.run("let_flow_go", run_id=run.run_id)
            elif locked := (await lock_messages(self._session, [run.run_id])).get(run.run_id):
                await self._session.run("let_message_go", ids=[run.run_id], positions=[locked.position])


def _state(row: Row) -> ScheduleState:
    return ScheduleState(row[0], Timing(*row[1:6]), *row[6:])


def _columns(state: ScheduleState) -> dict[str, Any]:
    return {field.name: getattr(state, field.name) for field in fields(state)} | state.timing._asdict()
