"""Named statements, run on one connection: the caller's or our own."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from outbox.infrastructure.databases.dialects import Dialect, script
from outbox.infrastructure.databases.statements import Style

type Row = Sequence[Any]


class Result(NamedTuple):
    rows: Sequence[Row]
    # Of a write: the rows that it matched or changed, which MySQL's drivers disagree on.
    changed: int


class Executor(Protocol):
    """A connection, reduced to what we need. A sync connection's `execute` never suspends."""

    @property
    def dialect(self) -> Dialect: ...

    @property
    def style(self) -> Style: ...

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        """Without arguments, the text has no placeholders and must reach the server untouched."""


class Session:
    __slots__ = ("executor",)

    def __init__(self, executor: Executor) -> None:
        self.executor = executor

    async def run(self, name: str, /, **parameters: Any) -> Result:
        """Of a script, the last rows and the last count. Inserting a duplicate changes nothing."""
        executor = self.executor
        rows: Sequence[Row] = ()
        changed = 0
        for statement in script(executor.dialect, executor.style, name):
            sql, arguments = statement.render(parameters)
            if not sql:
                continue
            try:
                found, changed = await executor.execute(sql, arguments)
            except Exception as error:
                if not executor.dialect.is_duplicate(error):
                    raise
                found, changed = (), 0
            rows = found or rows
        return Result(rows, changed)

    async def rows(self, name: str, /, **parameters: Any) -> Sequence[Row]:
        return (await self.run(name, **parameters)).rows

    async def column(self, name: str, /, **parameters: Any) -> list[Any]:
        return [row[0] for row in await self.rows(name, **parameters)]

    async def value(self, name: str, /, **parameters: Any) -> Any:
        rows = await self.rows(name, **parameters)
        return rows[0][0] if rows else None

    async def change(self, name: str, /, **parameters: Any) -> int:
        return (await self.run(name, **parameters)).changed
