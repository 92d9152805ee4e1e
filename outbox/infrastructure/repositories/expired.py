"""Deleting rows that are past their retention."""

from datetime import timedelta
from itertools import accumulate

from outbox.domain.instants import micros
from outbox.domain.status import FINISHED
from outbox.infrastructure.databases.database import Database
from outbox.infrastructure.repositories.rows import chunks, grouped


class Expired:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def purge_messages(self, age: timedelta, most: int) -> int:
        purged = 0
        for status in FINISHED:
            if ids := await self._database.column(
                "expired_messages", status=[status], age=micros(age), most=most
            ):
                purged += await self._database.change("purge_messages", ids=ids)
        return purged

    async def purge_flows(self, age: timedelta, most: int) -> int:
        if not await self._database.rows("expired_flows", age=micros(age), most=1):
            return 0
        async with self._database.transaction() as session:
            flows = await session.rows("expired_flows", age=micros(age), most=1000)
            # Whole flows, until they add up to `most` steps.
            before = accumulate((steps for _, steps in flows), initial=0)
            flow_ids = [flow[0] for flow, total in zip(flows, before, strict=False) if total < most]
            if flow_ids:
                for ids in chunks(await session.column("step_ids", ids=flow_ids)):
                    await session.run("purge_steps", ids=ids)
                await session.run("purge_flows", ids=flow_ids)
        return len(flow_ids)

    async def purge_marks(self, age: timedelta, most: int) -> int:
        marks = await self._database.rows("expired_marks", age=micros(age), most=most)
        for consumer, ids in grouped((consumer, task_id) for consumer, task_id in marks).items():
            await self._database.run("purge_marks", consumer=consumer, ids=ids, age=micros(age))
        return len(marks)

    async def purge_bookkeeping(self) -> None:
        await self._database.run("purge_bookkeeping", age=micros(timedelta(days=1)))
