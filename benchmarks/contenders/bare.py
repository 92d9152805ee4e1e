"""A pipelined loop on a notifier's own client, with no database: the most that a relay could do."""

import asyncio
from itertools import batched

from benchmarks.contenders import senders
from benchmarks.workload import PRODUCER, TASK_NAME, headers, tell
from outbox import Kafka
from outbox.domain.delivery import Delivery
from outbox.infrastructure.notifiers.kafka import KafkaNotifier

IN_FLIGHT = {"rabbitmq": 1000, "rocketmq": 128, "http": 64}


async def relay(job, place):
    messages = job.messages(0, job.backlog)
    if job.client == "notifier":
        tell(settings={"client": "our Kafka notifier, fed from memory"})
        await kafka_notifier(place, messages)
    elif job.sink == "kafka":
        tell(settings={"client": "confluent-kafka, with delivery reports"})
        kafka(place, messages)
    elif job.sink == "handler":
        tell(settings={"client": "a plain call"})
        note = senders.handler_log(place)
        for task_id, _, payload in messages:
            note(task_id, TASK_NAME, payload)
            await asyncio.sleep(0)
    else:
        send, client = await senders.sender(job, place)
        tell(settings={"client": client, "in_flight": IN_FLIGHT[job.sink]})

        async def keep_sending(queue):
            for message in queue:
                await send(*message)

        await asyncio.gather(*map(keep_sending, [iter(messages)] * IN_FLIGHT[job.sink]))
    await asyncio.Event().wait()


async def kafka_notifier(place, messages):
    destination, notify = f"kafka:{place.name}", Kafka(place.name)
    notifier = KafkaNotifier({"bootstrap.servers": place.address} | PRODUCER)
    limits = notifier.limits(destination)
    deliveries = [
        Delivery(number, 0, destination, task_id, TASK_NAME, notify, key, None, payload, 0, 0, None, 0, 0)
        for number, (task_id, key, payload) in enumerate(messages)
    ]

    async def keep_sending(batches):
        for batch in batches:
            await notifier.send(batch, limits.timeout)

    await asyncio.gather(
        *map(keep_sending, [batched(deliveries, limits.batch, strict=False)] * limits.concurrency)
    )


def kafka(place, messages):
    def report(error, _):
        if error:
            raise SystemExit(error.str())

    producer = senders.kafka_producer(place)
    for number, (task_id, key, payload) in enumerate(messages):
        producer.produce(place.name, payload, key or task_id, headers=headers(task_id), on_delivery=report)
        if number % 1000 == 0:
            producer.poll(0)
            while len(producer) > 50_000:
                producer.poll(1)
    producer.flush()
