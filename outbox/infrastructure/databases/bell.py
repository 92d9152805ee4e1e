"""Waking a sleeping relay on PostgreSQL. See `local_task_ring` in the first migration for the other half."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from math import inf
from time import monotonic
from typing import cast

from outbox.domain.errors import DatabaseError
from outbox.infrastructure.databases.database import Borrowed, Pool
from outbox.infrastructure.databases.postgresql import PostgresLink
from outbox.infrastructure.databases.session import Session

RETRY_SECONDS = 10.0
UNSAFE_RETRY_SECONDS = 600.0


class PostgresBell:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._link: PostgresLink | None = None
        self._listening = frozenset[int]()
        self._ring: Callable[[], None] | None = None
        self._watched: int | None = None
        self._disarming: asyncio.Task[None] | None = None
        self._retry_at = -inf
        self._generation = pool.generation

    async def arm(self, houses: frozenset[int], ring: Callable[[], None]) -> bool:
        if self._disarming:
            await self._disarming
        if self._generation != self._pool.generation:
            # A demoted server would keep our connection, and never ring.
            self._generation = self._pool.generation
            await self._give_up(0)
        if monotonic() < self._retry_at:
            return False
        try:
            if (link := self._link or await self._connect()) is None:
                return False
            session = Session(Borrowed(self._pool, link))
            if houses != self._listening:
                listens = "".join(f"LISTEN outbox_bell_{house:d};" for house in houses)
                await session.executor.execute(f"UNLISTEN *;{listens}", ())
                self._listening = houses
            if not await session.value("arm_bell", houses=list(houses)):
                await session.run("disarm_bell")
                return False
        except DatabaseError:
            await self._give_up(RETRY_SECONDS)
            return False
        self._ring, self._watched = ring, link.connection.fileno()
        # Anything that the server says now is a ring, or the connection's end. The next statement reads it.
        asyncio.get_running_loop().add_reader(self._watched, self._heard)
        return True

    def disarm(self) -> None:
        if self._watched is not None:
            asyncio.get_running_loop().remove_reader(self._watched)
            self._watched = None
            self._disarming = asyncio.create_task(self._unlock())

    async def close(self) -> None:
        self.disarm()
        if self._link:
            self._link.abort()
        if self._disarming:
            await asyncio.wait([self._disarming])
        await self._give_up(inf)

    def _heard(self) -> None:
        if self._ring:
            self._ring()
        self.disarm()

    async def _connect(self) -> PostgresLink | None:
        link = self._link = cast("PostgresLink", await self._pool.connect())
        # Without a handler, psycopg would keep every notification.
        link.connection.add_notify_handler(lambda _: None)
        session = Session(Borrowed(self._pool, link))
        if not await session.value("bell_is_safe", backend_pid=link.connection.info.backend_pid):
            await self._give_up(UNSAFE_RETRY_SECONDS)
        return self._link

    async def _unlock(self) -> None:
        with suppress(DatabaseError):
            if self._link:
                await Session(Borrowed(self._pool, self._link)).run("disarm_bell")
                return
        await self._give_up(0)

    async def _give_up(self, seconds: float) -> None:
        link, self._link, self._listening = self._link, None, frozenset()
        self._retry_at = monotonic() + seconds
        if link:
            await link.close()
