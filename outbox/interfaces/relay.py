"""`outbox.Relay`: a relay inside the application's process."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from typing import Any, Self

from outbox.application.relay.supervisor import Supervisor
from outbox.domain.errors import OutboxError, SettingsError
from outbox.domain.handlers import Handlers
from outbox.domain.status import IN_LINE
from outbox.infrastructure.databases.database import Database
from outbox.interfaces.loop import run_loop
from outbox.interfaces.notifiers import load_handlers
from outbox.interfaces.settings import Settings, from_keywords
from outbox.interfaces.wiring import Running, running


class Relay:
    """Delivers committed messages while its `with` or `async with` block runs.

    The keywords are the settings of `outbox.toml`. `with` runs it on a thread of its own.
    """

    def __init__(
        self, database: str | Settings, *, handlers: Handlers | None = None, **settings: Any
    ) -> None:
        if not isinstance(handlers, Handlers | None):
            raise SettingsError(f"handlers must be an outbox.Handlers, not a {type(handlers).__name__}")
        given = (
            database if isinstance(database, Settings) else from_keywords({"database": database, **settings})
        )
        self._settings = given
        self._handlers = handlers or (load_handlers(given.app) if given.app else None)
        self._running: Running | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    @property
    def houses(self) -> frozenset[int]:
        """The houses that it holds now."""
        return self._running.supervisor.leases.held if self._running else frozenset()

    @property
    def healthy(self) -> bool:
        """Whether it is running and making progress. A destination's outage does not count against it."""
        return self._running is not None and self._running.supervisor.trouble is None

    def wake(self) -> None:
        """Look for messages now. Call it after a commit, from any thread, to spare the wait for a poll."""
        if (loop := self._loop) and (current := self._running):
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(current.supervisor.wake)

    async def drain(self) -> bool:
        """Deliver until nothing in its houses can go now. True if none is pending, retrying, held or dead."""
        if self._running is None or self._loop is None:
            async with self:
                return await self.drain()
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_drain(*self._running), self._loop))

    async def __aenter__(self) -> Self:
        if self._loop is not None:
            raise OutboxError("this relay is already running: make another Relay for a second one")
        async with AsyncExitStack() as stack:
            self._loop = asyncio.get_running_loop()
            stack.callback(self._forget)
            self._running = await stack.enter_async_context(running(self._settings, self._handlers))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def __enter__(self) -> Self:
        started = Future[None]()
        stop = Future[None]()

        async def run() -> None:
            try:
                async with self:
                    started.set_result(None)
                    await asyncio.wrap_future(stop)
            except BaseException as error:
                if started.done():
                    raise
                started.set_exception(error)

        thread = threading.Thread(target=run_loop, args=(run(),), name="outbox-relay", daemon=True)
        thread.start()
        started.result()
        self._thread, self._stop = thread, stop
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set_result(None)
        self._thread.join()

    def _forget(self) -> None:
        self._running = self._loop = None


async def _drain(supervisor: Supervisor, database: Database) -> bool:
    await supervisor.drained()
    houses = supervisor.leases.held
    return not any([await database.rows("any_message", status=[status], houses=houses) for status in IN_LINE])
