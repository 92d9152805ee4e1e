"""An application that writes until it is killed: `python -m tests.chaos.writer URL ROUTES RATE SEED`."""

import json
import sys
import time
from datetime import timedelta
from itertools import count
from random import Random
from zlib import crc32

from outbox import (
    Flow,
    Http,
    Kafka,
    RabbitMQ,
    Step,
    TaskMessage,
    accept_flow,
    accept_task_message,
    accept_task_messages,
)

from .business import ACCOUNTS, INTERRUPTIONS, Business
from .checker import Entry

NOTIFY = {"kafka": Kafka, "rabbitmq": RabbitMQ, "http": Http}
SHARES = {"kafka": 92, "rabbitmq": 4, "http": 4}
DIAMOND = {"open": (), "left": ("open",), "right": ("open",), "close": ("left", "right")}


class Writer:
    def __init__(self, routes, rate, seed):
        self._notify = {name: NOTIFY[name](**fields) for name, fields in routes.items()}
        self._rate, self._random = rate, Random(seed)
        self._ids = (f"{seed}-{number}" for number in count())

    def keep_writing(self, business):
        next_at = time.monotonic()
        while True:
            written = self._transaction(business)
            next_at = max(next_at, time.monotonic() - 1) + written / self._rate
            time.sleep(max(0, next_at - time.monotonic()))

    def _transaction(self, business):
        """Returns how many messages it committed."""
        random, connection = self._random, business.connection
        self._began = time.time()
        self._account = 0 if random.random() < 0.2 else random.randrange(ACCOUNTS)
        self._entries = []
        size = random.choice([1, 1, 3, 10, random.randint(1, int(self._rate / 3) + 1)])
        with_flow = random.random() < 0.1
        self._numbers = iter(business.draw_numbers(self._account, size + with_flow * len(DIAMOND)))

        messages = [self._message(next(self._ids), self._notify) for _ in range(size)]
        if size > 3:
            accept_task_messages(connection, messages)
        else:
            for message in messages:
                accept_task_message(connection, message)
        if with_flow:
            accept_flow(connection, self._flow())
        business.record(self._entries)

        if random.random() < 0.02:
            time.sleep(0.3)  # so that later positions commit first
        if random.random() < 0.1:
            connection.rollback()
            return 0
        connection.commit()
        return len(self._entries)

    def _flow(self):
        flow_id, steps = next(self._ids), []
        for name, after in DIAMOND.items():
            # RabbitMQ's consumer may see a parent long after the broker took it, so it gets only last steps.
            destinations = [it for it in self._notify if it != "rabbitmq" or name == "close"]
            parents = " ".join(f"{flow_id}:{parent}" for parent in after)
            message = self._message(f"{flow_id}:{name}", [self._random.choice(destinations)], parents)
            steps.append(Step(name, message, after=after))
        return Flow("diamond", steps, flow_id=flow_id)

    def _message(self, task_id, destinations, parents=""):
        random = self._random
        [destination] = random.choices(list(destinations), [SHARES[it] for it in destinations])
        key = random.choice([None, "hot", f"cold-{random.randrange(100)}", f"cold-{random.randrange(100)}"])
        key = key and f"{self._account}-{key}"
        delay = random.uniform(0.5, 4) if not parents and random.random() < 0.02 else 0
        payload = random.randbytes(50_000 if random.random() < 0.0005 else 128).hex().encode()
        self._entries.append(
            Entry(task_id, destination, crc32(payload), key, next(self._numbers), self._began, delay, parents)
        )
        return TaskMessage(
            "entry.written",
            self._notify[destination],
            payload,
            task_id=task_id,
            ordering_key=key,
            delay=timedelta(seconds=delay) if delay else None,
        )


if __name__ == "__main__":
    url, routes, rate, seed = sys.argv[1:]
    writer = Writer(json.loads(routes), float(rate), seed)
    while True:
        try:
            with Business(url) as business:
                writer.keep_writing(business)
        except INTERRUPTIONS as error:
            # The commit may have happened or not. The business table knows.
            print(repr(error), flush=True)
            time.sleep(0.2)
