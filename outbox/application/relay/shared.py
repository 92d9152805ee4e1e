"""What the lanes of one relay share, and the bounds on all of them together."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from math import inf
from typing import Any

from outbox.application.relay.leases import Leases
from outbox.application.relay.ports import ScanStore
from outbox.application.relay.settler import Settler

# Past the first count of messages in memory, lanes read little. Past the second, nothing is read.
# They are more than the largest window apart, so that fast lanes which hang leave room for the others.
FRUGAL_ABOVE = 26_000
FULL_ABOVE = 54_000
# Bytes of large payloads, which are loaded only while they are sent.
LOADED_BYTES = 48 * 2**20
LOADED_BYTES_PER_LANE = 16 * 2**20
LOADED_BYTES_PER_BATCH = 4 * 2**20


class ByteBudget:
    """First come, first served. One request may overdraw it, so that none waits for ever."""

    def __init__(self, size: int) -> None:
        self._left = size
        self._turn = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def spend(self, size: int) -> AsyncIterator[None]:
        async with self._turn:
            while self._left <= 0:
                self._freed.clear()
                await self._freed.wait()
            self._left -= size
        try:
            yield
        finally:
            self._left += size
            self._freed.set()


@dataclass
class Shared:
    store: ScanStore
    leases: Leases
    settler: Settler
    in_memory: int = 0
    # Scans that brought messages in, ever.
    intakes: int = 0
    loaded: ByteBudget = field(default_factory=lambda: ByteBudget(LOADED_BYTES))
    # Apart, so that destinations which hang with many sends, or are down, leave others their first.
    first_sends: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(256))
    further_sends: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(512))
    probe_sends: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(256))
    # Probes take turns at the database, and their costly surveys get a small share of its time.
    probe_reads: asyncio.Lock = field(default_factory=asyncio.Lock)
    survey_at: float = -inf
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)
