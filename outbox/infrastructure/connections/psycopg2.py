"""The application's psycopg 2 connection."""

from collections.abc import Sequence
from typing import Any

from psycopg2 import extensions  # type: ignore[import-untyped]

from outbox.infrastructure.connections.caller import run_on
from outbox.infrastructure.databases.dialects import POSTGRESQL
from outbox.infrastructure.databases.session import Result
from outbox.infrastructure.databases.statements import Style


class Psycopg2Caller:
    __slots__ = ("_conn",)
    dialect = POSTGRESQL
    style = Style.FORMAT

    def __init__(self, source: Any) -> None:
        self._conn = source.connection if isinstance(source, extensions.cursor) else source

    async def join(self) -> bool:
        if not self._conn.autocommit or self._has_begun():
            return True
        # `with conn:` is a transaction even under autocommit, but begins only at its first statement.
        await self.execute("SELECT 1", ())
        return self._has_begun()

    def _has_begun(self) -> bool:
        return bool(self._conn.get_transaction_status() != extensions.TRANSACTION_STATUS_IDLE)

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        return run_on(extensions.cursor(self._conn), sql, arguments)
