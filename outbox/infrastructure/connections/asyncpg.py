"""The application's asyncpg connection."""

from collections.abc import Sequence
from typing import Any

from asyncpg import Record  # type: ignore[import-untyped]

from outbox.infrastructure.databases.dialects import POSTGRESQL
from outbox.infrastructure.databases.session import Result
from outbox.infrastructure.databases.statements import Style


class AsyncpgCaller:
    __slots__ = ("_conn",)
    dialect = POSTGRESQL
    style = Style.NUMERIC

    def __init__(self, conn: Any) -> None:
        self._conn = conn

    async def join(self) -> bool:
        return bool(self._conn.is_in_transaction())

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        # asyncpg gives either the rows or the count.
        if sql.startswith(("INSERT", "UPDATE", "DELETE")) and "RETURNING" not in sql:
            tag = await self._conn.execute(sql, *arguments)
            return Result((), int(tag.rpartition(" ")[2]))
        rows = await self._conn.fetch(sql, *arguments, record_class=Record)
        return Result(rows, len(rows))
