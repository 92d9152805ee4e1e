from .process import HOST, Server, assignments, free_port, unique
from .supply import chosen, program

USER = "outbox"
PASSWORD = "throwaway-password"


class MariaDB(Server):
    """MariaDB with utf8mb4 and otherwise its own defaults, unless `settings` say otherwise.

    Where TESTS_SERVERS has a `mysqld`, it is Oracle's MySQL instead.
    """

    unprivileged = True

    def __init__(self, settings=None):
        super().__init__()
        self.port = free_port()
        self.settings = dict(settings or {})

    def install(self):
        if mysqld := chosen("mysqld"):
            self._server, self._installer = mysqld, [mysqld, "--no-defaults", "--initialize-insecure"]
        else:
            self._server = program("mariadbd", "mariadb-server")
            self._installer = [
                program("mariadb-install-db", "mariadb-server"),
                "--no-defaults",
                "--skip-test-db",
            ]

    def new_database(self):
        name = unique("db")
        self._execute(f"CREATE DATABASE {name}")
        return f"mysql://{USER}:{PASSWORD}@{HOST}:{self.port}/{name}"

    def _prepare(self):
        self._run(*self._installer, f"--datadir={self.folder}/data")
        self._write(
            "init.sql",
            f"CREATE USER IF NOT EXISTS '{USER}'@'{HOST}' IDENTIFIED BY '{PASSWORD}';",
            f"GRANT ALL ON *.* TO '{USER}'@'{HOST}' WITH GRANT OPTION;",
        )

    def _launch(self):
        import pymysql

        settings = {
            "datadir": self.folder / "data",
            "socket": self.folder / "socket",
            "init_file": self.folder / "init.sql",
            "bind_address": HOST,
            "port": self.port,
            "skip_name_resolve": "ON",
            "character_set_server": "utf8mb4",
            # A loose setting is skipped by the server that lacks it.
            "loose_mysqlx": "OFF",
        } | self.settings
        self._spawn(self._server, "--no-defaults", *(f"--{line}" for line in assignments(settings)))
        self._wait_until(lambda: self._execute("SELECT 1"), despite=pymysql.OperationalError)

    def _execute(self, statement):
        import pymysql

        with pymysql.connect(host=HOST, port=self.port, user=USER, password=PASSWORD) as connection:
            return connection.cursor().execute(statement)
