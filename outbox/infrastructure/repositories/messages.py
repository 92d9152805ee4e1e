"""Messages, as an application writes and reads them."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any

from outbox.domain.filter import Filter
from outbox.domain.instants import micros
from outbox.domain.message import StoredMessage
from outbox.domain.ports import Entry
from outbox.domain.status import FINISHED, Role, Status
from outbox.infrastructure.databases.session import Session
from outbox.infrastructure.repositories import rows
from outbox.infrastructure.repositories.locks import named


class Messages:
    __slots__ = ("_session",)

    def __init__(self, session: Session) -> None:
        self._session = session

    async def insert_one(self, entry: Entry) -> bool:
        session, row = self._session, rows.plain_row(entry)
        if rows.is_plain(entry, row):
            return (await session.run("insert_plain_message", **row)).changed > 0
        return (
            await session.change("insert_message", **rows.full_row(entry, row, session.executor.dialect)) > 0
        )

    async def insert(self, entries: Sequence[Entry]) -> list[str]:
        dialect = self._session.executor.dialect
        full = (rows.full_row(entry, rows.plain_row(entry), dialect) for entry in entries)
        stored: list[str] = []
        for chunk in rows.by_size(full, _size):
            stored += await self._insert(chunk)
        return stored

    async def _insert(self, chunk: list[dict[str, Any]]) -> list[str]:
        named, changed = await self._session.run("insert_messages", rows=chunk)
        if named:
            return [task_id for (task_id,) in named]
        if changed > 0:
            return [row["task_id"] for row in chunk]
        # Nothing was stored: all are duplicates, or one was and took the statement with it.
        taken = {rival.task_id for rival in await self.get([row["task_id"] for row in chunk])}
        rest = [row for row in chunk if row["task_id"] not in taken]
        return await self._insert(rest) if 0 < len(rest) < len(chunk) else await self._insert_each(rest)

    async def _insert_each(self, chunk: list[dict[str, Any]]) -> list[str]:
        return [row["task_id"] for row in chunk if await self._session.change("insert_message", **row) > 0]

    async def remove(self, ids: Collection[str]) -> None:
        for chunk in rows.chunks(ids):
            await self._session.run("remove_messages", ids=chunk)

    async def get(self, ids: Collection[str], *, latest: bool = False) -> list[StoredMessage]:
        return [
            rows.stored_message(row)
            for chunk in rows.chunks(ids)
            for row in await self._session.rows("get_messages", ids=chunk, latest=latest)
        ]

    async def rivals(self, ids: Collection[str]) -> list[StoredMessage]:
        # Reading past the snapshot takes locks that a relay would wait for, so it is the second try.
        found = await self.get(ids)
        return found + await self.get(set(ids) - {message.task_id for message in found}, latest=True)

    async def state(self, task_id: str) -> tuple[Status, Role] | None:
        found = await self._session.rows("get_status", task_id=task_id)
        return (Status(found[0][0]), Role(found[0][1])) if found else None

    async def withdraw(self, task_id: str) -> bool:
        return await self._session.change("withdraw", **await named(self._session, [task_id])) > 0

    async def reschedule(self, task_id: str, deliver_at: datetime | None, delay: timedelta | None) -> bool:
        timing = {"deliver_at": deliver_at and micros(deliver_at), "delay": micros(delay or timedelta())}
        return await self._session.change("reschedule", **await named(self._session, [task_id]), **timing) > 0

    async def latest(self, where: Filter, limit: int | None, *, payloads: bool) -> list[StoredMessage]:
        """The last `limit` matches, oldest first."""
        found: dict[str, StoredMessage] = {}
        for status in sorted(where.statuses, key=FINISHED.__contains__):
            page = await self._session.rows(
                "list_messages",
                **rows.matching(where, status),
                finished=status in FINISHED,
                payloads=payloads,
                no_payloads=not payloads,
                most=2**62 if limit is None else limit,
            )
            # A message that moves on between two reads is listed once, as last seen.
            found |= {row[0]: rows.stored_message(row) for row in page}
        ordered = sorted(found.values(), key=lambda message: message.position)
        return ordered if limit is None else ordered[max(len(ordered) - limit, 0) :]

    async def receive(self, consumer: str, task_id: str) -> bool:
        return await self._session.change("receive", consumer=consumer, task_id=task_id) > 0


def _size(row: dict[str, Any]) -> int:
    # A character may take four bytes, where escaping would only have doubled it.
    return (
        2 * len(row["text"])
        + len(row["binary"] or "")
        + len(row["headers"] or "")
        + len(row["notify_config"])
    )
