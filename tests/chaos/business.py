"""The application's own tables, reached through plain drivers.

Each transaction first locks an account and draws its entries' numbers from it. A key belongs to one
account, so the numbers give each key's true order, whichever writers wrote it.
"""

import sqlite3
from urllib.parse import urlsplit

import psycopg
import pymysql

from .checker import Entry

ACCOUNTS = 32
# Lost connections, deadlocks and locked files.
INTERRUPTIONS = (
    sqlite3.OperationalError,
    psycopg.OperationalError,
    pymysql.OperationalError,
    pymysql.InterfaceError,
)
ENTRY_TABLE = """CREATE TABLE entry (
    task_id VARCHAR(100), destination VARCHAR(20), checksum BIGINT, ordering_key VARCHAR(40), number BIGINT,
    written_at DOUBLE PRECISION, delay DOUBLE PRECISION, parents VARCHAR(255)
)"""


class Business:
    """One connection. Leaving the block closes it, without a commit."""

    def __init__(self, url):
        parts = urlsplit(url)
        self._mark = "?" if parts.scheme == "sqlite" else "%s"
        match parts.scheme:
            case "sqlite":
                self.connection = sqlite3.connect(parts.path[1:], timeout=60, isolation_level="IMMEDIATE")
            case "postgresql":
                self.connection = psycopg.connect(url, connect_timeout=10)
            case "mysql":
                login = {"user": parts.username, "password": parts.password, "ssl_disabled": True}
                self.connection = pymysql.connect(
                    host=parts.hostname, port=parts.port, database=parts.path[1:], **login
                )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def install(self):
        self._execute(ENTRY_TABLE)
        self._execute("CREATE TABLE account (id INTEGER PRIMARY KEY, entries BIGINT)")
        for account in range(ACCOUNTS):
            self._execute("INSERT INTO account VALUES (?, 0)", account)
        self.connection.commit()

    def draw_numbers(self, account, count):
        self._execute("UPDATE account SET entries = entries + ? WHERE id = ?", count, account)
        [end] = self._execute("SELECT entries FROM account WHERE id = ?", account).fetchone()
        return range(end - count, end)

    def record(self, entries):
        marks = ", ".join([self._mark] * len(Entry._fields))
        self.connection.cursor().executemany(f"INSERT INTO entry VALUES ({marks})", entries)

    def lock_accounts(self):
        """Waits for every open transaction of a writer, and blocks the next."""
        self._execute("UPDATE account SET entries = entries")

    def entries(self):
        return list(map(Entry._make, self._execute("SELECT * FROM entry")))

    def written(self):
        return self._count("SELECT sum(entries) FROM account")

    def stored(self):
        return self._count("SELECT count(*) FROM local_task_message")

    def undelivered(self):
        return self._count("SELECT count(*) FROM local_task_message WHERE status <> 2")

    def undelivered_ids(self):
        return [row[0] for row in self._execute("SELECT task_id FROM local_task_message WHERE status <> 2")]

    def _count(self, query):
        [count] = self._execute(query).fetchone()
        self.connection.rollback()
        return int(count)

    def _execute(self, statement, *arguments):
        cursor = self.connection.cursor()
        cursor.execute(statement.replace("?", self._mark), arguments)
        return cursor
