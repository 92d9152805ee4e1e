"""The application's connection, as the use cases see it, and what its adapters share."""

from collections.abc import Coroutine, Sequence
from typing import Any, Protocol

from outbox.domain.errors import UnsupportedConnectionError
from outbox.infrastructure.databases.dialects import DIALECTS, Dialect
from outbox.infrastructure.databases.session import Executor, Result


class Caller(Executor, Protocol):
    async def join(self) -> bool:
        """Get ready to write. False if a write now would commit by itself."""


def run_now[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that uses only a sync connection, and so never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("a sync connection suspended")


def run_on(cursor: Any, sql: str, arguments: Sequence[Any]) -> Result:
    """Run a statement on a DB-API cursor that takes `%s`."""
    cursor.execute(sql, arguments or None)
    return Result(cursor.fetchall() if cursor.description else (), cursor.rowcount)


def dialect_named(name: str) -> Dialect:
    """The dialect of a database, as a framework names it."""
    if name not in DIALECTS:
        raise UnsupportedConnectionError(
            f"the connection is to {name}, and the outbox needs PostgreSQL, MySQL, MariaDB or SQLite"
        )
    return DIALECTS[name]
