"""Writing what became of the messages that a relay sent."""

from collections.abc import Collection, Sequence
from typing import Any

from outbox.application.relay.ports import Outage
from outbox.domain import flow_progress
from outbox.domain.delivery import Delivery
from outbox.domain.instants import SECOND
from outbox.domain.retry import Verdict
from outbox.domain.status import Role
from outbox.infrastructure.databases.database import Database
from outbox.infrastructure.repositories.flows import Flows
from outbox.infrastructure.repositories.holding import unhold
from outbox.infrastructure.repositories.locks import locked_elsewhere
from outbox.infrastructure.repositories.rows import chunks, grouped


class Outcomes:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def acknowledge(self, messages: Sequence[Delivery], *, delete: bool) -> None:
        statement = "acknowledge_by_deleting" if delete else "acknowledge"
        if freed := _freed_keys(messages):
            async with self._database.transaction() as session:
                await session.run(statement, **_sent(messages))
                await unhold(session, freed)
        else:
            await self._database.run(statement, **_sent(messages))

    async def acknowledge_tracked(self, sent: Sequence[tuple[Delivery, str | None]]) -> set[str]:
        results = {it.task_id: result for it, result in sent if it.role == Role.STEP}
        runs = [it for it, _ in sent if it.role != Role.STEP]
        async with self._database.transaction() as session:
            locked = await flow_progress.acknowledge(Flows(session), results)
            locked |= await locked_elsewhere(session, [it.task_id for it in runs])
            if free := [it for it in runs if it.task_id not in locked]:
                await session.run("acknowledge", **_sent(free))
            await unhold(session, _freed_keys([it for it, _ in sent if it.task_id not in locked]))
        return locked

    async def record_failures(self, failures: Sequence[tuple[Delivery, Verdict]]) -> set[str]:
        async with self._database.transaction() as session:
            locked = await locked_elsewhere(session, [it.task_id for it, _ in failures if it.role])
            free = ((it, verdict) for it, verdict in failures if it.task_id not in locked)
            alike = grouped(((it.destination, it.attempts, verdict), it) for it, verdict in free)
            for (destination, attempts_before, verdict), messages in alike.items():
                await session.run(
                    "give_up" if verdict.wait is None else "back_off",
                    **_sent(messages),
                    destination=destination,
                    attempts_before=attempts_before,
                    attempts=verdict.attempts,
                    reason=verdict.reason,
                    wait=round((verdict.wait or 0) * SECOND),
                )
        return locked

    async def report_outages(self, current: Sequence[Outage], ended: Collection[str]) -> None:
        for chunk in chunks(sorted(current)):
            outages = [
                it._asdict() | {"age": round(it.age * SECOND), "lifetime": round(it.lifetime * SECOND)}
                for it in chunk
            ]
            await self._database.run("report_outages", outages=outages)
        for destinations in chunks(ended):
            await self._database.run("end_outages", destinations=destinations)


def _sent(messages: Sequence[Delivery]) -> dict[str, Any]:
    positions = [message.position for message in messages]
    return {"ids": [it.task_id for it in messages], "positions": positions, "last_position": max(positions)}


def _freed_keys(messages: Sequence[Delivery]) -> set[tuple[str, str]]:
    """Only a message that has failed can have rows held behind it."""
    return {
        (it.destination, it.ordering_key) for it in messages if it.setbacks and it.ordering_key is not None
    }
