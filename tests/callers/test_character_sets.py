"""A connection that cannot carry a message's text refuses it, and never changes it."""

from contextlib import closing

import MySQLdb
import psycopg
import pymysql
import pytest

import outbox
from tests.callers.helpers import committed, message, mysql_options


@pytest.mark.parametrize("charset", ["utf8", "latin1"])
@pytest.mark.parametrize("driver", [pymysql, MySQLdb], ids=["pymysql", "mysqlclient"])
def test_mysql_outside_strict_mode(database, driver, charset):
    url = database("mysql")
    with closing(driver.connect(**mysql_options(url), charset=charset)) as conn:
        conn.cursor().execute("SET sql_mode = ''")
        for write in (
            lambda: outbox.accept_task_message(conn, message("a", "😀")),
            lambda: outbox.accept_task_message(conn, message("a", "中" if charset == "latin1" else "😀")),
            lambda: outbox.accept_task_messages(conn, [message("a", headers={"mood": "😀"})]),
            lambda: outbox.receive_once(conn, "consumer", "😀"),
        ):
            with pytest.raises(outbox.UnsupportedConnectionError, match="utf8mb4"):
                write()
        outbox.accept_task_message(conn, message("café"))
        conn.commit()
    assert committed(url) == ["café"]


def test_postgresql_in_latin1_quotes_no_secret(database):
    with psycopg.connect(database("postgresql"), client_encoding="latin1") as conn:
        with pytest.raises(outbox.UnsupportedConnectionError, match="UTF-8") as caught:
            outbox.accept_task_message(conn, message("a", notify=outbox.Http("http://a.test/MARKER/中")))
        assert "MARKER" not in repr(caught.value)
        assert outbox.accept_task_message(conn, message("a"))
