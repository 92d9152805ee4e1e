"""The operator's use cases, joined to a database. The command line and the dashboard share them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from outbox.application.repairs import Repairs
from outbox.application.reports import Reports
from outbox.domain.flow import StoredFlow, no_such_flow
from outbox.domain.text import check_name
from outbox.infrastructure.databases.database import Database
from outbox.infrastructure.databases.urls import open_database
from outbox.infrastructure.repositories.flows import Flows
from outbox.infrastructure.repositories.houses import Houses
from outbox.infrastructure.repositories.repairs import RepairRows
from outbox.infrastructure.repositories.reports import ReportRows
from outbox.infrastructure.repositories.schedules import Schedules
from outbox.infrastructure.repositories.schema import check_schema


class Operator:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.reports = Reports(ReportRows(database), Houses(database))
        self.repairs = Repairs(RepairRows(database))
        self.flows = Flows(database)
        self.schedules = Schedules(database)

    async def flow(self, flow_id: str) -> StoredFlow:
        check_name("a flow id", flow_id)
        if (flow := await self.flows.get(flow_id)) is None:
            raise no_such_flow(flow_id)
        return flow


@asynccontextmanager
async def operating(url: str) -> AsyncIterator[Operator]:
    database = open_database(url, timeout=120.0)
    try:
        await check_schema(database)
        yield Operator(database)
    finally:
        await database.pool.close()
