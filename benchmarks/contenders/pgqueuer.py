"""PgQueuer keeps no order. It deletes a finished job and keeps its status in a log table."""

from datetime import timedelta

import asyncpg
import psycopg
from pgqueuer import Queries, QueueManager
from pgqueuer.db import SyncPsycopgDriver
from pgqueuer.queries import SyncQueries

from benchmarks.contenders.senders import sender
from benchmarks.workload import TASK_NAME, headers, tell

CONFIG = {"batch_size": 1000, "max_concurrent_tasks": 4000}


def jobs(messages):
    return {
        "entrypoint": [TASK_NAME] * len(messages),
        "payload": [payload for _, _, payload in messages],
        "priority": [0] * len(messages),
        "headers": [headers(task_id) for task_id, _, _ in messages],
    }


async def load(job, place):
    conn = await asyncpg.connect(place.database)
    queries = Queries.from_asyncpg_connection(conn)
    await queries.install()
    for batch in job.batches(10_000):
        await queries.enqueue(**jobs(batch))
    await conn.close()


async def relay(job, place):
    send, client = await sender(job, place)
    manager = QueueManager(Queries.from_asyncpg_pool(await asyncpg.create_pool(place.database, min_size=4)))

    @manager.entrypoint(TASK_NAME)
    async def deliver(queued):
        await send(queued.headers["task-id"], None, queued.payload)

    tell(settings=CONFIG | {"driver": "asyncpg pool", "log_aggregation_interval": 0, "client": client})
    await manager.run(**CONFIG, log_aggregation_interval=timedelta(0))


async def writer(job, place):
    if job.caller == "psycopg":
        conn = psycopg.connect(place.database, autocommit=True)
        queries = SyncQueries(SyncPsycopgDriver(conn))

        async def commit(messages):
            with conn.transaction():
                queries.enqueue(**jobs(messages))

        return commit

    if job.caller == "asyncpg":
        conn = await asyncpg.connect(place.database)
        queries = Queries.from_asyncpg_connection(conn)
    else:
        conn = await psycopg.AsyncConnection.connect(place.database, autocommit=True)
        queries = Queries.from_psycopg_connection(conn)

    async def commit(messages):
        async with conn.transaction():
            await queries.enqueue(**jobs(messages))

    return commit
