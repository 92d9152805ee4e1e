"""Our own connections to a database: a small pool, with a deadline on every call."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from math import inf
from time import monotonic
from typing import Any, Protocol

from outbox.domain.errors import DatabaseError, OutboxError
from outbox.domain.text import error_text
from outbox.infrastructure.databases.dialects import Dialect
from outbox.infrastructure.databases.session import Result, Session
from outbox.infrastructure.databases.statements import Style

CONNECT_TIMEOUT = 5.0
# MySQL drops a connection of ours that is silent for twice this long, which frees a frozen relay's locks.
LONGEST_IDLE = 10.0


class Link(Protocol):
    """One connection in autocommit mode."""

    @property
    def setup(self) -> Sequence[str]:
        """The statements that it must run before any other."""

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result: ...

    def abort(self) -> None:
        """Make the call in progress fail now, without the server's help."""

    async def close(self) -> None: ...


def cut(descriptor: int) -> None:
    """Shut a driver's socket, so that the driver itself finds the connection lost."""
    with suppress(OSError), socket.socket(fileno=socket.dup(descriptor)) as duplicate:
        duplicate.shutdown(socket.SHUT_RDWR)


class Pool:
    """An Executor that runs each statement on any free connection."""

    def __init__(
        self,
        dialect: Dialect,
        style: Style,
        connect: Callable[[], Awaitable[Link]],
        size: int,
        timeout: float,
    ) -> None:
        self.dialect, self.style, self.timeout = dialect, style, timeout
        self._connect = connect
        self._slots = asyncio.Semaphore(size)
        self._idle: list[tuple[Link, float]] = []
        self._busy: set[Link] = set()
        # Goes up whenever the connections made so far are to be replaced.
        self.generation = 0

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        async with self.borrow() as borrowed:
            return await borrowed.execute(sql, arguments)

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[Borrowed]:
        """A connection on which anything fails is closed, which also rolls it back."""
        async with self._slots:
            generation, link = self.generation, await self._take()
            self._busy.add(link)
            try:
                yield Borrowed(self, link)
            except BaseException:
                link.abort()
                await link.close()
                # The others most likely lead to the same dead, frozen or demoted server.
                self.distrust()
                raise
            else:
                self._idle.append((link, monotonic()))
                if generation != self.generation:
                    self._expire()
            finally:
                self._busy.discard(link)

    def distrust(self) -> None:
        """Use no present connection again. Calls in progress may finish."""
        self.generation += 1
        self._expire()

    def _expire(self) -> None:
        self._idle = [(link, -inf) for link, _ in self._idle]

    def abort(self) -> None:
        for link in self._busy:
            link.abort()

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop()[0].close()

    async def _take(self) -> Link:
        while self._idle and self._idle[0][1] < monotonic() - LONGEST_IDLE:
            await self._idle.pop(0)[0].close()
        return self._idle.pop()[0] if self._idle else await self.connect()

    async def connect(self) -> Link:
        """A new connection, which is the caller's to close."""
        link = await self._open()
        try:
            for sql in link.setup:
                await Borrowed(self, link, min(self.timeout, CONNECT_TIMEOUT)).execute(sql, ())
        except BaseException:
            link.abort()
            await link.close()
            raise
        return link

    async def _open(self) -> Link:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                return await self._connect()
        except OutboxError:
            raise
        except Exception as error:
            cause = _first_line(error) or f"no answer within {CONNECT_TIMEOUT:g} s"
            raise DatabaseError(
                f"cannot connect to the database ({cause}): check its URL, and that it is running"
            ) from None


class Borrowed:
    """An Executor on one of the pool's connections."""

    def __init__(self, pool: Pool, link: Link, timeout: float | None = None) -> None:
        self.dialect, self.style = pool.dialect, pool.style
        self._link, self._timeout = link, timeout or pool.timeout

    async def execute(self, sql: str, arguments: Sequence[Any]) -> Result:
        # Cancelling would not do: a driver then waits for the server to confirm.
        began = monotonic()
        deadline = asyncio.get_running_loop().call_later(self._timeout, self._link.abort)
        try:
            return await self._link.execute(sql, arguments)
        except Exception as error:
            # Caught here too, because any error costs the pool its connections.
            if self.dialect.is_duplicate(error):
                return Result((), 0)
            if monotonic() - began > self._timeout * 0.99:
                raise DatabaseError(f"the database did not answer within {self._timeout:g} s") from None
            raise DatabaseError(f"the database failed: {_first_line(error)}") from None
        finally:
            deadline.cancel()


class Database(Session):
    """A Session whose statements each commit by themselves."""

    __slots__ = ("pool",)

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool)
        self.pool = pool

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Session]:
        async with self.pool.borrow() as borrowed:
            session = Session(borrowed)
            await session.run("begin")
            yield session
            await borrowed.execute("COMMIT", ())


def _first_line(error: Exception) -> str:
    # Later lines may quote a whole row.
    return error_text(str(error).partition("\n")[0])
