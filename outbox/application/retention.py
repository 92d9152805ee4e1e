"""Deleting what is finished and past its retention."""

from datetime import timedelta
from time import monotonic
from typing import NamedTuple, Protocol

from outbox.application.relay.leases import Leases

DEFAULT_RETENTION = timedelta(days=7)
BATCH = 5000


class RetentionStore(Protocol):
    """Each call is one short transaction, and returns how many it deleted."""

    async def purge_messages(self, age: timedelta, most: int) -> int: ...

    async def purge_flows(self, age: timedelta, most: int) -> int: ...

    async def purge_marks(self, age: timedelta, most: int) -> int: ...

    async def purge_bookkeeping(self) -> None: ...


class Purged(NamedTuple):
    messages: int
    flows: int
    marks: int


async def purge_batch(store: RetentionStore, retention: timedelta) -> Purged:
    return Purged(
        await store.purge_messages(retention, BATCH),
        await store.purge_flows(retention, BATCH),
        # Marks that went at once would leave the inbox recognising nothing.
        await store.purge_marks(retention or DEFAULT_RETENTION, BATCH),
    )


class Retention:
    """A chore. One relay purges for all, so that none waits for another's locks."""

    def __init__(self, store: RetentionStore, leases: Leases, retention: timedelta) -> None:
        self._store, self._leases, self._retention = store, leases, retention

    async def step(self) -> float:
        if not self._leases.leads:
            return 1.0
        began = monotonic()
        purged = await purge_batch(self._store, self._retention)
        if purged.flows or max(purged) >= BATCH:
            # Half of the time is left for the application's own writes.
            return monotonic() - began
        await self._store.purge_bookkeeping()
        return 1.0 if any(purged) else min(max(self._retention.total_seconds() / 2, 1.0), 10.0)
