"""Rows that are out of the scan until a time, or until their key is free."""

from collections.abc import Collection
from itertools import groupby
from operator import itemgetter
from uuid import uuid4

from outbox.application.relay.ports import Sweep
from outbox.domain.instants import SECOND
from outbox.domain.status import Status
from outbox.infrastructure.databases.database import Database
from outbox.infrastructure.databases.session import Row, Session
from outbox.infrastructure.repositories.holding import MOST_RELEASED, unhold
from outbox.infrastructure.repositories.rows import grouped

BATCH = 500
SWEEP_PAGE = 2000


class Due:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def next_due(self, houses: Collection[int]) -> float | None:
        house_rows = [{"house_number": house} for house in houses]
        wait = await self._database.value("next_due", houses=houses, house_rows=house_rows)
        return None if wait is None else wait / SECOND

    async def promote(self, houses: Collection[int]) -> int:
        async with self._database.transaction() as session:
            due = await session.rows("due", houses=houses, most=BATCH)
            moved = 0
            for status, rows in grouped((row[1], row) for row in due).items():
                ids = [row[0] for row in rows]
                if status == Status.DELAYED:
                    moved += await session.change("release", ids=ids, drawn=await _draw(session, rows))
                elif status == Status.RETRYING:
                    moved += await session.change("come_back", ids=ids)
                else:
                    moved += await session.change(
                        "time_out", ids=ids, reason="its consumer did not report in time"
                    )
        return moved

    async def sweep(self, houses: Collection[int], resume: tuple[str, str] | None) -> Sweep:
        key, destination = resume or ("", "")
        async with self._database.transaction() as session:
            page = await session.rows(
                "blocking_page", houses=houses, ordering_key=key, destination=destination, most=SWEEP_PAGE
            )
            # A line whose first row is only held has lost the message that it waited for.
            firsts = (next(rows) for _, rows in groupby(page, itemgetter(0, 1)))
            ids = [task_id for _, _, task_id, held_by_us in firsts if held_by_us]
            orphans = await session.rows("unblocked_keys", ids=ids) if ids else ()
            released = await unhold(session, ((row[0], row[1]) for row in orphans))
        if released == MOST_RELEASED:
            return Sweep(released, resume)
        return Sweep(released, (page[-1][0], page[-1][1]) if len(page) == SWEEP_PAGE else None)


async def _draw(session: Session, rows: list[Row]) -> list[dict[str, object]]:
    """New positions, in order, for the rows that have a key."""
    if not (keyed := [task_id for task_id, _, key in rows if key is not None]):
        return []
    prefix = uuid4()
    placeholders = [{"task_id": f"{prefix}:{index}"} for index in range(len(keyed))]
    positions = sorted(await session.column("draw_positions", count=len(keyed), placeholders=placeholders))
    return [
        {"task_id": task_id, "position": position} for task_id, position in zip(keyed, positions, strict=True)
    ]
