"""The application's PyMySQL or mysqlclient connection."""

import sys
from collections.abc import Sequence
from typing import Any, ClassVar

from outbox.infrastructure.connections.caller import run_on
from outbox.infrastructure.databases.dialects import MYSQL
from outbox.infrastructure.databases.session import Result
from outbox.infrastructure.databases.statements import Style

_NO_SUCH_SAVEPOINT = 1305


class PyMysqlCaller:
    __slots__ = ("_conn",)
    dialect = MYSQL
    style = Style.FORMAT
    _cursors: ClassVar[str] = "pymysql.cursors"

    def __init__(self, source: Any) -> None:
        self._conn = getattr(source, "connection", source)

    async def join(self) -> bool:
        if not self._conn.get_autocommit():
            return True
        # PyMySQL's flag goes stale, and mysqlclient has none. Only in a transaction does a savepoint last.
        await self.execute("SAVEPOINT outbox_probe", ())
        try:
            await self.execute("RELEASE SAVEPOINT outbox_probe", ())
        except self._conn.DatabaseError as error:
            if error.args[0] != _NO_SUCH_SAVEPOINT:
                raise
            return False
        return True

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        return run_on(sys.modules[self._cursors].Cursor(self._conn), sql, arguments)


class MysqlclientCaller(PyMysqlCaller):
    __slots__ = ()
    _cursors = "MySQLdb.cursors"
