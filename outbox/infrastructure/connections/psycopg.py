"""The application's psycopg 3 connection."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary, proxy

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from outbox.infrastructure.connections.caller import Caller
from outbox.infrastructure.databases.dialects import POSTGRESQL
from outbox.infrastructure.databases.session import Result
from outbox.infrastructure.databases.statements import Style

_callers = WeakKeyDictionary[Any, Caller]()


class _Psycopg:
    """Lasts as long as its connection, which it does not keep alive."""

    dialect = POSTGRESQL
    style = Style.NUMERIC
    # Not `conn.cursor()`, which would bring the application's cursor factory.
    _new_cursor: Callable[..., Any] = psycopg.RawCursor

    def __init__(self, conn: Any) -> None:
        self._conn = proxy(conn)
        self._pgconn = conn.pgconn
        self._is_direct: bool | None = None
        # A cursor remembers how to encode its last statement. Threads share a connection, but not a cursor.
        self._spare: list[Any] = []

    async def join(self) -> bool:
        if not self._conn.autocommit:
            return True
        if self._pgconn.pipeline_status:
            await self._sync_pipeline()
        return bool(self._pgconn.transaction_status != TransactionStatus.IDLE)

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        if self._is_direct is None:
            # A pooler invents the process id that it announces, and may lose prepared statements.
            [(pid,)], _ = await self._run("SELECT pg_catalog.pg_backend_pid()", ())
            self._is_direct = pid == self._pgconn.backend_pid
        return await self._run(sql, arguments)

    async def _run(self, sql: str, arguments: Sequence[Any]) -> Result:
        try:
            cursor = self._spare.pop()
        except IndexError:
            cursor = self._new_cursor(self._conn, row_factory=tuple_row)
        await self._send(cursor, sql, arguments or None, None if self._is_direct else False)
        if self._pgconn.pipeline_status:
            await self._sync_pipeline()
        if cursor.pgresult.nfields:
            return Result(await self._fetch(cursor), cursor.rowcount)
        result = Result((), cursor.rowcount)
        self._spare.append(cursor)
        return result

    async def _send(self, cursor: Any, sql: str, arguments: Any, prepare: bool | None) -> None:
        cursor.execute(sql, arguments, prepare=prepare)

    async def _fetch(self, cursor: Any) -> Any:
        return cursor.fetchall()

    async def _sync_pipeline(self) -> None:
        with self._conn.pipeline():
            pass


class _AsyncPsycopg(_Psycopg):
    _new_cursor = psycopg.AsyncRawCursor

    async def _send(self, cursor: Any, sql: str, arguments: Any, prepare: bool | None) -> None:
        await cursor.execute(sql, arguments, prepare=prepare)

    async def _fetch(self, cursor: Any) -> Any:
        return await cursor.fetchall()

    async def _sync_pipeline(self) -> None:
        async with self._conn.pipeline():
            pass


def caller_for(source: Any) -> Caller:
    # A connection's `connection` is itself.
    conn = source.connection
    try:
        return _callers[conn]
    except KeyError:
        kind = _AsyncPsycopg if isinstance(conn, psycopg.AsyncConnection) else _Psycopg
        return _callers.setdefault(conn, kind(conn))
