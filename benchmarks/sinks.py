"""Where messages arrive. A sink has an `address` and a `name`, and:

- `reset()` forgets what has arrived, and `count()` cheaply tells how much has since.
- `arrivals()` reads it all back, as (task id, content, time or None).
- `content(task_id, key, payload)` is what the content of that message should be.
"""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import aio_pika
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from benchmarks.workload import TASK_NAME
from tests import servers
from tests.servers import kafka, rocketmq
from tests.servers.process import unique
from tests.servers.supply import need

PATIENCE = 30
PARTITIONS = 6


class Kafka:
    def __init__(self, rig):
        self.address = rig.options.kafka or rig.enter_context(servers.KafkaBroker(["-Xmx1g"])).address
        self.name = unique("outbox_bench")
        self._client = {"bootstrap.servers": self.address, "log_level": 2}
        self._admin = AdminClient(self._client)
        config = {"message.timestamp.type": "LogAppendTime", "max.message.bytes": str(2**24)}
        self._admin.create_topics([NewTopic(self.name, PARTITIONS, config=config)])[self.name].result(
            PATIENCE
        )
        rig.callback(lambda: self._admin.delete_topics([self.name])[self.name].result(PATIENCE))
        if not rig.options.kafka:
            rig.versions["Kafka"] = kafka.VERSION
        self._warm_up(round(200_000 * rig.options.scale))

    def _warm_up(self, count):
        """So that the first contender does not meet a colder broker than the rest."""
        producer = Producer(self._client | {"batch.num.messages": 20, "queue.buffering.max.messages": 0})
        for number in range(count + PARTITIONS):
            producer.produce(self.name, bytes(256), partition=number % PARTITIONS)
        producer.flush(PATIENCE)

    def reset(self):
        self._starts = self._ends()
        for deleted in self._admin.delete_records(self._positions()).values():
            deleted.result(PATIENCE)

    def count(self):
        return sum(self._ends().values()) - sum(self._starts.values())

    def content(self, task_id, key, payload):
        return TASK_NAME.encode(), (key or task_id).encode(), payload

    def arrivals(self):
        left = self.count()
        with self._consumer(wait_ms=10) as consumer:
            while left > 0 and (messages := consumer.consume(min(left, 1000), PATIENCE)):
                left -= len(messages)
                for message in messages:
                    yield self._arrival(message, message.timestamp()[1] / 1000)

    @contextmanager
    def listening(self):
        """Fills a list with arrivals as a waiting consumer sees them: the broker's stamps are coarse."""
        arrivals, done = [], threading.Event()

        def listen(consumer):
            while (message := consumer.poll(0.5)) is not None or not done.is_set():
                if message is not None:
                    arrivals.append(self._arrival(message, time.time()))

        with self._consumer(wait_ms=100) as consumer, ThreadPoolExecutor(1) as thread:
            listener = thread.submit(listen, consumer)
            try:
                yield arrivals
            finally:
                done.set()
            listener.result()

    def _arrival(self, message, at):
        if message.error():
            raise KafkaException(message.error())
        headers = dict(message.headers() or ())
        return (
            headers.get("task-id", b"").decode(),
            (headers.get("task-name"), message.key(), message.value()),
            at,
        )

    def _consumer(self, wait_ms):
        settings = {"group.id": self.name, "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
        consumer = Consumer(self._client | settings | {"fetch.wait.max.ms": wait_ms})
        consumer.assign(self._positions())
        return closing(consumer)

    def _positions(self):
        return [TopicPartition(self.name, *start) for start in self._starts.items()]

    def _ends(self):
        latest = {
            TopicPartition(self.name, partition): OffsetSpec.latest() for partition in range(PARTITIONS)
        }
        return {
            key.partition: end.result(PATIENCE).offset
            for key, end in self._admin.list_offsets(latest).items()
        }


class RabbitMQ:
    def __init__(self, rig):
        self.address = rig.options.rabbitmq or rig.enter_context(servers.RabbitBroker()).url
        self.name = unique("outbox_bench")
        self._run = rig.enter_context(asyncio.Runner()).run
        # The loop stands still between calls, so it could not answer heartbeats.
        connection = self._run(aio_pika.connect(self.address, heartbeat=0))
        rig.callback(lambda: self._run(connection.close()))
        rig.versions["RabbitMQ"] = connection.transport.connection.server_properties["version"]
        channel = self._run(self._open(connection))
        exchange = self._run(channel.declare_exchange(self.name, durable=True))
        rig.callback(lambda: self._run(exchange.delete()))
        self._queue = self._run(channel.declare_queue(self.name, durable=True))
        rig.callback(lambda: self._run(self._queue.delete(if_unused=False, if_empty=False)))
        self._run(self._queue.bind(exchange, TASK_NAME))

    async def _open(self, connection):
        return await connection.channel()

    def reset(self):
        self._run(self._queue.purge())

    def count(self):
        return self._run(self._queue.declare()).message_count

    def content(self, task_id, key, payload):
        return TASK_NAME, aio_pika.DeliveryMode.PERSISTENT, payload

    def arrivals(self):
        async def take(count):
            async with self._queue.iterator(no_ack=True, timeout=PATIENCE) as messages:
                return [await anext(messages) for _ in range(count)]

        for message in self._run(take(self.count())):
            content = message.headers.get("task-name"), message.delivery_mode, message.body
            yield message.headers.get("task-id", ""), content, None


class RocketMQ:
    def __init__(self, rig):
        self._broker = rig.enter_context(servers.RocketBroker())
        self.address = self._broker.address
        rig.versions["RocketMQ"] = rocketmq.VERSION

    def reset(self):
        self.name = self._broker.new_topic()

    def count(self):
        port, code = self._broker._broker_port, rocketmq.GET_END_OFFSET
        ends = (rocketmq._request(port, code, topic=self.name, queueId=n) for n in range(rocketmq.QUEUES))
        return sum(int(end["offset"]) for end in ends)

    def content(self, task_id, key, payload):
        return TASK_NAME, payload

    def arrivals(self):
        for message in self._broker.read(self.name):
            yield (
                message.properties.get("task-id", ""),
                (message.properties.get("task-name"), message.body),
                None,
            )


class Log:
    """A file with a line for each message: its task id, task name and size. A handler writes one."""

    name = "bench"

    def __init__(self, rig):
        self._path = rig.folder / "handler.log"
        self._path.touch()
        self.address = str(self._path)

    def reset(self):
        self._path.write_bytes(b"")

    def count(self):
        with self._path.open("rb") as log:
            width = len(log.readline())
        return width and self._path.stat().st_size // width

    def content(self, task_id, key, payload):
        return [TASK_NAME, str(len(payload))]

    def arrivals(self):
        for line in self._path.read_text().split("\n")[:-1]:
            task_id, *content = line.split()
            yield task_id, content, None


class Receiver(servers.Nginx):
    """nginx, keeping that log."""

    modules, answer = "", "return 200;"

    def _prepare(self):
        folders = " ".join(
            f"{kind}_temp_path temp;" for kind in ("client_body", "fastcgi", "proxy", "scgi", "uwsgi")
        )
        self._write(
            "nginx.conf",
            f"{self.modules} daemon off; master_process off; pid nginx.pid; error_log stderr;",
            "events { worker_connections 16384; }",
            f"http {{ {folders} keepalive_requests 2000000000;",
            "log_format line '$http_webhook_id $http_task_name $content_length';",
            "access_log arrivals.log line buffer=64k flush=5ms;",
            f"server {{ listen 127.0.0.1:{self.port} backlog=4096; location / {{ {self.answer} }} }} }}",
        )


class SlowReceiver(Receiver):
    modules = "load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;"
    answer = "echo_read_request_body; echo_sleep 0.02; echo;"

    def install(self):
        super().install()
        need("libnginx-mod-http-echo")


class Http(Log):
    server = Receiver

    def __init__(self, rig):
        nginx = rig.enter_context(self.server())
        self.address, self._path = nginx.url, nginx.folder / "arrivals.log"


class SlowHttp(Http):
    server = SlowReceiver


KINDS = {
    "kafka": Kafka,
    "rabbitmq": RabbitMQ,
    "rocketmq": RocketMQ,
    "http": Http,
    "slow-http": SlowHttp,
    "handler": Log,
}
