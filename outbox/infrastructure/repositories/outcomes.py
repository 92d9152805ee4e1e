"""Writing what became of the messages that a relay sent."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from outbox.application.relay.ports import Outage
from outbox.domain import flow_progress
from outbox.domain.delivery import Delivery
from outbox.domain.instants import SECOND
from outbox.domain.retry import Verdict
from outbox.infrastructure.databases.database import Database
from outbox.infrastructure.databases.session import Session
from outbox.infrastructure.repositories.flows import Flows
from outbox.infrastructure.repositories.rows import chunks, grouped


async def unhold(session: Session, keys: Iterable[tuple[str, str]]) -> int:
    """Release the rows held on each destination and key."""
    released = 0
    for destination, its_keys in grouped(keys).items():
        for chunk in chunks(its_keys):
            released += await session.change("unhold", destination=destination, keys=chunk)
    return released


class Outcomes:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def acknowledge(self, messages: Sequence[Delivery], *, delete: bool) -> None:
        if freed := _freed_keys(messages):
            async with self._database.transaction() as session:
                await _acknowledge(session, messages, delete)
                await unhold(session, freed)
        else:
            await _acknowledge(self._database, messages, delete)

    async def acknowledge_steps(self, steps: Sequence[tuple[Delivery, str | None]]) -> set[str]:
        async with self._database.transaction() as session:
            locked = await flow_progress.acknowledge(
                Flows(session), {it.task_id: result for it, result in steps}
            )
            await unhold(session, _freed_keys([it for it, _ in steps if it.task_id not in locked]))
        return locked

    async def record_failures(self, failures: Sequence[tuple[Delivery, Verdict]]) -> None:
        alike = grouped(((it.destination, it.attempts, verdict), it) for it, verdict in failures)
        async with self._database.transaction() as session:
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

    async def report_outages(self, current: Sequence[Outage], ended: Collection[str]) -> None:
        for chunk in chunks(sorted(current)):
            outages = [
                it._asdict() | {"age": round(it.age * SECOND), "lifetime": round(it.lifetime * SECOND)}
                for it in chunk
            ]
            await self._database.run("report_outages", outages=outages)
        for destinations in chunks(ended):
            await self._database.run("end_outages", destinations=destinations)


async def _acknowledge(session: Session, messages: Sequence[Delivery], delete: bool) -> None:
    if delete:
        if plain := [message for message in messages if not message.role]:
            await session.run("acknowledge_by_deleting", **_sent(plain))
        messages = [message for message in messages if message.role]
    if messages:
        await session.run("acknowledge", **_sent(messages))


def _sent(messages: Sequence[Delivery]) -> dict[str, Any]:
    positions = [message.position for message in messages]
    return {"ids": [it.task_id for it in messages], "positions": positions, "last_position": max(positions)}


def _freed_keys(messages: Sequence[Delivery]) -> set[tuple[str, str]]:
    """Only a message that has failed can have rows held behind it."""
    return {
        (it.destination, it.ordering_key) for it in messages if it.setbacks and it.ordering_key is not None
    }
