"""The application's sqlite3 connection."""

import sqlite3
from collections.abc import Sequence
from typing import Any

from outbox.infrastructure.databases.dialects import SQLITE
from outbox.infrastructure.databases.session import Executor, Result
from outbox.infrastructure.databases.statements import Style


class SqliteCaller:
    __slots__ = ("_conn",)
    dialect = SQLITE
    style = Style.QMARK

    def __init__(self, source: Any) -> None:
        self._conn: sqlite3.Connection = source.connection if isinstance(source, sqlite3.Cursor) else source

    async def join(self) -> bool:
        return self._conn.in_transaction or await begin_as_driver_would(self._conn, self)

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        conn = self._conn
        # Not `conn.cursor()`, which would bring the application's row factory.
        cursor = sqlite3.Cursor(conn).execute(sql, arguments)
        if cursor.description is None:
            return Result((), cursor.rowcount)
        theirs, conn.text_factory = conn.text_factory, str
        try:
            return Result(cursor.fetchall(), cursor.rowcount)
        finally:
            conn.text_factory = theirs


async def begin_as_driver_would(conn: sqlite3.Connection, through: Executor) -> bool:
    """Open the transaction that the driver would open at the next write. False if it would open none."""
    if conn.isolation_level is None or conn.autocommit != sqlite3.LEGACY_TRANSACTION_CONTROL:
        return False
    # A deferred transaction that has read fails at once, instead of waiting, when it turns to writing.
    await through.execute("BEGIN EXCLUSIVE" if conn.isolation_level == "EXCLUSIVE" else "BEGIN IMMEDIATE", ())
    return True
