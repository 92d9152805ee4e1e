"""Which driver a connection belongs to. Classes are known by name, so that no driver is imported to ask."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, NamedTuple

from outbox.domain.errors import UnsupportedConnectionError
from outbox.infrastructure.connections.caller import Caller

type Adapter = Callable[[Any], Caller]


class Driver(NamedTuple):
    title: str
    package: str
    classes: str
    adapter: str
    is_async: bool = False


DRIVERS = (
    Driver("psycopg 3", "psycopg", "Connection Cursor", "psycopg:caller_for"),
    Driver("psycopg 2", "psycopg2", "connection cursor", "psycopg2:Psycopg2Caller"),
    Driver("sqlite3", "sqlite3", "Connection Cursor", "sqlite:SqliteCaller"),
    Driver("PyMySQL", "pymysql", "Connection Cursor", "mysql:PyMysqlCaller"),
    Driver("mysqlclient", "MySQLdb", "Connection BaseCursor", "mysql:MysqlclientCaller"),
    Driver("SQLAlchemy", "sqlalchemy", "Session scoped_session Connection", "sqlalchemy:SqlAlchemyCaller"),
    Driver("Django", "django", "ConnectionProxy BaseDatabaseWrapper CursorWrapper", "django:DjangoCaller"),
    Driver("psycopg 3", "psycopg", "AsyncConnection AsyncCursor", "psycopg:caller_for", is_async=True),
    Driver("asyncpg", "asyncpg", "Connection PoolConnectionProxy", "asyncpg:AsyncpgCaller", is_async=True),
    Driver(
        "SQLAlchemy",
        "sqlalchemy",
        "AsyncSession async_scoped_session AsyncConnection",
        "sqlalchemy:AsyncSqlAlchemyCaller",
        is_async=True,
    ),
)

_sync: dict[type, Adapter] = {}
_async: dict[type, Adapter] = {}


def sync_caller(conn: Any) -> Caller:
    return (_sync.get(type(conn)) or _learn(type(conn), is_async=False))(conn)


def async_caller(conn: Any) -> Caller:
    return (_async.get(type(conn)) or _learn(type(conn), is_async=True))(conn)


def _learn(kind: type, *, is_async: bool) -> Adapter:
    # The type's name, never the object's repr, which may hold a password.
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    driver = _driver_of(kind)
    if driver is None:
        supported = ", ".join(each.title for each in DRIVERS if each.is_async == is_async)
        raise UnsupportedConnectionError(
            f"{name} is not a supported connection: pass the connection or session that holds"
            f" your transaction, from one of {supported}"
        )
    if driver.is_async != is_async:
        raise UnsupportedConnectionError(
            f"{name} is async: await the function of the same name in `outbox.aio`"
            if driver.is_async
            else f"{name} is not async: call the function of the same name in `outbox`, not `outbox.aio`"
        )
    adapter: Adapter = resolve_name(f"{__package__}.{driver.adapter}")
    (_async if is_async else _sync)[kind] = adapter
    return adapter


def _driver_of(kind: type) -> Driver | None:
    for base in kind.__mro__:
        for driver in DRIVERS:
            if (
                base.__module__.partition(".")[0] == driver.package
                and base.__name__ in driver.classes.split()
            ):
                return driver
    return None
