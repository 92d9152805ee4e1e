"""faststream-outbox keeps no order, and deletes what it has delivered."""

import asyncio

import asyncpg
from faststream_outbox import OutboxBroker, make_outbox_table
from sqlalchemy import MetaData
from sqlalchemy.ext.asyncio import create_async_engine

from benchmarks.contenders.senders import sender
from benchmarks.workload import ID_IN_PAYLOAD, TASK_NAME, tell

TABLE = make_outbox_table(MetaData())
CONFIG = {"fetch_batch_size": 2000, "terminal_flush_batch_size": 100}
# A bulk publish shares its headers, so the task id is read from the payload.
HEADERS = {"task-name": TASK_NAME}


def connect(place):
    url = "postgresql+asyncpg://" + place.database.partition("://")[2]
    engine = create_async_engine(url, pool_size=0)
    return engine, OutboxBroker(engine, outbox_table=TABLE, logger=None, apply_types=False, serializer=None)


async def load(job, place):
    engine, _ = connect(place)
    async with engine.begin() as conn:
        await conn.run_sync(TABLE.metadata.create_all)
    conn = await asyncpg.connect(place.database)
    for batch in job.batches(50_000):
        rows = [(TASK_NAME, payload, f'{{"task-name": "{TASK_NAME}"}}') for _, _, payload in batch]
        await conn.copy_records_to_table("outbox", records=rows, columns=["queue", "payload", "headers"])


async def relay(job, place):
    send, client = await sender(job, place)
    engine, broker = connect(place)
    # A worker awaits one send at a time and holds a connection, so it gets most of the server's.
    async with engine.connect() as conn:
        connections = int((await conn.exec_driver_sql("SHOW max_connections")).scalar())
    config = CONFIG | {"max_workers": min(160, connections * 4 // 5)}

    async def undecoded(message):
        return message.body

    @broker.subscriber(TASK_NAME, decoder=undecoded, **config)
    async def deliver(payload):
        await send(payload[ID_IN_PAYLOAD].decode(), None, payload)

    await broker.start()
    tell(settings=config | {"apply_types": False, "logger": None, "client": client})
    await asyncio.Event().wait()


async def writer(job, place):
    engine, broker = connect(place)
    conn = await engine.connect()

    async def commit(messages):
        publish = broker.publish if len(messages) == 1 else broker.publish_batch
        async with conn.begin():
            await publish(
                *(payload for *_, payload in messages), queue=TASK_NAME, session=conn, headers=HEADERS
            )

    return commit
