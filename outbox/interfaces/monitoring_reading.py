"""A costly report, shared by every viewer and scrape."""

import asyncio
from collections.abc import Callable, Coroutine
from time import monotonic
from typing import Any

# Resting 40 times as long as a read took keeps it to 2.5% of one connection's time.
REST_FACTOR = 40
SHORTEST_REST = 1.0
LONGEST_REST = 60.0


class Reading[T]:
    def __init__(self, read: Callable[[], Coroutine[Any, Any, T]], rest_factor: float = REST_FACTOR) -> None:
        self._read, self._rest_factor = read, rest_factor
        self._latest: asyncio.Task[T] | None = None
        self._fresh_until = 0.0

    async def get(self) -> T:
        """A failure is shared too, for the shortest rest. A caller that gives up leaves the read running."""
        if self._latest is None or (self._latest.done() and monotonic() > self._fresh_until):
            self._latest = asyncio.create_task(self._refresh())
            # Every caller may have given up by the time it fails.
            self._latest.add_done_callback(lambda read: read.cancelled() or read.exception())
        return await asyncio.shield(self._latest)

    def expire(self) -> None:
        """After a change that its maker should see at once."""
        self._latest = None

    def cancel(self) -> None:
        if self._latest:
            self._latest.cancel()
        self.expire()

    async def _refresh(self) -> T:
        began, rest = monotonic(), SHORTEST_REST
        try:
            value = await self._read()
            rest = min(max(rest, self._rest_factor * (monotonic() - began)), LONGEST_REST)
            return value
        finally:
            self._fresh_until = monotonic() + rest
