"""The three destinations. Each stands behind a proxy, and keeps its arrivals in order."""

import asyncio
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from zlib import crc32

import aio_pika
from yarl import URL

from tests.servers import FaultProxy, KafkaBroker, RabbitBroker, free_port
from tests.servers.process import HOST, PATIENCE

from .checker import Arrival


class ProxiedKafka(KafkaBroker):
    """Advertises its proxy, which clients would otherwise leave after their first request."""

    def __init__(self):
        super().__init__()
        self.proxy = FaultProxy(self.port)

    def _prepare(self):
        super()._prepare()
        listeners = f"PLAINTEXT://{HOST}:{self.proxy.port},SASL_SSL://{self.sasl_address}"
        with (self.folder / "server.properties").open("a") as settings:
            print(f"advertised.listeners={listeners}", file=settings)


class KafkaConsumer:
    """Reads the topic at the end. The broker has stamped each record with the time of its arrival."""

    def __init__(self):
        self.server = ProxiedKafka()
        self.proxy = self.server.proxy
        self.flags = ["--kafka", f"{HOST}:{self.proxy.port}"]
        self.route = {"topic": "entries"}

    @contextmanager
    def running(self):
        with self.proxy, self.server:
            config = {"flush.messages": 1, "message.timestamp.type": "LogAppendTime"}
            self.server.new_topic(name="entries", config=config)
            yield

    def arrivals(self):
        return [
            Arrival(
                dict(it.headers())["task-id"].decode(), "kafka", crc32(it.value()), it.timestamp()[1] / 1000
            )
            for it in self.server.read("entries")
        ]


class RabbitConsumer:
    """Consumes a durable queue all through the run, and acknowledges only what it has noted."""

    def __init__(self):
        self.server = RabbitBroker()
        self.proxy = FaultProxy(self.server.port)
        self.flags = ["--rabbitmq", self.proxy.url_for(self.server.url)]
        self._arrivals, self._seen = [], set()
        self._finishing, self._abandoned = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._keep_consuming()), daemon=True)

    @contextmanager
    def running(self):
        with self.proxy, self.server:
            exchange, topic, self._queue = self.server.new_queue()
            self.route = {"exchange": exchange, "topic": topic}
            self._thread.start()
            try:
                yield
            finally:
                self._abandoned.set()
                self._thread.join(PATIENCE)

    def arrivals(self):
        self._finishing.set()
        self._thread.join(PATIENCE)
        if self._thread.is_alive():
            raise RuntimeError("RabbitMQ's queue could not be read to its end")
        return self._arrivals

    async def _keep_consuming(self):
        while not self._abandoned.is_set():
            # A crash of the broker surfaces as any of several errors, or as a cancelled call.
            with suppress(Exception, asyncio.CancelledError):
                async with aio_pika.Connection(URL(self.server.url)) as connection:
                    await connection.connect(timeout=10)
                    return await self._consume(await connection.channel())
            await asyncio.sleep(0.2)
        return None

    async def _consume(self, channel):
        queue = await channel.declare_queue(self._queue, passive=True)
        await channel.set_qos(prefetch_count=200)
        await queue.consume(self._note)
        while not (self._finishing.is_set() or self._abandoned.is_set()):
            await asyncio.sleep(0.2)
            await queue.declare(timeout=10)  # raises once the connection is gone
        # The queue is first in, first out, so everything else comes before this mark.
        self._ended = asyncio.Event()
        await channel.default_exchange.publish(aio_pika.Message(b"", type="end"), self._queue)
        await asyncio.wait_for(self._ended.wait(), PATIENCE)

    async def _note(self, message):
        if message.type == "end":
            self._ended.set()
        # The broker's own repeats are not the relay's duplicates.
        elif (task_id := message.headers["task-id"]) not in self._seen or not message.redelivered:
            self._seen.add(task_id)
            self._arrivals.append(Arrival(task_id, "rabbitmq", crc32(message.body), time.time()))
        with suppress(Exception):
            await message.ack()


class HttpConsumer(ThreadingHTTPServer):
    """Refuses one message in a hundred the first time, and everything while `overloaded`."""

    request_queue_size = 1024
    server = None
    flags = ()

    def __init__(self):
        super().__init__((HOST, free_port()), _Request)
        self.proxy = FaultProxy(self.server_port)
        self.route = {"url": f"http://{HOST}:{self.proxy.port}/entries"}
        self.overloaded = False
        self._arrivals, self._refused = [], set()

    @contextmanager
    def running(self):
        with self, self.proxy:
            threading.Thread(target=self.serve_forever, daemon=True).start()
            try:
                yield
            finally:
                self.shutdown()

    def arrivals(self):
        return list(self._arrivals)

    def answer(self, task_id, body):
        if self.overloaded:
            return 503
        if (checksum := crc32(body)) % 100 == 0 and task_id not in self._refused:
            self._refused.add(task_id)
            return 500
        self._arrivals.append(Arrival(task_id, "http", checksum, time.time()))
        return 204


class _Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        size = int(self.headers.get("content-length", -1))
        if size < 0 or len(body := self.rfile.read(size)) < size:
            raise ConnectionAbortedError
        self.send_response_only(self.server.answer(self.headers["webhook-id"], body))
        self.send_header("content-length", "0")
        self.end_headers()


CONSUMERS = {"kafka": KafkaConsumer, "rabbitmq": RabbitConsumer, "http": HttpConsumer}
