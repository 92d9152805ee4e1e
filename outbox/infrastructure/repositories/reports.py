"""Reading the state of the outbox for an operator."""

from datetime import datetime

from outbox.application.reports import StoredOutage, Tally
from outbox.domain.filter import Filter
from outbox.domain.instants import instant
from outbox.domain.message import StoredMessage
from outbox.domain.status import UNFINISHED, Status
from outbox.infrastructure.databases.session import Session
from outbox.infrastructure.repositories.messages import Messages


class ReportRows:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def now(self) -> datetime:
        return instant(await self._session.value("now_micros"))

    async def tallies(self) -> list[Tally]:
        rows = await self._session.rows("count_unfinished", statuses=[{"status": [it]} for it in UNFINISHED])
        return [
            Tally(Status(status), destination, house, count, instant(min(accepted, released or accepted)))
            for status, destination, house, count, released, accepted in rows
        ]

    async def count_finished(self, status: Status, most: int) -> int:
        return int(await self._session.value("count_finished", status=[status], most=most))

    async def estimate_rows(self) -> int:
        return int(await self._session.value("estimate_rows") or 0)

    async def last_errors(self) -> dict[str, str]:
        # A retrying message's error is the fresher news, so it is read last.
        return {
            destination: error or "no reason was recorded"
            for status in (Status.DEAD, Status.RETRYING)
            for destination, error in await self._session.rows("last_errors", status=[status])
        }

    async def outages(self) -> dict[str, StoredOutage]:
        now = await self._session.value("now_micros")
        return {
            destination: StoredOutage(reason, instant(began), expires > now)
            for destination, reason, began, expires in await self._session.rows("outages")
        }

    async def search(self, where: Filter, limit: int) -> list[StoredMessage]:
        return await Messages(self._session).latest(where, limit, payloads=False)

    async def message(self, task_id: str) -> StoredMessage | None:
        return next(iter(await Messages(self._session).get([task_id])), None)

    async def blocker(self, message: StoredMessage) -> StoredMessage | None:
        task_id = message.ordering_key and await self._session.value(
            "first_blocker",
            ordering_key=message.ordering_key,
            destination=message.destination,
            position=message.position,
        )
        return await self.message(task_id) if task_id else None

    async def unfinished_parents(self, task_id: str) -> list[str]:
        return await self._session.column("unfinished_parents", task_id=task_id)
