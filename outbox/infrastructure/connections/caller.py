"""The application's connection, as the use cases see it."""

from typing import Protocol

from outbox.infrastructure.databases.session import Executor


class Caller(Executor, Protocol):
    async def join(self) -> bool:
        """Get ready to write. False if a write now would commit by itself."""
