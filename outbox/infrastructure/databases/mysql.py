"""Our own connections to MySQL and MariaDB, through asyncmy."""

import ssl
from collections.abc import Awaitable, Callable, Sequence
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from outbox.domain.errors import MissingExtraError, SettingsError
from outbox.infrastructure.databases.database import LONGEST_IDLE
from outbox.infrastructure.databases.session import Result
from outbox.infrastructure.databases.statements import Style

try:
    import asyncmy
except ImportError:
    raise MissingExtraError("MySQL", "mysql") from None

STYLE = Style.FORMAT
_OPTIONS = ("charset", "ssl", "ssl_ca", "ssl_cert", "ssl_key", "unix_socket")
_SETUP = (
    # Under REPEATABLE READ our scans would lock gaps, and block the application's inserts.
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
    # MariaDB would turn a long IN list into a join, and drop the index.
    f"SET SESSION wait_timeout = {2 * LONGEST_IDLE:.0f}, lock_wait_timeout = 1"
    " /*M! , in_predicate_conversion_threshold = 0 */",
)


class MysqlLink:
    setup = _SETUP

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        cursor = self._connection.cursor()
        await cursor.execute(sql, tuple(arguments) or None)
        return Result(await cursor.fetchall(), cursor.rowcount)

    def abort(self) -> None:
        # `close` would wait for unsent bytes to leave, and asyncmy has no public way not to.
        if (transport := self._connection._transport) is not None:
            transport.abort()

    async def close(self) -> None:
        self._connection.close()


def connector(address: str, create: bool) -> Callable[[], Awaitable[MysqlLink]]:
    options = _options(address)

    async def connect() -> MysqlLink:
        return MysqlLink(await asyncmy.connect(**options, charset="utf8mb4", autocommit=True))

    return connect


def _options(address: str) -> dict[str, Any]:
    try:
        url = urlsplit(f"mysql://{address}")
        port, query = url.port or 3306, dict(parse_qsl(url.query))
    except ValueError:
        raise SettingsError("the MySQL URL cannot be read: percent-encode signs in the password") from None
    if not url.path[1:] or "@" in url.path or set(query) - set(_OPTIONS):
        raise SettingsError(f"a MySQL URL names a database, and takes only the options {', '.join(_OPTIONS)}")
    return {
        "host": url.hostname or "localhost",
        "port": port,
        "user": unquote(url.username or ""),
        "password": unquote(url.password or ""),
        "database": unquote(url.path[1:]),
        "unix_socket": query.get("unix_socket"),
        "ssl": _tls(query),
        # Without TLS, MySQL takes an account's first login since its start in no other way.
        "allow_public_key_retrieval": True,
    }


def _tls(query: dict[str, str]) -> ssl.SSLContext | None:
    if query.get("ssl", "false").lower() in ("false", "0") and not query.keys() & {"ssl_ca", "ssl_cert"}:
        return None
    try:
        context = ssl.create_default_context(cafile=query.get("ssl_ca"))
        if "ssl_cert" in query:
            context.load_cert_chain(query["ssl_cert"], query.get("ssl_key"))
    except OSError as error:
        raise SettingsError(f"the MySQL URL's certificate files cannot be read: {error.strerror}") from None
    return context
