"""Locking messages by task id, in a way that makes no other writer wait.

Under REPEATABLE READ, MariaDB locks the gap beside each task id that it finds through the index. So there
`positions` looks them up without a lock, and `{named}` finds the rows by primary key.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from outbox.domain.status import Status
from outbox.infrastructure.databases.session import Row, Session
from outbox.infrastructure.repositories.rows import chunks


class Locked(NamedTuple):
    status: Status
    position: int


async def named(session: Session, ids: list[str]) -> dict[str, Any]:
    """The parameters of `{named}`, which misses a row that was released after the snapshot."""
    return {"ids": ids, "positions": await session.column("positions", ids=ids)}


async def lock_messages(session: Session, ids: Collection[str]) -> dict[str, Locked]:
    found: list[Row] = []
    for chunk in chunks(ids):
        found += await session.rows("lock_named", **await named(session, chunk))
    for chunk in chunks(set(ids).difference(row[0] for row in found)):
        found += await session.rows("lock_by_id", ids=chunk)
    return {task_id: Locked(Status(status), position) for task_id, status, position in found}


async def locked_elsewhere(session: Session, ids: Collection[str]) -> set[str]:
    """Lock these messages, and return those that another transaction has. A relay must not wait for it."""
    missed = set(ids)
    for chunk in chunks(ids):
        missed.difference_update(await session.column("lock_unless_locked", ids=chunk))
    return {task_id for chunk in chunks(missed) for task_id in await session.column("stored_ids", ids=chunk)}
