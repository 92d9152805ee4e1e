"""`await send(task_id, key, payload)` on each client, for the bare loops and the Python peers."""

import asyncio
import os
import threading
import time
from pathlib import Path

from benchmarks.workload import PRODUCER, TASK_NAME, headers

# Few for httpx, whose pool slows as it grows.
HTTP_CONNECTIONS = {"httpx": 4, "aiohttp": 64}


async def sender(job, place):
    """Returns the function, and a description of its settings."""
    name = job.client if job.sink == "http" else job.sink
    clients = {client.__name__: client for client in (kafka, rabbitmq, rocketmq, httpx, aiohttp, pyqwest)}
    return await clients[name](job, place)


def kafka_producer(place):
    from confluent_kafka import Producer

    return Producer(
        {
            "bootstrap.servers": place.address,
            "partitioner": "murmur2_random",
            "socket.nagle.disable": True,
            "message.max.bytes": 2**24,
            "log_level": 3,
        }
        | PRODUCER
    )


def webhook_headers(task_id):
    return {
        "content-type": "application/json",
        "webhook-id": task_id,
        "webhook-timestamp": str(int(time.time())),
        "task-name": TASK_NAME,
    }


async def kafka(job, place):
    from confluent_kafka import KafkaException

    loop, producer, reports = asyncio.get_running_loop(), kafka_producer(place), []

    def settle(batch):
        for future, error in batch:
            future.set_exception(KafkaException(error)) if error else future.set_result(None)

    def poll():
        while True:
            if producer.poll(1):
                # One wake-up of the loop for all the reports, not one each.
                loop.call_soon_threadsafe(settle, reports.copy())
                reports.clear()

    def send(task_id, key, payload):
        future = loop.create_future()
        producer.produce(
            place.name,
            payload,
            key or task_id,
            headers=headers(task_id),
            on_delivery=lambda error, _: reports.append((future, error)),
        )
        return future

    threading.Thread(target=poll, daemon=True).start()
    return send, "confluent-kafka with a polling thread"


async def rabbitmq(job, place):
    import aio_pika

    connection = await aio_pika.connect(place.address)
    channel = await connection.channel(on_return_raises=True)
    exchange = await channel.get_exchange(place.name)

    def send(task_id, key, payload, _keep_open=connection):
        message = aio_pika.Message(payload, headers=headers(task_id), message_id=task_id, delivery_mode=2)
        return exchange.publish(message, TASK_NAME)

    return send, "aio-pika, persistent, mandatory, with confirms"


def rocketmq_client():
    os.environ["HOME"] = str(Path.cwd())  # importing it makes a log folder there
    import rocketmq
    from rocketmq.v5.util import Misc

    # It would find its own address by connecting a socket to a public one.
    Misc.get_local_ip = staticmethod(lambda: "127.0.0.1")
    return rocketmq


async def rocketmq(job, place):
    client = rocketmq_client()
    producer = client.Producer(client.ClientConfiguration(place.address, client.Credentials()), [place.name])
    producer.startup()

    def send(task_id, key, payload):
        message = client.Message()
        message.topic, message.body, message.keys = place.name, payload, task_id
        for header in headers(task_id).items():
            message.add_property(*header)
        return asyncio.wrap_future(producer.send_async(message))

    return send, "rocketmq-python-client, send_async"


def handler_log(place):
    """Returns a function that notes a message in the log, which is flushed often."""
    log, loop = Path(place.address).open("a"), asyncio.get_running_loop()  # noqa: SIM115

    def flush():
        log.flush()
        loop.call_later(0.005, flush)

    flush()
    return lambda task_id, task_name, payload: log.write(f"{task_id} {task_name} {len(payload)}\n")


async def pyqwest(job, place):
    from httpx import Request
    from pyqwest import HTTPTransport
    from pyqwest.httpx import AsyncPyqwestTransport

    transport = AsyncPyqwestTransport(HTTPTransport())

    async def send(task_id, key, payload):
        request = Request("POST", place.address, content=payload, headers=webhook_headers(task_id))
        response = await transport.handle_async_request(request)
        await response.aread()
        if not response.is_success:
            raise RuntimeError(f"nginx answered {response.status_code}")

    return send, "httpx requests on pyqwest's transport"


async def httpx(job, place):
    from httpx import AsyncClient

    client, slots = AsyncClient(trust_env=False), asyncio.Semaphore(HTTP_CONNECTIONS["httpx"])

    async def send(task_id, key, payload):
        async with slots:
            response = await client.post(place.address, content=payload, headers=webhook_headers(task_id))
        response.raise_for_status()

    return send, f"stock httpx, {HTTP_CONNECTIONS['httpx']} connections"


async def aiohttp(job, place):
    from aiohttp import ClientSession

    session, slots = ClientSession(raise_for_status=True), asyncio.Semaphore(HTTP_CONNECTIONS["aiohttp"])

    async def send(task_id, key, payload):
        async with (
            slots,
            session.post(place.address, data=payload, headers=webhook_headers(task_id)) as reply,
        ):
            await reply.read()

    return send, f"aiohttp, {HTTP_CONNECTIONS['aiohttp']} connections"
