"""Changing messages for an operator."""

from collections.abc import Callable, Collection, Iterator, Sequence

from outbox.application.repairs import Match
from outbox.domain import flow_progress
from outbox.domain.errors import InvalidMessageError
from outbox.domain.filter import Filter
from outbox.domain.notify import Http, Notify, read_notify, store_notify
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

    async def matches(
        self, where: Filter, after: int | None, most: int, *, newest_first: bool
    ) -> list[Match]:
        rows = await self._database.rows(
            "matches",
            **matching(where, Status.PENDING),
            statuses=[{"status": [status]} for status in where.statuses],
            above=0 if after is None or newest_first else after,
            below=after if after is not None and newest_first else 2**62,
            newest_first=newest_first,
            most=most,
        )
        return list(map(_match, rows))

    async def followers(self, heads: Sequence[Match]) -> list[Match]:
        addresses = {
            _address(row)
            for ids in chunks(it.task_id for it in heads if it.ordering_key is not None)
            for row in await self._database.rows("addressed", ids=ids)
        }
        return [
            _match(row[:6])
            for destination, keys in grouped(set(_keys(heads))).items()
            for chunk in chunks(keys)
            for row in await self._database.rows("followers", destination=destination, keys=chunk)
            if _address(row) in addresses
        ]

    async def dependents(self, steps: Collection[str]) -> set[str]:
        found: set[str] = set()
        while (
            steps := {
                task_id
                for ids in chunks(await Flows(self._database).children(steps))
                for task_id in await self._database.column("still_waiting", ids=ids)
            }
            - found
        ):
            found |= steps
        return found

    async def retry(self, matches: Sequence[Match]) -> int:
        return await self._database.change("retry", ids=[it.task_id for it in matches])

    async def cancel(self, matches: Sequence[Match]) -> int:
        steps = [it.task_id for it in matches if it.role is Role.STEP]
        others = [it.task_id for it in matches if it.role is not Role.STEP]
        async with self._database.transaction() as session:
            cancelled = await flow_progress.cancel_steps(Flows(session), steps)
            if positions := [it.position for it in (await lock_messages(session, others)).values()]:
                cancelled += await session.change("cancel", ids=others, positions=positions)
            await unhold(session, set(_keys([it for it in matches if it.status is not Status.HELD])))
        return cancelled

    async def retarget(self, change: Callable[[Notify | None], Notify], matches: Sequence[Match]) -> int:
        async with self._database.transaction() as session:
            rows = await session.rows("notify_columns", ids=[it.task_id for it in matches])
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


def _match(row: Row) -> Match:
    position, task_id, status, role, destination, key = row
    return Match(position, task_id, Status(status), Role(role), destination, key)


def _keys(matches: Sequence[Match]) -> Iterator[tuple[str, str]]:
    return ((it.destination, it.ordering_key) for it in matches if it.ordering_key is not None)


def _address(row: Row) -> tuple[object, ...]:
    """A row's destination and key, and its URL or routing key."""
    notify = _notify(row)
    return *row[4:6], notify.url if isinstance(notify, Http) else getattr(notify, "topic", None)


def _notify(row: Row) -> Notify | None:
    try:
        return read_notify(*row[-2:])
    except InvalidMessageError:
        return None
