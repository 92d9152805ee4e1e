from .postgres import USER
from .process import HOST, Server, assignments, free_port, listens, with_port
from .supply import program


class PgBouncer(Server):
    """PgBouncer in transaction mode, in front of every database of one PostgreSQL server."""

    unprivileged = True

    def __init__(self, postgres):
        super().__init__()
        self.port = free_port()
        self._postgres = postgres

    def install(self):
        self._program = program("pgbouncer", "pgbouncer")

    def url_for(self, database_url):
        return with_port(database_url, self.port)

    def _prepare(self):
        settings = {
            "listen_addr": HOST,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "pool_mode": "transaction",
            "auth_type": "trust",
            "auth_file": self._write("users.txt", f'"{USER}" ""'),
        }
        databases = f"* = host={HOST} port={self._postgres.port}"
        self._write("pgbouncer.ini", "[databases]", databases, "[pgbouncer]", *assignments(settings))

    def _launch(self):
        self._spawn(self._program, "pgbouncer.ini")
        self._wait_until(lambda: listens(self.port))
