"""The operator's use cases, joined to a database. The command line and the dashboard share them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from outbox.application.repairs import Repairs
from outbox.application.reports import Reports
from outbox.infrastructure.databases.database import Database
from outbox.infrastructure.databases.urls import open_database
from outbox.infrastructure.repositories.flows import Flows
from outbox.infrastructure.repositories.houses import Houses
from outbox.infrastructure.repositories.repairs import RepairRows
from outbox.infrastructure.repositories.reports import ReportRows
from outbox.infrastructure.repositories.schema import check_schema


class Operator:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.reports = Reports(ReportRows(database), Houses(database))
        self.repairs = Repairs(RepairRows(database))
        self.flows = Flows(database)


@asynccontextmanager
async def operating(url: str) -> AsyncIterator[Operator]:
    database = open_database(url, timeout=120.0)
    try:
        await check_schema(database)
        yield Operator(database)
    finally:
        await database.pool.close()
