"""Writes one invoice for each order, however often Kafka delivers its message."""

import asyncio
import json
import os
from contextlib import closing, suppress

from confluent_kafka import Consumer, KafkaException, Message
from store import Invoice, sessions

from outbox.aio import receive_once


async def invoice(record: Message) -> None:
    task_id = dict(record.headers())["task-id"].decode()
    async with sessions.begin() as session:
        # The mark and the invoice commit together, or neither does.
        is_new = await receive_once(session, "invoicing", task_id)
        if is_new:
            session.add(Invoice(**json.loads(record.value())))
    print("invoiced" if is_new else "skipped", task_id, flush=True)


async def consume() -> None:
    settings = {
        "bootstrap.servers": os.environ["KAFKA"],
        "group.id": os.environ.get("KAFKA_GROUP", "invoicing"),
        "auto.offset.reset": "earliest",
        "enable.auto.offset.store": False,
    }
    with closing(Consumer(settings)) as consumer:
        consumer.subscribe(["shop-orders"])
        while True:
            if (record := await asyncio.to_thread(consumer.poll, 0.5)) is None:
                continue
            if record.error():
                raise KafkaException(record.error())
            await invoice(record)
            # Only after the commit, so that a crash repeats a message and never skips one.
            consumer.store_offsets(record)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(consume())
