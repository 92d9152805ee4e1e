"""The servers, databases and processes of one benchmark run. Each starts when first needed."""

import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pymysql

from benchmarks import sinks
from benchmarks.workload import Place, encode, mysql_arguments
from tests import servers
from tests.servers.process import unique
from tests.servers.supply import java, program

ROOT = Path(__file__).parents[1]
CACHE = ROOT / ".cache" / "benchmarks"
PINS = ROOT / "requirements" / "peers.txt"
PYTHON_PEERS = ("txoutbox", "pgqueuer", "faststream", "debezium")
DEBEZIUM = "3.7.1.Final"
# None of these weakens durability.
POSTGRES = {"wal_level": "logical", "shared_buffers": "1GB", "max_wal_size": "4GB", "max_connections": 200}
MARIADB = {"innodb_buffer_pool_size": "1G"}


class Failure(Exception):
    """A contender crashed, stalled or delivered the wrong thing."""


class Contender(subprocess.Popen):
    def answer(self, field):
        """Waits until it tells this field."""
        for line in self.stdout:
            if line.startswith(f'{{"{field}"'):
                return json.loads(line)[field]
        raise Failure(f"exited with status {self.wait()}")

    def peak_megabytes(self):
        return peak_megabytes(self.pid)

    def __exit__(self, *_):
        self.terminate()
        try:
            self.wait(30)
        finally:
            self.kill()
            self.stdout.close()


class Rig(ExitStack):
    def __init__(self, options):
        super().__init__()
        self.options = options
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="outbox-benchmarks-")))
        self.versions = {}
        self._sinks, self._loaded = {}, {}

    def sink(self, job):
        if job.sink not in self._sinks:
            self._sinks[job.sink] = sinks.KINDS[job.sink](self)
        return self._sinks[job.sink]

    def start(self, contender, action, job, place):
        python = self._peers_python if contender in PYTHON_PEERS else sys.executable
        if contender == "debezium":
            place = replace(place, command=self._debezium_command)
        return self.spawn(python, "-m", "benchmarks.contenders", contender, action, *encode(job, place))

    def spawn(self, *command):
        # The user's own OUTBOX_* settings must not redirect the benchmark.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OUTBOX_")}
        environment["PYTHONPATH"] = str(ROOT)
        return Contender(command, cwd=self.folder, env=environment, stdout=subprocess.PIPE, text=True)

    @contextmanager
    def prepared(self, contender, job):
        """A place with the contender's tables and the job's backlog, and nothing yet at the sink."""
        sink = self.sink(job)
        sink.reset()
        place = Place(address=sink.address, name=sink.name)
        with ExitStack() as stack:
            if contender == "bare":
                url = ""
            elif job.database != "postgresql" or contender == "debezium" or job.sink == "rocketmq":
                # No copy would do: a replication slot is not copied, and RocketMQ's topic is new each time.
                url = stack.enter_context(self.database(job.database))
                self._load(contender, job, replace(place, database=url))
            elif job.ballast == "delivered":  # too big to copy, so each run replaces only the backlog
                url = self._kept(contender, replace(job, count=0), place)
                self._load(contender, job, replace(place, database=url))
            else:
                url = stack.enter_context(self.database("postgresql", self._kept(contender, job, place)))
            if job.sql:
                execute(url, job.sql.format(database=name_of(url)))
            yield replace(place, database=url)

    @contextmanager
    def database(self, kind, template=None):
        name = unique("outbox_bench")
        if kind == "sqlite":
            with tempfile.TemporaryDirectory(dir=self.folder) as folder:
                yield f"sqlite:///{folder}/{name}.db"
            return
        server = self._postgresql if kind == "postgresql" else self._mysql
        source = f" TEMPLATE {name_of(template)} STRATEGY FILE_COPY" if template else ""
        execute(server, f"CREATE DATABASE {name}{source}")
        try:
            yield urlsplit(server)._replace(path=f"/{name}").geturl()
        finally:
            if kind == "postgresql":  # a database cannot be dropped while its slot is being read
                slots = f"pg_replication_slots WHERE database = '{name}'"
                execute(server, f"SELECT count(pg_terminate_backend(active_pid, 5000)) FROM {slots}")
            execute(server, f"DROP DATABASE {name}" + (" WITH (FORCE)" if kind == "postgresql" else ""))

    def _kept(self, contender, job, place):
        """A database that is loaded once, for every job that differs only in how it is relayed."""
        loaded = replace(job, deletes=False, client="", relays=1, concurrency=0, watched=False, sql="")
        if (contender, loaded) not in self._loaded:
            url = self.enter_context(self.database("postgresql"))
            self._load(contender, job, replace(place, database=url))
            self._loaded[contender, loaded] = url
        return self._loaded[contender, loaded]

    def _load(self, contender, job, place):
        with self.start(contender, "load", job, place) as loader:
            if loader.wait():
                raise Failure("could not load its backlog")
        if job.database == "postgresql" and (job.count or job.ballast):
            execute(place.database, "VACUUM ANALYZE")

    def _given(self, *schemes):
        return next((url for url in self.options.database if url.startswith(schemes)), None)

    @cached_property
    def _postgresql(self):
        url = self._given("postgres") or self.enter_context(servers.Postgres(POSTGRES)).new_database()
        self.versions["PostgreSQL"] = execute(url, "SHOW server_version").split()[0]
        return url

    @cached_property
    def _mysql(self):
        url = self._given("mysql") or self.enter_context(servers.MariaDB(MARIADB)).new_database()
        self.versions["MySQL"] = "-".join(execute(url, "SELECT version()").split("-")[:2])
        return url

    @cached_property
    def _peers_python(self):
        uv, python = Path(sys.executable).with_name("uv"), CACHE / "peers" / "bin" / "python"
        subprocess.run(
            [uv, "venv", "-q", "--allow-existing", "-p", sys.executable, CACHE / "peers"], check=True
        )
        subprocess.run([uv, "pip", "sync", "-q", "-p", python, PINS], check=True)
        pins = dict(line.split("==") for line in PINS.read_text().split())
        self.versions |= {name: pins[name] for name in ("txoutbox", "pgqueuer", "faststream-outbox")}
        return python

    @cached_property
    def _debezium_command(self):
        artifacts = [f"io.debezium:debezium-{name}:{DEBEZIUM}" for name in ("embedded", "connector-postgres")]
        runtime, *_, jars = java(f"debezium-{DEBEZIUM}-nop", [*artifacts, "org.slf4j:slf4j-nop:1.7.36"])
        # Compiled ahead, so that the compiler's memory is not counted as the relay's.
        source = ROOT / "benchmarks" / "contenders" / "DebeziumRelay.java"
        compiler = program("javac", "default-jdk-headless")
        subprocess.run([compiler, "-proc:none", "-cp", jars, "-d", self.folder, source], check=True)
        self.versions["Debezium"] = DEBEZIUM
        return runtime, "-cp", f"{jars}{os.pathsep}{self.folder}", source.stem


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def name_of(url):
    return urlsplit(url).path[1:]


def execute(url, statement):
    """Returns the first value of the result, if there is one."""
    if url.startswith("sqlite"):
        connection = sqlite3.connect(url.removeprefix("sqlite:///"))
    elif url.startswith("mysql"):
        connection = pymysql.connect(**mysql_arguments(url))
    else:
        connection = psycopg.connect(url, autocommit=True)
    with closing(connection):
        cursor = connection.cursor()
        cursor.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None
