"""An application on each supported driver, behind one blocking interface.

Each uses its driver's own way to begin, commit and nest, as its users would.
"""

import asyncio
import sqlite3
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from inspect import isawaitable

import asyncpg
import django
import MySQLdb
import MySQLdb.cursors
import psycopg
import psycopg2
import psycopg2.extras
import pymysql
import sqlalchemy
from django.conf import settings
from django.db import connection, connections, transaction
from django.db.utils import ConnectionHandler
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

import outbox
from tests.callers.helpers import mysql_options, sqlite_path


def django_database(url):
    engine = url.partition(":")[0]
    if engine == "sqlite":
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": sqlite_path(url)}
    given = {key.upper(): value or "" for key, value in mysql_options(url).items()}
    return {"ENGINE": f"django.db.backends.{engine}", "NAME": given.pop("DATABASE"), **given}


def configure_django():
    if not settings.configured:
        settings.configure(DEBUG=True, LOGGING_CONFIG=None)
        django.setup()


class App(ExitStack):
    """`app.accept_task_message(message)` calls the outbox with the application's connection."""

    api = outbox

    def __init__(self, url, autocommit=False):
        super().__init__()
        self.url = url
        self._runner = self.enter_context(asyncio.Runner())
        self.conn = self.open(url, autocommit)

    def __getattr__(self, name):
        function = getattr(self.api, name)
        return lambda *args, **kwargs: self.wait(function(self.conn, *args, **kwargs))

    def wait(self, result):
        async def awaited():
            return await result

        return self._runner.run(awaited()) if isawaitable(result) else result

    @contextmanager
    def within(self, block):
        with ExitStack() as stack:
            if hasattr(block, "__aenter__"):
                stack.push(lambda *raised: self.wait(block.__aexit__(*raised)))
                yield self.wait(block.__aenter__())
            else:
                yield stack.enter_context(block)

    def hold(self, block):
        return self.enter_context(self.within(block))

    def sql(self, text):
        self.conn.cursor().execute(text)

    @contextmanager
    def transaction(self):
        try:
            yield
        except BaseException:
            self.wait(self.conn.rollback())
            raise
        self.wait(self.conn.commit())

    @contextmanager
    def savepoint(self):
        self.sql("SAVEPOINT nested")
        try:
            yield
        except BaseException:
            self.sql("ROLLBACK TO SAVEPOINT nested")
            raise


def as_dict(cursor, row):
    return {column[0]: value for column, value in zip(cursor.description, row, strict=True)}


# Where a driver has factories, its application here sets ones that would break a careless reader.


class Psycopg(App):
    def open(self, url, autocommit):
        factories = {"row_factory": dict_row, "cursor_factory": psycopg.ClientCursor}
        options = "-c search_path=elsewhere"
        return self.hold(closing(psycopg.connect(url, autocommit=autocommit, options=options, **factories)))


class AsyncPsycopg(App):
    api = outbox.aio

    def open(self, url, autocommit):
        factories = {"row_factory": dict_row, "cursor_factory": psycopg.AsyncClientCursor}
        return self.hold(self.wait(psycopg.AsyncConnection.connect(url, autocommit=autocommit, **factories)))

    def sql(self, text):
        self.wait(self.conn.execute(text))


class Psycopg2(App):
    def open(self, url, autocommit):
        conn = psycopg2.connect(url, connection_factory=psycopg2.extras.RealDictConnection)
        conn.autocommit = autocommit
        return self.hold(closing(conn))


class Sqlite(App):
    def modes(self, autocommit):
        return {"isolation_level": None if autocommit else "DEFERRED"}

    def open(self, url, autocommit):
        detect_types = sqlite3.PARSE_DECLTYPES | sqlite3.PARSE_COLNAMES
        conn = sqlite3.connect(sqlite_path(url), detect_types=detect_types, **self.modes(autocommit))
        conn.row_factory, conn.text_factory = as_dict, bytes
        return self.hold(closing(conn))


class Pep249Sqlite(Sqlite):
    def modes(self, autocommit):
        return {"autocommit": autocommit}


class Mysql(App):
    def __init__(self, driver, *args, **kwargs):
        self._driver = driver
        super().__init__(*args, **kwargs)

    def open(self, url, autocommit):
        options = {"autocommit": autocommit, "cursorclass": self._driver.cursors.SSDictCursor}
        return self.hold(closing(self._driver.connect(**mysql_options(url), **options)))


class Asyncpg(App):
    api = outbox.aio

    def open(self, url, autocommit):
        conn = self.wait(asyncpg.connect(url, server_settings={"search_path": "elsewhere"}))
        self.callback(lambda: self.wait(conn.close()))
        return conn

    def sql(self, text):
        self.wait(self.conn.execute(text))

    def transaction(self):
        return self.within(self.conn.transaction())

    savepoint = transaction


class PooledAsyncpg(Asyncpg):
    def open(self, url, autocommit):
        return self.hold(
            self.hold(asyncpg.create_pool(url, min_size=1, loop=self._runner.get_loop())).acquire()
        )


class SqlAlchemy(App):
    create_engine = staticmethod(sqlalchemy.create_engine)

    def __init__(self, driver, source, *args, **kwargs):
        self._driver, self._source = driver, source
        super().__init__(*args, **kwargs)

    def open(self, url, autocommit):
        options = {"isolation_level": "AUTOCOMMIT"} if autocommit else {}
        engine = self.create_engine(url.replace(":", f"+{self._driver}:", 1), **options)
        self.callback(lambda: self.wait(engine.dispose()))
        conn = self.wait(self._source(engine))
        self.callback(lambda: self.wait(conn.close()))
        return conn

    def sql(self, text):
        self.wait(self.conn.execute(sqlalchemy.text(text)))

    def savepoint(self):
        return self.within(self.conn.begin_nested())


class AsyncSqlAlchemy(SqlAlchemy):
    api = outbox.aio
    create_engine = staticmethod(create_async_engine)


class Django(App):
    def open(self, url, autocommit):
        configure_django()
        connections["default"] = ConnectionHandler({"default": django_database(url)})["default"]
        self.callback(connection.close)
        return connection

    def transaction(self):
        return transaction.atomic()

    savepoint = transaction


def plain(engine):
    return engine.connect()


def scoped(engine):
    return scoped_session(sessionmaker(engine))


def async_scoped(engine):
    return async_scoped_session(async_sessionmaker(engine), scopefunc=lambda: "one")


APPS = {
    "postgresql-psycopg": Psycopg,
    "postgresql-psycopg_async": AsyncPsycopg,
    "postgresql-psycopg2": Psycopg2,
    "postgresql-asyncpg": Asyncpg,
    "postgresql-asyncpg_pool": PooledAsyncpg,
    "postgresql-sqlalchemy_psycopg": partial(SqlAlchemy, "psycopg", Session),
    "postgresql-sqlalchemy_psycopg2": partial(SqlAlchemy, "psycopg2", plain),
    "postgresql-sqlalchemy_psycopg_async": partial(AsyncSqlAlchemy, "psycopg", plain),
    "postgresql-sqlalchemy_asyncpg": partial(AsyncSqlAlchemy, "asyncpg", AsyncSession),
    "postgresql-django": Django,
    "mysql-pymysql": partial(Mysql, pymysql),
    "mysql-mysqlclient": partial(Mysql, MySQLdb),
    "mysql-sqlalchemy_pymysql": partial(SqlAlchemy, "pymysql", scoped),
    "mysql-sqlalchemy_mysqlclient": partial(SqlAlchemy, "mysqldb", Session),
    "mysql-sqlalchemy_asyncmy": partial(AsyncSqlAlchemy, "asyncmy", async_scoped),
    "mysql-django": Django,
    "sqlite-sqlite3": Sqlite,
    "sqlite-sqlite3_pep249": Pep249Sqlite,
    "sqlite-sqlalchemy": partial(SqlAlchemy, "pysqlite", Session),
    "sqlite-sqlalchemy_aiosqlite": partial(AsyncSqlAlchemy, "aiosqlite", AsyncSession),
    "sqlite-django": Django,
}
