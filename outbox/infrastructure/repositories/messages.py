"""Messages, as an application writes and reads them."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from itertools import chain, starmap
from operator import itemgetter

from outbox.domain.filter import Filter
from outbox.domain.instants import micros
from outbox.domain.message import StoredMessage
from outbox.domain.notify import store_notify
from outbox.domain.ports import Entry
from outbox.domain.status import FINISHED, Role, Status
from outbox.infrastructure.databases.session import Session
from outbox.infrastructure.repositories import rows
from outbox.infrastructure.repositories.locks import named

_NAME_AND_NOTIFY = itemgetter("task_name", "notify_type", "notify_config")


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
        stored: list[str] = []
        for chunk in rows.by_size(entries, _size):
            stored += await self._insert(chunk)
        return stored

    async def _insert(self, chunk: list[Entry]) -> list[str]:
        session, plain = self._session, list(map(rows.plain_row, chunk))
        pairs = list(zip(chunk, plain, strict=True))
        if all(starmap(rows.is_plain, pairs)) and len(set(map(_NAME_AND_NOTIFY, plain))) == 1:
            returned, changed = await session.run("insert_alike_messages", **plain[0], rows=plain)
        else:
            full = [rows.full_row(*pair, session.executor.dialect) for pair in pairs]
            returned, changed = await session.run("insert_messages", rows=full)
        if returned:
            return [task_id for (task_id,) in returned]
        if changed > 0:
            return [entry.task_id for entry in chunk]
        # Nothing was stored: all are duplicates, or one was and took the statement with it.
        taken = {rival.task_id for rival in await self.get([entry.task_id for entry in chunk])}
        rest = [entry for entry in chunk if entry.task_id not in taken]
        if 0 < len(rest) < len(chunk):
            return await self._insert(rest)
        return [entry.task_id for entry in rest if await self.insert_one(entry)]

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


def _size(entry: Entry) -> int:
    # A character may take four bytes.
    headers = sum(map(len, chain(*entry.headers.items()))) if entry.headers else 0
    return len(entry.message.body) + 4 * (headers + len(store_notify(entry.message.notify).notify_config))
