import asyncio
import json
import sqlite3
from datetime import timedelta

import asyncpg
from txoutbox import Relay, RelayConfig
from txoutbox.adapters.postgres import PostgresStorage
from txoutbox.adapters.sqlite import SqliteStorage

from benchmarks.contenders.senders import sender
from benchmarks.workload import headers, tell

CONFIG = {"batch_size": 1000, "concurrency": 1000, "publish_timeout": None, "poll_min": 0.001}


def options(job):
    # Its NOTIFY trigger fires for every row, so it is installed only where latency is measured.
    wakes = "outbox" if job.rate else None
    return {"strict_ordering": bool(job.keys), "delete_on_ack": job.deletes, "notify_channel": wakes}


def sqlite_path(place):
    return place.database.removeprefix("sqlite:///")


async def load(job, place):
    if job.database == "sqlite":
        SqliteStorage(sqlite_path(place)).create_schema()
        return
    conn = await asyncpg.connect(place.database)
    await PostgresStorage(conn, **options(job)).create_schema()
    for batch in job.batches(50_000):
        rows = [(place.name, key, payload, json.dumps(headers(task_id))) for task_id, key, payload in batch]
        await conn.copy_records_to_table(
            "outbox", records=rows, columns=["topic", "key", "payload", "headers"]
        )
    await conn.close()


async def relay(job, place):
    send, client = await sender(job, place)
    storage = await PostgresStorage.connect(place.database, min_size=3, **options(job))
    worker = Relay(
        storage, lambda m: send(m.headers["task-id"], m.key, m.payload), config=RelayConfig(**CONFIG)
    )
    if storage.notify_channel:
        await storage.listen(worker.wake)
    tell(settings=CONFIG | options(job) | {"client": client})
    async with worker:
        while True:
            await asyncio.sleep(1)
            if job.retention:
                await storage.purge(timedelta(seconds=job.retention))


async def writer(job, place):
    """It has no bulk insert."""
    if job.database == "sqlite":
        storage, conn = SqliteStorage(sqlite_path(place)), sqlite3.connect(sqlite_path(place))

        async def commit(messages):
            with conn:
                for task_id, key, payload in messages:
                    storage.insert(conn, place.name, payload, key=key, headers=headers(task_id))
    else:
        conn = await asyncpg.connect(place.database)
        storage = PostgresStorage(conn)

        async def commit(messages):
            async with conn.transaction():
                for task_id, key, payload in messages:
                    await storage.insert(conn, place.name, payload, key=key, headers=headers(task_id))

    return commit
