"""Remembers slow answers for a short while."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic


class BriefCache[V]:
    """Concurrent callers share one fetch. An error or a None is not remembered."""

    def __init__(self, fetch: Callable[[str], Awaitable[V]], *, seconds: float, size: int) -> None:
        self._fetch = fetch
        self._seconds = seconds
        self._size = size
        self._entries = OrderedDict[str, tuple[float, asyncio.Task[V]]]()

    async def get(self, key: str) -> V:
        entries, now = self._entries, monotonic()
        # All live equally long, so the first is the first to expire.
        while entries and (next(iter(entries.values()))[0] <= now or len(entries) > self._size):
            entries.popitem(last=False)
        if key not in entries:
            entries[key] = now + self._seconds, asyncio.create_task(self._fetch_in_time(key))
            entries[key][1].add_done_callback(partial(self._fetched, key))
        _, answer = entries[key]
        if not answer.done():
            # Unlike a plain await, this leaves the fetch running for the others if this caller gives up.
            await asyncio.wait([answer])
        if answer.cancelled():
            raise ConnectionAbortedError("the look-up was cancelled")
        return answer.result()

    def clear(self) -> None:
        while self._entries:
            _, (_, answer) = self._entries.popitem()
            answer.cancel()

    async def _fetch_in_time(self, key: str) -> V:
        async with asyncio.timeout(self._seconds):
            return await self._fetch(key)

    def _fetched(self, key: str, answer: asyncio.Task[V]) -> None:
        useless = answer.cancelled() or answer.exception() or answer.result() is None
        if useless and key in self._entries and self._entries[key][1] is answer:
            del self._entries[key]
