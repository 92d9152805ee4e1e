"""Debezium reads the write-ahead log, so it keeps order and writes no status."""

import os
from urllib.parse import unquote, urlsplit

import asyncpg

from benchmarks.workload import PRODUCER, TASK_NAME, tell

TABLE = """
CREATE TABLE outbox (
    id text PRIMARY KEY, aggregatetype text, aggregateid text, type text, payload bytea
);
CREATE PUBLICATION outbox FOR TABLE outbox WITH (publish = 'insert')
"""
INSERT = (
    "INSERT INTO outbox SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::bytea[])"
)
JVM = ["-Xms512m", "-Xmx512m", "-XX:+UseParallelGC"]


def tuning(job):
    return {
        "max.batch.size": 8192,
        "max.queue.size": 32768,
        "poll.interval.ms": 1 if job.rate else 10,
        "record.processing.threads": 1,
        "producer.batch.size": 262144,
    }


async def load(job, place):
    conn = await asyncpg.connect(place.database)
    await conn.execute(TABLE)
    await conn.execute("SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')")
    commit = await writer(job, place)
    for batch in job.batches():
        await commit(batch)


async def relay(job, place):
    url = urlsplit(place.database)
    properties = {
        "name": "outbox",
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
        "database.hostname": url.hostname,
        "database.port": url.port or 5432,
        "database.user": unquote(url.username),
        "database.dbname": url.path[1:],
        "plugin.name": "pgoutput",
        "slot.name": url.path[1:],
        "publication.name": "outbox",
        "publication.autocreate.mode": "disabled",
        "snapshot.mode": "no_data",
        "topic.prefix": "outbox",
        "table.include.list": "public.outbox",
        "transforms": "router",
        "transforms.router.type": "io.debezium.transforms.outbox.EventRouter",
        "transforms.router.route.topic.replacement": "${routedByValue}",
        "transforms.router.table.fields.additional.placement": "type:header:task-name",
        "producer.bootstrap.servers": place.address,
        **{f"producer.{name}": value for name, value in PRODUCER.items()},
        **tuning(job),
    }
    tell(settings=tuning(job) | {"jvm": " ".join(JVM), "client": "kafka-clients, batches overlapped"})
    java, *arguments = place.command
    command = [java, *JVM, *arguments, *(f"{name}={value}" for name, value in properties.items())]
    os.execve(java, command, os.environ | {"PGPASSWORD": unquote(url.password or "")})


async def writer(job, place):
    conn = await asyncpg.connect(place.database)

    async def commit(messages):
        rows = [
            (task_id, place.name, key or task_id, TASK_NAME, payload) for task_id, key, payload in messages
        ]
        async with conn.transaction():
            await conn.execute(INSERT, *zip(*rows, strict=True))

    return commit
