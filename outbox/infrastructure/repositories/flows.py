"""Flows, their steps and the edges between them."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import asdict
from datetime import timedelta
from typing import Any

import orjson

from outbox.domain.flow import Flow, FlowSummary, StoredFlow, StoredStep
from outbox.domain.instants import instant, micros
from outbox.domain.ports import StepLink
from outbox.domain.status import Role, Status
from outbox.infrastructure.databases.session import Row, Session
from outbox.infrastructure.repositories.locks import lock_messages, named
from outbox.infrastructure.repositories.rows import by_size, chunks, grouped


class Flows:
    __slots__ = ("_positions", "_session")

    def __init__(self, session: Session) -> None:
        self._session = session
        # Of the steps that this transaction has locked.
        self._positions: dict[str, int] = {}

    async def insert_flow(self, flow: Flow, role: Role) -> str | None:
        row = {
            "name": flow.name,
            "fingerprint": flow.fingerprint(),
            "role": int(role),
            "steps": len(flow.steps),
        }
        if await self._session.change("insert_flow", flow_id=flow.flow_id, **row) > 0:
            return None
        for latest in False, True:
            if rival := await self._session.value("flow_fingerprint", flow_id=flow.flow_id, latest=latest):
                return str(rival)
        # Purged this instant.
        return await self.insert_flow(flow, role)

    async def remove_flow(self, flow_id: str) -> None:
        await self._session.run("remove_flow", flow_id=flow_id)

    async def insert_steps(self, flow: Flow) -> None:
        steps = (
            {
                "task_id": flow.task_id(step.name),
                "flow_id": flow.flow_id,
                "name": step.name,
                "place": place,
                "waits_for": len(step.after),
                "reports": int(bool(step.reports)),
                "timeout": micros(step.timeout) if step.timeout else None,
                "deliver_at": step.message.deliver_at and micros(step.message.deliver_at),
                "delay": micros(step.message.delay or timedelta()),
            }
            for place, step in enumerate(flow.steps)
        )
        edges = (
            {"parent_id": flow.task_id(earlier), "child_id": flow.task_id(step.name)}
            for step in flow.steps
            for earlier in step.after
        )
        for chunk in chunks(steps):
            await self._session.run("insert_steps", rows=chunk)
        for pairs in chunks(edges):
            await self._session.run("insert_edges", rows=pairs)

    async def step_ids(self, flow_id: str) -> list[str]:
        return await self._session.column("step_ids", ids=[flow_id])

    async def find_steps(self, ids: Collection[str]) -> list[StepLink]:
        return [StepLink(row[0], row[1], bool(row[2])) for row in await self._for_ids("find_steps", ids)]

    async def lock_flows(self, flow_ids: Collection[str], *, wait: bool) -> set[str]:
        return {
            row[0] for row in await self._for_ids("lock_flows", sorted(flow_ids), wait=wait, skip=not wait)
        }

    async def lock_steps(self, ids: Collection[str]) -> dict[str, Status]:
        locked = await lock_messages(self._session, ids)
        self._positions |= {task_id: it.position for task_id, it in locked.items()}
        return {task_id: it.status for task_id, it in locked.items()}

    async def children(self, ids: Collection[str]) -> dict[str, int]:
        counts = Counter[str]()
        for child, count in await self._for_ids("children", ids):
            counts[child] += count
        return counts

    async def await_reports(self, ids: Collection[str]) -> None:
        await self._change_locked("await_report", ids)

    async def complete(self, results: Mapping[str, str | None]) -> None:
        await self._change_locked("complete", results)
        given = ({"task_id": task_id, "result": result} for task_id, result in results.items() if result)
        for chunk in by_size(given, lambda row: 2 * len(row["result"])):
            await self._session.run("save_results", rows=chunk, ids=[row["task_id"] for row in chunk])

    async def fail(self, task_id: str, reason: str) -> None:
        await self._change_locked("fail", [task_id], reason=reason)

    async def cancel(self, ids: Collection[str]) -> None:
        await self._change_locked("cancel", ids)

    async def count_down_steps(self, finished: Mapping[str, int]) -> None:
        for count, ids in _by_count(finished):
            await self._for_ids("count_down_steps", ids, finished=count)
        for chunk in chunks(finished):
            await self._session.run("unblock", **await named(self._session, chunk))

    async def count_down_flows(self, finished: Mapping[str, int], *, cancelled: bool) -> None:
        for count, ids in _by_count(finished):
            await self._for_ids("count_down_flows", ids, finished=count, cancelled=count if cancelled else 0)

    async def get(self, flow_id: str) -> StoredFlow | None:
        if not (found := await self._session.rows("get_flow", flow_id=flow_id)):
            return None
        rows = await self._session.rows("flow_steps", flow_id=flow_id)
        names = {row[0]: row[1] for row in rows}
        edges = await self._session.rows("flow_edges", flow_id=flow_id)
        after = grouped((child, names[parent]) for parent, child in edges if parent in names)
        steps = {
            name: StoredStep(
                name=name,
                task_id=task_id,
                status=Status(status),
                after=tuple(sorted(after.get(task_id, ()))),
                destination=destination,
                attempts=attempts,
                last_error=last_error,
                reports=bool(reports),
                result=result and orjson.loads(result),
            )
            for task_id, name, status, destination, attempts, last_error, reports, result in rows
        }
        return StoredFlow(**asdict(_summary(found[0])), steps=steps)

    async def latest(
        self, limit: int, *, name: str | None = None, unfinished: bool = False
    ) -> list[FlowSummary]:
        """Newest first."""
        found = await self._session.rows("list_flows", name=name, unfinished=unfinished, most=limit)
        return list(map(_summary, found))

    async def earlier_results(self, task_id: str) -> dict[str, Any]:
        found = await self._session.rows("earlier_results", task_id=task_id)
        return {name: result and orjson.loads(result) for name, result in found}

    async def _change_locked(self, name: str, ids: Collection[str], **parameters: Any) -> None:
        for chunk in chunks(ids):
            await self._session.run(
                name, ids=chunk, positions=[self._positions[it] for it in chunk], **parameters
            )

    async def _for_ids(self, name: str, ids: Collection[str], **parameters: Any) -> list[Row]:
        return [
            row for chunk in chunks(ids) for row in await self._session.rows(name, ids=chunk, **parameters)
        ]


def _by_count(counts: Mapping[str, int]) -> Collection[tuple[int, list[str]]]:
    return grouped((count, key) for key, count in counts.items()).items()


def _summary(row: Row) -> FlowSummary:
    flow_id, name, steps, unfinished, cancelled, created, finished, dead = row
    return FlowSummary(
        flow_id=flow_id,
        name=name,
        step_count=steps,
        unfinished=unfinished,
        cancelled=cancelled,
        dead=dead,
        created_at=instant(created),
        finished_at=None if finished is None else instant(finished),
    )
