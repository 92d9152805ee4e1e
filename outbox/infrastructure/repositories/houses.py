"""Relays and their leases."""

from collections.abc import Collection

import orjson

from outbox.application.relay.ports import Lease, LiveRelay
from outbox.domain.instants import SECOND
from outbox.infrastructure.databases.session import Session


class Houses:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def heartbeat(self, relay: LiveRelay, seconds: float) -> None:
        await self._session.run(
            "heartbeat",
            owner=relay.owner,
            houses=sorted(relay.houses),
            sends_to=sorted(relay.sends_to),
            lease=round(seconds * SECOND),
        )

    async def relays(self) -> list[LiveRelay]:
        return [
            LiveRelay(owner, frozenset(orjson.loads(houses)), frozenset(orjson.loads(sends_to)))
            for owner, houses, sends_to in await self._session.rows("relays")
        ]

    async def leases(self) -> list[Lease]:
        return [Lease(*row) for row in await self._session.rows("houses")]

    async def claim(self, owner: str, houses: Collection[int], seconds: float) -> None:
        await self._session.run("claim_houses", owner=owner, houses=houses, lease=round(seconds * SECOND))

    async def release(self, owner: str, houses: Collection[int]) -> None:
        await self._session.run("release_houses", owner=owner, houses=houses)

    async def leave(self, owner: str) -> None:
        await self._session.run("leave", owner=owner)

    async def pauses(self) -> frozenset[str]:
        return frozenset(await self._session.column("pauses"))
