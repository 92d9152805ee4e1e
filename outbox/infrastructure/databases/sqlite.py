"""Our own connections to SQLite, each on a thread so that a busy database never blocks the relay."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import sleep
from typing import Any

from outbox.domain.errors import SchemaError, SettingsError
from outbox.infrastructure.databases.session import Result
from outbox.infrastructure.databases.statements import Style

STYLE = Style.QMARK


class SqliteLink:
    # In any other mode, our reads would block the application's commits.
    setup = ("PRAGMA journal_mode = WAL",)

    def __init__(self, uri: str) -> None:
        self._thread = ThreadPoolExecutor(1, "outbox-sqlite")
        # No busy time-out: SQLite's own waits grow until a steady writer starves us, and ignore `interrupt`.
        self._connection = sqlite3.connect(
            uri, uri=True, timeout=0, autocommit=True, check_same_thread=False, cached_statements=32
        )
        # SQLite stores any bytes as text, and one such row must not fail a whole read.
        self._connection.text_factory = lambda text: text.decode("utf-8", "surrogateescape")
        self._aborted = False

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        return await asyncio.wrap_future(self._thread.submit(self._execute, sql, arguments))

    def _execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        while True:
            try:
                cursor = self._connection.execute(sql, arguments)
                return Result(cursor.fetchall(), cursor.rowcount)
            except sqlite3.OperationalError as error:
                if self._aborted or getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
                sleep(0.001)

    def abort(self) -> None:
        if not self._aborted:
            self._aborted = True
            self._connection.interrupt()

    async def close(self) -> None:
        self._aborted = True
        closing = self._thread.submit(self._connection.close)
        self._thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(closing))


def connector(address: str, create: bool) -> Callable[[], Awaitable[SqliteLink]]:
    name = address.partition("?")[0]
    if not name.startswith("/") or name in ("/", "/:memory:") or "\0" in name:
        raise SettingsError("a SQLite URL names a file: sqlite:///relative.db or sqlite:////absolute.db")
    path = Path(name[1:]).expanduser().absolute()

    async def connect() -> SqliteLink:
        if not create and not path.exists():
            raise SchemaError("the SQLite file does not exist: check the URL, or run `outbox migrate`")
        return SqliteLink(path.as_uri())

    return connect
