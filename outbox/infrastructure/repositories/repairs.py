"""Changing messages for an operator."""

from collections.abc import Callable, Iterator, Sequence

from outbox.application.repairs import Target
from outbox.domain import flow_progress
from outbox.domain.errors import InvalidMessageError
from outbox.domain.filter import Filter
from outbox.domain.notify import Notify, read_notify, store_notify
from outbox.domain.status import Role, Status
from outbox.infrastructure.databases.database import Database
from outbox.infrastructure.databases.session import Row
from outbox.infrastructure.repositories.flows import Flows
from outbox.infrastructure.repositories.holding import unhold
from outbox.infrastructure.repositories.locks import lock_messages
from outbox.infrastructure.repositories.rows import chunks, grouped, matching


class RepairRows:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def targets(
        self, where: Filter, after: int | None, most: int, *, newest_first: bool
    ) -> list[Target]:
        rows = await self._database.rows(
            "targets",
            **matching(where, Status.PENDING),
            statuses=[{"status": [status]} for status in where.statuses],
            above=0 if after is None or newest_first else after,
            below=after if after is not None and newest_first else 2**62,
            newest_first=newest_first,
            most=most,
        )
        return list(map(_target, rows))

    async def followers(self, heads: Sequence[Target]) -> list[Target]:
        return [
            _target(row)
            for destination, keys in grouped(set(_keys(heads))).items()
            for chunk in chunks(keys)
            for row in await self._database.rows("followers", destination=destination, keys=chunk)
        ]

    async def retry(self, targets: Sequence[Target]) -> int:
        return await self._database.change("retry", ids=[target.task_id for target in targets])

    async def cancel(self, targets: Sequence[Target]) -> int:
        steps = [target.task_id for target in targets if target.role is Role.STEP]
        others = [target.task_id for target in targets if target.role is not Role.STEP]
        async with self._database.transaction() as session:
            cancelled = await flow_progress.cancel_steps(Flows(session), steps)
            if positions := [it.position for it in (await lock_messages(session, others)).values()]:
                cancelled += await session.change("cancel", ids=others, positions=positions)
            await unhold(session, set(_keys([it for it in targets if it.status is not Status.HELD])))
        return cancelled

    async def retarget(self, change: Callable[[Notify | None], Notify], targets: Sequence[Target]) -> int:
        async with self._database.transaction() as session:
            rows = await session.rows("notify_columns", ids=[target.task_id for target in targets])
            for notify, ids in grouped((change(_notify(row)), row[0]) for row in rows).items():
                await session.run("retarget", ids=ids, **store_notify(notify)._asdict())
        return len(rows)

    async def cancel_flow(self, flow_id: str) -> int:
        async with self._database.transaction() as session:
            return await flow_progress.cancel_flow(Flows(session), flow_id)

    async def pause(self, destination: str) -> bool:
        return await self._database.change("pause", destination=destination) > 0

    async def resume(self, destination: str) -> bool:
        return await self._database.change("resume", destination=destination) > 0


def _target(row: Row) -> Target:
    position, task_id, status, role, destination, key = row
    return Target(position, task_id, Status(status), Role(role), destination, key)


def _keys(targets: Sequence[Target]) -> Iterator[tuple[str, str]]:
    return ((it.destination, it.ordering_key) for it in targets if it.ordering_key is not None)


def _notify(row: Row) -> Notify | None:
    try:
        return read_notify(row[1], row[2])
    except InvalidMessageError:
        return None
