"""`migrate`, for a URL or for the caller's connection."""

from typing import Any

from outbox.infrastructure.connections.caller import Caller, run_now
from outbox.infrastructure.connections.drivers import async_caller, sync_caller
from outbox.infrastructure.databases.session import Session
from outbox.infrastructure.repositories.schema import upgrade


def migrate(database: str | Any, *, house_count: int | None = None) -> list[int]:
    """Install or upgrade the tables, and return the versions applied.

    Given a connection, this joins its transaction, which you then commit.
    """
    if not isinstance(database, str):
        return run_now(_migrate_through(sync_caller(database), house_count))
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    # On a thread, as this one may already be running an event loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, migrate_async(database, house_count=house_count)).result()


async def migrate_async(database: str | Any, *, house_count: int | None = None) -> list[int]:
    """`migrate`, for a URL or an async connection."""
    if not isinstance(database, str):
        return await _migrate_through(async_caller(database), house_count)
    from outbox.infrastructure.databases.urls import open_database

    own = open_database(database, size=1, timeout=3600, create=True)
    try:
        async with own.transaction() as session:
            return await upgrade(session, house_count)
    finally:
        await own.pool.close()


async def _migrate_through(caller: Caller, house_count: int | None) -> list[int]:
    session = Session(caller)
    if await caller.join():
        return await upgrade(session, house_count)
    await session.run("begin")
    try:
        applied = await upgrade(session, house_count)
    except BaseException:
        await caller.execute("ROLLBACK", ())
        raise
    await caller.execute("COMMIT", ())
    return applied
