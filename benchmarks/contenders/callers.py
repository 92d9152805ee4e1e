"""An application's connection through each driver, and how it makes a transaction."""

import os
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from benchmarks.workload import mysql_arguments


@dataclass
class Caller:
    conn: object
    transaction: Callable  # returns a context manager
    execute: Callable  # takes a statement and its parameters
    mark: str = "%s"  # the placeholder, where {} is its number
    is_async: bool = False

    async def transact(self, work):
        if self.is_async:
            async with self.transaction():
                await work()
        else:
            with self.transaction():
                work()


class Commit:
    """A DB-API transaction, which begins by itself."""

    def __init__(self, conn):
        self.conn = conn

    def __enter__(self):
        pass

    def __exit__(self, *_):
        self.conn.commit()


def db_api(conn, mark="%s", method="execute"):
    return Caller(conn, lambda: Commit(conn), getattr(conn.cursor(), method), mark)


async def connect(job, place):
    url = place.database
    rest = url.partition("://")[2]
    match job.caller:
        case "psycopg":
            import psycopg

            return db_api(psycopg.connect(url))
        case "psycopg-async":
            import psycopg

            conn = await psycopg.AsyncConnection.connect(url)
            return Caller(conn, conn.transaction, conn.cursor().execute, is_async=True)
        case "psycopg2":
            import psycopg2

            return db_api(psycopg2.connect(url))
        case "asyncpg":
            import asyncpg

            conn = await asyncpg.connect(url)
            return Caller(conn, conn.transaction, lambda sql, values: conn.execute(sql, *values), "${}", True)
        case "sqlite3":
            return db_api(sqlite3.connect(rest[1:]), "?", "executemany")
        case "pymysql":
            import pymysql

            return db_api(pymysql.connect(**mysql_arguments(url)), method="executemany")
        case "mysqlclient":
            import MySQLdb

            return db_api(MySQLdb.connect(**mysql_arguments(url)), method="executemany")
        case "sqlalchemy":
            from sqlalchemy import create_engine

            conn = create_engine(f"postgresql+psycopg://{rest}").connect()
            return Caller(conn, conn.begin, conn.exec_driver_sql)
        case "sqlalchemy-async":
            from sqlalchemy.ext.asyncio import create_async_engine

            conn = await create_async_engine(f"postgresql+asyncpg://{rest}").connect()
            return Caller(conn, conn.begin, conn.exec_driver_sql, "${}", True)
        case "django":
            return django(urlsplit(url))


def django(url):
    from django import setup
    from django.conf import settings
    from django.db import connection, transaction

    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "true"  # nothing else runs on this event loop
    account = {"USER": unquote(url.username), "PASSWORD": unquote(url.password or "")}
    server = {"ENGINE": "django.db.backends.postgresql", "HOST": url.hostname, "PORT": url.port}
    if not settings.configured:
        settings.configure(DATABASES={"default": server | account | {"NAME": url.path[1:]}})
        setup()
    return Caller(
        connection, transaction.atomic, lambda sql, values: connection.cursor().execute(sql, values)
    )
