"""Holding houses: joining the other relays, renewing, and taking an even share."""

from math import inf
from time import monotonic

from outbox.application.pace import log
from outbox.application.relay.ports import Lease, LeaseStore, LiveRelay
from outbox.domain.errors import SettingsError
from outbox.domain.house import share
from outbox.domain.text import printable
from outbox.domain.typed import spell_houses

LEASE_SECONDS = 10.0
# Sending stops this long before others may take over, to allow for a clock's drift and a send's set-up.
MARGIN_SECONDS = 2.0


def mismatch(relays: list[LiveRelay]) -> str | None:
    """Any house may hold a message for any destination, so every relay needs the same notifiers."""
    everything = frozenset[str]().union(*(relay.sends_to for relay in relays))
    lacks = [
        f"{relay.owner} lacks {', '.join(sorted(everything - relay.sends_to)[:10])}"
        for relay in relays
        if relay.sends_to != everything
    ]
    return printable(f"relays are configured differently: {'; '.join(lacks)}") if lacks else None


class Leases:
    def __init__(self, store: LeaseStore, relay: LiveRelay) -> None:
        self._store = store
        self._relay = relay
        self._epochs: dict[int, int] = {}
        self._first_seen: list[Lease] = []
        self._mismatch: str | None = None
        self._deadline = -inf
        self.held = frozenset[int]()
        # Held, but another relay's share.
        self.surplus = frozenset[int]()
        # Whether a house of our share is still someone else's.
        self.waiting = True
        # Whether we have our share, and every other house that we may hold has an owner known to be alive.
        self.steady = False
        self.leads = False
        self.paused_destinations = frozenset[str]()

    @property
    def owner(self) -> str:
        return self._relay.owner

    @property
    def valid(self) -> bool:
        """A lease cannot fence a send, so each send checks this first."""
        return monotonic() < self._deadline

    async def check(self, chosen: frozenset[int] | None) -> None:
        self._first_seen = await self._store.leases()
        if chosen and max(chosen) >= (count := len(self._first_seen)):
            raise SettingsError(f"there is no house {max(chosen)}: this database has houses 0-{count - 1}")

    def want_none(self) -> None:
        self._relay = self._relay._replace(houses=frozenset())
        self.surplus = self.held

    async def renew(self) -> bool:
        """False if the houses were not ours all the while, so that what was read from them is stale."""
        began, store, relay = monotonic(), self._store, self._relay
        await store.heartbeat(relay, LEASE_SECONDS)
        relays, leases = await store.relays(), await store.leases()
        dealt = share(
            {lease.house_number: lease.owner for lease in leases}, {it.owner: it.houses for it in relays}
        )
        ours = {house for house, owner in dealt.items() if owner == self.owner} & self._relay.houses
        if free := [lease.house_number for lease in leases if lease.house_number in ours and not lease.owner]:
            await store.claim(self.owner, free, LEASE_SECONDS)
            leases = await store.leases()
        self.paused_destinations = await store.pauses()

        epochs = {lease.house_number: lease.epoch for lease in leases if lease.owner == self.owner}
        unbroken = self.valid and self._epochs.items() <= epochs.items()
        self._deadline = began + LEASE_SECONDS - MARGIN_SECONDS
        self._hold(epochs)
        self.surplus = self.held - (ours & self._relay.houses)
        self.waiting = not ours <= self.held
        self.steady = not self.waiting and all(
            lease.house_number not in relay.houses - self.held
            or (lease.owner and lease not in self._first_seen)
            for lease in leases
        )
        self.leads = all(self.owner <= other.owner for other in relays)
        if (found := mismatch(relays)) and found != self._mismatch:
            log.warning("%s", found)
        self._mismatch = found
        return unbroken

    async def release(self, houses: frozenset[int]) -> None:
        # Forgotten first: the write may take effect even if it seems to fail.
        self._hold({house: epoch for house, epoch in self._epochs.items() if house not in houses})
        self.surplus -= houses
        await self._store.release(self.owner, houses)

    async def leave(self) -> None:
        await self._store.leave(self.owner)

    def _hold(self, epochs: dict[int, int]) -> None:
        if epochs.keys() != self.held:
            log.info("relay %s holds houses: %s", self.owner, spell_houses(epochs))
        self._epochs, self.held = epochs, frozenset(epochs)
