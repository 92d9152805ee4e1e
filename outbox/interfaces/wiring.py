"""Joins a relay's parts to their adapters, and takes them apart again."""

import asyncio
import os
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import NamedTuple

from outbox.application.pace import Chore
from outbox.application.relay.leases import Leases
from outbox.application.relay.ports import LiveRelay
from outbox.application.relay.supervisor import Supervisor
from outbox.application.retention import Retention
from outbox.application.scheduler import Scheduler
from outbox.domain.errors import DatabaseError
from outbox.domain.handlers import Handlers
from outbox.domain.house import MAX_HOUSE_COUNT
from outbox.infrastructure.databases.database import Database
from outbox.infrastructure.databases.dialects import POSTGRESQL
from outbox.infrastructure.databases.urls import open_database
from outbox.infrastructure.repositories.expired import Expired
from outbox.infrastructure.repositories.flows import Flows
from outbox.infrastructure.repositories.houses import Houses
from outbox.infrastructure.repositories.relay_store import RelayStore
from outbox.infrastructure.repositories.schedules import DueSchedules
from outbox.infrastructure.repositories.schema import check_schema
from outbox.interfaces.monitoring import Monitoring
from outbox.interfaces.notifiers import build_notifiers, sends_to
from outbox.interfaces.settings import Policies, Settings

# Short enough for a second try within one lease.
LEASE_TIMEOUT = 3.0


class Running(NamedTuple):
    supervisor: Supervisor
    database: Database


@asynccontextmanager
async def running(settings: Settings, handlers: Handlers | None) -> AsyncIterator[Running]:
    chosen, retention = settings.house_list(), settings.retention_period()
    policies, monitoring = Policies(settings.destinations), Monitoring(settings)
    async with AsyncExitStack() as stack:
        database = open_database(settings.database, size=6)
        # Apart, so that no amount of other work delays a renewal.
        lease_database = open_database(settings.database, size=1, timeout=LEASE_TIMEOUT)
        stack.push_async_callback(database.pool.close)
        stack.push_async_callback(lease_database.pool.close)

        notifiers = build_notifiers(settings, handlers, Flows(database).earlier_results, policies)
        for notifier in set(notifiers.values()):
            stack.push_async_callback(notifier.close)

        await check_schema(database)
        owner = f"{socket.gethostname()[:100]}-{os.getpid()}-{secrets.token_hex(4)}"
        relay = LiveRelay(owner, chosen or frozenset(range(MAX_HOUSE_COUNT)), sends_to(settings, handlers))
        leases = Leases(Houses(lease_database), relay)
        await leases.check(chosen)

        bell = None
        if database.pool.dialect is POSTGRESQL:
            from outbox.infrastructure.databases.bell import PostgresBell

            bell = PostgresBell(lease_database.pool)
            stack.push_async_callback(bell.close)

        chores: dict[str, Chore] = {"purging": Retention(Expired(database), leases, retention)}
        chores["scheduling"] = Scheduler(DueSchedules(database), lambda: supervisor.wake())
        supervisor = Supervisor(
            RelayStore(database),
            leases,
            monitoring.watch(notifiers),
            policies,
            delete=not retention,
            bell=bell,
            chores=chores,
        )
        await stack.enter_async_context(monitoring.serving(supervisor))
        stack.push_async_callback(_stop, supervisor, database, lease_database)
        await supervisor.start()
        yield Running(supervisor, database)


async def _stop(supervisor: Supervisor, *databases: Database) -> None:
    try:
        await supervisor.finish()
    finally:
        # A driver answers a cancellation by waiting for its server, so a call that lingers is cut off.
        if tasks := supervisor.cancel():
            _, lingering = await asyncio.wait(tasks, timeout=0.5)
            for database in databases:
                database.pool.abort()
            if lingering:
                supervisor.cancel()
                await asyncio.wait(lingering, timeout=2)
    with suppress(DatabaseError):
        await supervisor.leases.leave()
