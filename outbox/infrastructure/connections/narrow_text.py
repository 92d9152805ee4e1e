"""MySQL's `utf8` holds three bytes a character. Outside strict mode, it stores an emoji as `????`."""

import re
from collections.abc import Sequence
from typing import Any

from outbox.domain.errors import UnsupportedConnectionError
from outbox.infrastructure.databases.session import Executor, Result

_FOUR_BYTES = re.compile("[\U00010000-\U0010ffff]")


class RefusingNarrowText:
    """An Executor that asks for the character set, only when a statement has text that needs it."""

    __slots__ = ("_inner", "dialect", "style")

    def __init__(self, inner: Executor) -> None:
        self._inner, self.dialect, self.style = inner, inner.dialect, inner.style

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        if any(_FOUR_BYTES.search(it) for it in arguments if type(it) is str and not it.isascii()):
            [(client, connection)], _ = await self._inner.execute(
                "SELECT @@character_set_client, @@character_set_connection", ()
            )
            if not client == connection == "utf8mb4":
                raise narrow_connection()
        return await self._inner.execute(sql, arguments)


def narrow_connection() -> UnsupportedConnectionError:
    return UnsupportedConnectionError(
        "the connection's character set cannot carry this text: connect with UTF-8, which MySQL calls utf8mb4"
    )
