import signal
from pathlib import Path
from urllib.parse import urlsplit

from .process import HOST, Server, assignments, free_port, unique
from .supply import Unavailable, chosen, need

USER = "outbox"


def _installed():
    return [initdb.parent for initdb in Path("/usr/lib/postgresql").glob("*/bin/initdb")]


class Postgres(Server):
    """PostgreSQL with its durable defaults, unless `settings` say otherwise."""

    unprivileged = True
    stop_signal = signal.SIGINT  # pg_ctl's "fast"
    crash_signal = signal.SIGQUIT  # pg_ctl's "immediate"

    def __init__(self, settings=None):
        super().__init__()
        self.port = free_port()
        self.settings = dict(settings or {})
        self._standbys = []

    def install(self):
        if initdb := chosen("initdb"):
            self._bin = initdb.parent
            return
        if not _installed():
            need("postgresql")
        if not _installed():
            raise Unavailable("PostgreSQL is unavailable: its package did not provide initdb")
        self._bin = max(_installed(), key=lambda path: float(path.parent.name))

    def new_database(self):
        name = unique("db")
        self._execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE IF EXISTS {urlsplit(url).path[1:]} WITH (FORCE)")

    def standby(self):
        """A started standby that streams from this server, and is closed with it."""
        self._standbys.append(Standby(self))
        return self._standbys[-1].start()

    def close(self):
        while self._standbys:
            self._standbys.pop().close()
        super().close()

    def _prepare(self):
        options = ["--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]
        self._run(self._bin / "initdb", "-D", "data", "-U", USER, *options)

    def _launch(self):
        import psycopg

        settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
        } | self.settings
        self._spawn(self._bin / "postgres", "-D", "data", *(f"--{line}" for line in assignments(settings)))
        self._wait_until(lambda: self._execute("SELECT 1"), despite=psycopg.OperationalError)

    def _url(self, database):
        return f"postgresql://{USER}@{HOST}:{self.port}/{database}"

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self._url("postgres"), autocommit=True, connect_timeout=10) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []


class Standby(Postgres):
    def __init__(self, primary):
        super().__init__(primary.settings)
        self._primary = primary

    def promote(self):
        """Returns once this server accepts writes."""
        if self._execute("SELECT pg_promote()") != [(True,)]:
            raise self._failure("was not promoted")

    def _prepare(self):
        source = ["-h", HOST, "-p", self._primary.port, "-U", USER]
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        self._run(self._bin / "pg_basebackup", "-D", "data", *source, *options)
