"""Everything that takes part in a run: a database, the destinations, three relays and three writers."""

import logging
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import outbox
from tests.servers import FaultProxy, MariaDB, Postgres
from tests.servers.process import PATIENCE

from .business import INTERRUPTIONS, Business
from .checker import check
from .consumers import CONSUMERS
from .programs import RelayProgram, WriterProgram

DATABASES = {"postgresql": Postgres, "mysql": MariaDB, "sqlite": None}
RELAYS = WRITERS = 3
STALLED_SECONDS = 90


class Stage:
    def __init__(
        self, database, rate, seed, logs, *, destinations=tuple(CONSUMERS), relay=("outbox",), retention="7d"
    ):
        """`relay` is the module, with its first arguments, that stands for the `outbox` command."""
        self.server = DATABASES[database] and DATABASES[database]()
        self.consumers = {name: CONSUMERS[name]() for name in destinations}
        self.relays, self.writers, self.database_proxies = [], [], {}
        self.logs = logs
        self._rate, self._seed, self._relay, self._retention = rate, seed, relay, retention
        self._business = None

    def __enter__(self):
        for client in "aiormq", "aio_pika":
            logging.getLogger(client).setLevel(logging.CRITICAL)  # the consumer's, on each crash
        self.logs.mkdir(parents=True, exist_ok=True)
        with ExitStack() as self._stack:
            self._open_database()
            for consumer in self.consumers.values():
                self._stack.enter_context(consumer.running())
            self._start_relays()
            routes = {name: consumer.route for name, consumer in self.consumers.items()}
            for number in range(WRITERS):
                writer = WriterProgram(f"writer{number}", self.url, routes, self._rate / WRITERS, self._seed)
                self.writers.append(self._start(writer))
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def ask(self, question):
        """Puts a question to the database, waiting for it if it is down."""
        deadline = time.monotonic() + 2 * PATIENCE
        while True:
            try:
                self._business = self._business or Business(self.url)
                return question(self._business)
            except INTERRUPTIONS:
                self._disconnect()
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def finish(self):
        """Ends the writers, lets the relays catch up unaided, and returns the entries and the findings."""
        for writer in self.writers:
            writer.kill()
        with Business(self.url) as business:
            business.lock_accounts()
        left, moved_at = None, time.monotonic()
        while left != 0 and time.monotonic() < moved_at + STALLED_SECONDS:
            time.sleep(0.5)
            for relay in self.relays:
                relay.start()
            before, left = left, self.ask(Business.undelivered)
            if left != before:
                moved_at = time.monotonic()
        # Or a broken relay could have a send in flight for a row that says delivered.
        for relay in self.relays:
            relay.stop()
        entries = self.ask(Business.entries)
        findings = check(entries, [it for consumer in self.consumers.values() for it in consumer.arrivals()])
        findings.violations["stuck in the table"] = self.ask(Business.undelivered_ids)
        findings.violations["relays that died"] = [it.name for it in self.relays for _ in range(it.deaths)]
        return entries, findings

    def _open_database(self):
        if self.server:
            self.url = self._stack.enter_context(self.server).new_database()
        else:
            folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="outbox-sqlite-"))
            self.url = f"sqlite:///{Path(folder, 'business.db')}"
        outbox.migrate(self.url)
        self._stack.callback(self._disconnect)
        self.ask(Business.install)

    def _start_relays(self):
        flags = [flag for consumer in self.consumers.values() for flag in consumer.flags]
        for number in range(RELAYS):
            name, url = f"relay{number}", self.url
            if self.server:
                proxy = self.database_proxies[name] = self._stack.enter_context(FaultProxy(self.server.port))
                url = proxy.url_for(url)
            command = [*self._relay, "relay", "--database", url, *flags]
            self.relays.append(self._start(RelayProgram(name, command, self._retention)))
        for relay in self.relays:
            relay.wait_until_at_work()

    def _start(self, program):
        self._stack.enter_context(program)
        self._stack.callback(lambda: (self.logs / f"{program.name}.log").write_text(program.log()))
        return program

    def _disconnect(self):
        if self._business:
            with suppress(*INTERRUPTIONS):
                self._business.connection.close()
        self._business = None
