"""What every contender is asked to do. The peers' environment imports this, so it needs no package."""

import json
import random
from dataclasses import asdict, dataclass, replace
from functools import cache
from urllib.parse import unquote, urlsplit

TASK_NAME = "order.paid"
ID_PREFIX = "01900000-0000-7000-8000-"  # with a counter, as long as a UUIDv7 and rising like one
ID_IN_PAYLOAD = slice(7, 43)
# For every contender's Kafka producer. They are also our defaults.
PRODUCER = {"acks": "all", "enable.idempotence": "true", "linger.ms": "0", "compression.type": "none"}


@dataclass(frozen=True)
class Job:
    sink: str = "kafka"
    database: str = "postgresql"
    count: int = 300_000  # messages that are timed
    size: int = 256
    keys: int = 0
    deletes: bool = False
    client: str = "httpx"  # a peer's HTTP client
    relays: int = 1
    concurrency: int = 0  # of our relay at its destination; 0 keeps the default
    destinations: int = 1
    ballast: str = ""  # the kind of rows that lie beside the work
    ballast_rows: int = 0
    schedules: int = 0
    watched: bool = False  # by a dashboard, with metrics on
    caller: str = "asyncpg"
    first: int = 0  # the number of the writers' first message
    writers: int = 1
    batch: int = 1  # messages a transaction
    rate: int = 0  # messages a second; 0 is flat out
    seconds: float = 0
    delayed: bool = False  # accept at once what then falls due at `rate`
    retention: int = 0  # seconds; 0 keeps the default
    sql: str = ""  # run on the database before the work starts

    @property
    def warm_up(self):
        return self.count // 3

    @property
    def backlog(self):
        return self.warm_up + self.count

    @property
    def fillers(self):
        """How many payloads differ in more than their id."""
        return 1000 if self.size < 2**20 else 5

    def scaled(self, scale):
        sizes = ("count", "keys", "destinations", "ballast_rows", "schedules")
        shrunk = {name: max(1, round(n * scale)) for name in sizes if (n := getattr(self, name))}
        return replace(self, **shrunk, seconds=self.seconds and max(0.5, self.seconds * scale))

    def key(self, number):
        return f"order-{number % self.keys}" if self.keys else None

    def message(self, number):
        """The task id, ordering key and payload of one message."""
        task_id = f"{ID_PREFIX}{number:012d}"
        payload = b'{"id":"%b","data":"%b"}' % (
            task_id.encode(),
            _filler(number % self.fillers, self.size - 55),
        )
        return task_id, self.key(number), payload

    def messages(self, first, count):
        return [self.message(number) for number in range(first, first + count)]

    def batches(self, size=1000):
        """The backlog."""
        for first in range(0, self.backlog, size):
            yield self.messages(first, min(size, self.backlog - first))


@dataclass(frozen=True)
class Place:
    """Where a job is done."""

    database: str = ""
    address: str = ""  # of the broker, the endpoint or the handler's log
    name: str = ""  # of the topic or exchange
    listen: str = ""  # where our relay serves its metrics
    number: int = 0  # which of the job's relays this is
    command: tuple[str, ...] = ()  # that starts Debezium's JVM


def encode(*records):
    return [json.dumps(asdict(record)) for record in records]


def headers(task_id):
    return {"task-id": task_id, "task-name": TASK_NAME}


def mysql_arguments(url):
    parts = urlsplit(url)
    account = {"user": unquote(parts.username), "password": unquote(parts.password or "")}
    return account | {"host": parts.hostname, "port": parts.port or 3306, "database": parts.path[1:]}


def tell(**fields):
    """Reports to the benchmark, which reads this process's output."""
    print(json.dumps(fields), flush=True)


@cache
def _filler(seed, size):
    return random.Random(seed).randbytes(size // 2 + 1).hex()[:size].encode()
