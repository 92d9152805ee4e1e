"""Django's `connection`, one of its `connections`, or a cursor of either."""

from collections.abc import Sequence
from typing import Any

from django.db.backends.utils import CursorWrapper

from outbox.infrastructure.connections.caller import dialect_named, run_on
from outbox.infrastructure.connections.sqlite import begin_as_driver_would
from outbox.infrastructure.databases.dialects import SQLITE
from outbox.infrastructure.databases.session import Result
from outbox.infrastructure.databases.statements import Style


class DjangoCaller:
    __slots__ = ("_db", "dialect")
    style = Style.FORMAT

    def __init__(self, source: Any) -> None:
        # `connection` is a proxy that looks up the thread's own at each use. A bound method gives that one.
        self._db = source.db if isinstance(source, CursorWrapper) else source.get_autocommit.__self__
        self.dialect = dialect_named(self._db.vendor)

    async def join(self) -> bool:
        db = self._db
        if not db.in_atomic_block and db.get_autocommit():
            return False
        if self.dialect is SQLITE:
            return db.connection.in_transaction or await begin_as_driver_would(db.connection, self)
        return True

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        with self._db.cursor() as cursor:
            # Under DEBUG, Django's own wrapper logs parameters, which can hold secrets.
            return run_on(CursorWrapper(cursor.cursor, self._db), sql, arguments)
