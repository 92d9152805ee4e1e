"""What the pages read, and what their buttons change. Names travel in the query, which carries any text."""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import msgspec
from starlette.requests import Request

from outbox.application.reports import Overview
from outbox.domain import typed
from outbox.domain.destination import read_destination
from outbox.domain.filter import Filter, status_set
from outbox.domain.status import Status
from outbox.domain.text import check_name
from outbox.infrastructure.repositories.throughput import SPAN, Throughput
from outbox.interfaces import views
from outbox.interfaces.monitoring_reading import LONGEST_REST, Reading
from outbox.interfaces.operator import Operator
from outbox.interfaces.views import View

MOST_ROWS = 100
MOST_DESTINATIONS = 500
MOST_SCHEDULES = 500
MOST_STEPS = 500
# Which steps are shown of a flow that has more. Those under way rank 1.
_URGENCY = {Status.DEAD: 0, Status.WAITING: 2, Status.DELIVERED: 3, Status.CANCELLED: 3}

type Answer = Callable[[Request], Awaitable[object]]


class Pages:
    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._schedules = schedules = operator.schedules
        self._overview = Reading(self._read_overview)
        # It reads each row once, so a longer rest would save nothing.
        self._throughput = Reading(Throughput(operator.database).read, rest_factor=0)
        self._lag = deque[tuple[float, float | None]](maxlen=SPAN)
        self.readings: dict[str, Answer] = {
            "overview": self.overview,
            "charts": self.charts,
            "messages": self.messages,
            "message": self.message,
            "retryable": self.retryable,
            "flows": self.flows,
            "flow": self.flow,
            "schedules": self.schedules,
            "schedule": lambda it: schedules.get(_name(it, "name")),
        }
        repairs = operator.repairs
        changes: dict[str, Answer] = {
            "retry": lambda it: repairs.retry(_filter(it)),
            "cancel": lambda it: repairs.cancel(Filter(ids=(_name(it, "id"),))),
            "cancel-flow": lambda it: repairs.cancel_flow(_name(it, "id")),
            "pause": lambda it: repairs.pause(read_destination(_name(it, "destination"))),
            "resume": lambda it: repairs.resume(_name(it, "destination")),
            "pause-schedule": lambda it: schedules.pause(_name(it, "name")),
            "resume-schedule": lambda it: schedules.resume(_name(it, "name")),
            "trigger-schedule": lambda it: schedules.trigger(_name(it, "name")),
        }
        self.changes = {name: self._shown_at_once(change) for name, change in changes.items()}

    async def overview(self, _: Request) -> View:
        view = views.overview(await self._overview.get())
        found = view["destinations"]
        return view | {"destinations": found[:MOST_DESTINATIONS], "destination_count": len(found)}

    async def charts(self, _: Request) -> View:
        throughput = await self._throughput.get()
        await self._overview.get()
        return {"span": SPAN, "throughput": throughput, "lag": list(self._lag)}

    async def messages(self, request: Request) -> View:
        found = await self._operator.reports.search(_filter(request), MOST_ROWS + 1)
        return _first_rows([views.message(message) for message in reversed(found)])

    async def message(self, request: Request) -> View:
        return views.explained(await self._operator.reports.explain(_name(request, "id")))

    async def retryable(self, request: Request) -> View:
        return {"count": await self._operator.repairs.retry(_filter(request), dry_run=True)}

    async def flows(self, request: Request) -> View:
        name = _name(request, "name") if request.query_params.get("name") else None
        unfinished = bool(request.query_params.get("unfinished"))
        found = await self._operator.flows.latest(MOST_ROWS + 1, name=name, unfinished=unfinished)
        return _first_rows(list(map(views.flow_summary, found)))

    async def flow(self, request: Request) -> View:
        flow = await self._operator.flow(_name(request, "id"))
        if len(flow.steps) > MOST_STEPS:
            steps = sorted(flow.steps.values(), key=lambda step: _URGENCY.get(step.status, 1))[:MOST_STEPS]
            flow = replace(flow, steps={step.name: step for step in steps})
        view = views.flow(flow)
        # As text, since a browser would round a large number.
        for step in view["steps"]:
            step["result"] = None if step["result"] is None else msgspec.json.encode(step["result"]).decode()
        return view

    async def schedules(self, _: Request) -> View:
        return _first_rows(await self._schedules.list(MOST_SCHEDULES + 1), MOST_SCHEDULES)

    async def _read_overview(self) -> Overview:
        overview = await self._operator.reports.overview()
        now = overview.at.timestamp()
        if self._lag and now - self._lag[-1][0] > 1.5 * LONGEST_REST:
            self._lag.append((now, None))  # Nobody was looking.
        self._lag.append((now, overview.oldest_pending_seconds))
        return overview

    def _shown_at_once(self, change: Answer) -> Answer:
        async def answer(request: Request) -> View:
            changed = await change(request)
            self._overview.expire()
            return {"changed": changed}

        return answer


def _name(request: Request, parameter: str) -> str:
    check_name(f"`{parameter}`", value := request.query_params.get(parameter, ""), 1024)
    return value


def _filter(request: Request) -> Filter:
    given = {name: value for name, value in request.query_params.items() if value}
    return Filter(
        ids=(given["id"],) if "id" in given else (),
        statuses=status_set(given.get("status")),
        destination=read_destination(given["destination"]) if "destination" in given else None,
        task_name=given.get("task_name"),
        ordering_key=given.get("key"),
        houses=typed.house_list(given["house"]) if "house" in given else frozenset(),
        since=typed.moment(given["since"], datetime.now(UTC)) if "since" in given else None,
    )


def _first_rows(rows: Sequence[object], most: int = MOST_ROWS) -> View:
    return {"rows": rows[:most], "more": len(rows) > most}
