"""Our own connections to PostgreSQL, through psycopg."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from outbox.domain.errors import SettingsError
from outbox.infrastructure.databases.database import cut
from outbox.infrastructure.databases.session import Result
from outbox.infrastructure.databases.statements import Style

STYLE = Style.NUMERIC
_DEFAULTS = {"fallback_application_name": "outbox", "target_session_attrs": "read-write"}
# Compiling a backlog's count takes longer than counting. A pooler's connections are not ours to change.
_NO_JIT = "SELECT set_config('jit', 'off', false) WHERE pg_backend_pid() = {:d}"


class PostgresLink:
    def __init__(self, connection: psycopg.AsyncConnection[Any]) -> None:
        self.connection = connection
        self.setup = [_NO_JIT.format(connection.info.backend_pid)]

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        cursor = psycopg.AsyncRawCursor(self.connection)
        await cursor.execute(sql, arguments or None, binary=bool(arguments))
        has_rows = cursor.pgresult is not None and cursor.pgresult.nfields > 0
        return Result(await cursor.fetchall() if has_rows else (), cursor.rowcount)

    def abort(self) -> None:
        if not self.connection.closed:
            cut(self.connection.fileno())

    async def close(self) -> None:
        await self.connection.close()


def connector(address: str, create: bool) -> Callable[[], Awaitable[PostgresLink]]:
    try:
        options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(f"postgresql://{address}")
    except psycopg.Error, UnicodeError:
        options = {"port": "?"}
    # An unescaped sign in a password moves part of it into these, which libpq's errors quote.
    misplaced = "@" in f"{options.get('host')}{options.get('dbname')}"
    if misplaced or str(options.get("port", "")).strip("0123456789,") or not address.isprintable():
        raise SettingsError(
            "the PostgreSQL URL cannot be read: check its options, and percent-encode signs in the password"
        )

    async def connect() -> PostgresLink:
        # A prepared statement would break behind PgBouncer, and keep a plan made for an empty table.
        fixed: dict[str, Any] = {"client_encoding": "UTF8", "autocommit": True, "prepare_threshold": None}
        return PostgresLink(await psycopg.AsyncConnection.connect(**options | fixed))

    return connect
