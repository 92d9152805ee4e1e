import sqlite3
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import psycopg
import pymysql
import pytest

import outbox

ORDERS = outbox.Kafka("orders")


def sqlite_path(url):
    return url.removeprefix("sqlite:///")


def mysql_options(url):
    parts = urlsplit(url)
    return {
        "host": parts.hostname,
        "port": parts.port,
        "user": parts.username,
        "password": parts.password,
        "database": parts.path[1:],
    }


def connect(url):
    """A plain connection, which begins its transactions by itself."""
    match url.partition(":")[0]:
        case "postgresql":
            return psycopg.connect(url)
        case "mysql":
            return pymysql.connect(**mysql_options(url))
    return sqlite3.connect(sqlite_path(url), timeout=30, check_same_thread=False)


def message(task_id, payload="{}", notify=ORDERS, **options):
    return outbox.TaskMessage("order.paid", notify, payload, task_id=task_id, **options)


def committed(url):
    """The task ids that another connection sees, oldest first."""
    with closing(connect(url)) as conn:
        return [stored.task_id for stored in outbox.list_task_messages(conn)]


@contextmanager
def rolled_back(block):
    with pytest.raises(InterruptedError), block:
        yield
        raise InterruptedError
