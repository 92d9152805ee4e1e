"""The application's SQLAlchemy session or connection.

Every statement goes through SQLAlchemy: some of its drivers begin lazily, so one sent past it would commit.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import StatementError

from outbox.infrastructure.connections.caller import dialect_named, run_now
from outbox.infrastructure.connections.sqlite import begin_as_driver_would
from outbox.infrastructure.databases.dialects import SQLITE
from outbox.infrastructure.databases.session import Result
from outbox.infrastructure.databases.statements import Style

_STYLES = {"qmark": Style.QMARK, "numeric_dollar": Style.NUMERIC}
_BUFFERED = {"no_parameters": True, "stream_results": False, "yield_per": None}


class SqlAlchemyCaller:
    __slots__ = ("_source", "dialect", "style")

    def __init__(self, source: Any) -> None:
        self._source = source
        theirs = (source if isinstance(source, Connection) else source.get_bind()).dialect
        self.dialect = dialect_named(theirs.name)
        self.style = _STYLES.get(theirs.paramstyle, Style.FORMAT)

    def _connection(self) -> Connection:
        return self._source if isinstance(self._source, Connection) else self._source.connection()

    async def join(self) -> bool:
        conn = self._connection()
        pooled: Any = conn.connection
        if self.dialect is not SQLITE:
            # `in_transaction()` is true even under AUTOCOMMIT.
            return not conn.dialect.detect_autocommit_setting(pooled.dbapi_connection)
        if not conn.in_transaction():
            # As any statement would. The application may send its own BEGIN from this event.
            conn.begin()
        driver = pooled.driver_connection
        # aiosqlite wraps a sqlite3 connection, and does not pass on its `autocommit`.
        return driver.in_transaction or await begin_as_driver_would(getattr(driver, "_conn", driver), self)

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        conn = self._connection()
        # Parameters can hold secrets. The public switch, `hide_parameters`, is shared by every thread.
        echo, conn._echo = conn._echo, False
        try:
            result = conn.exec_driver_sql(sql, tuple(arguments) or None, _BUFFERED)
            return Result(result.fetchall() if result.returns_rows else (), result.rowcount)
        except StatementError as error:
            error.params = None
            raise
        finally:
            conn._echo = echo


class AsyncSqlAlchemyCaller:
    __slots__ = ("_inner", "_source", "dialect", "style")

    def __init__(self, source: Any) -> None:
        # Calling a scoped session gives the current one.
        self._source = source = source() if callable(source) else source
        self._inner = SqlAlchemyCaller(getattr(source, "sync_session", None) or source.sync_connection)
        self.dialect, self.style = self._inner.dialect, self._inner.style

    async def join(self) -> bool:
        return bool(await self._source.run_sync(lambda _: run_now(self._inner.join())))

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        result: Result = await self._source.run_sync(lambda _: run_now(self._inner.execute(sql, arguments)))
        return result
