"""Book a fund's income on each trading day at 18:00 in Shanghai.

    python examples/fund_income.py
    outbox relay --database sqlite:///fund.db --app examples.fund_income:handlers
    outbox schedule trigger fund-income --date 2026-09-30 --database sqlite:///fund.db

It needs the `calendars` extra.
"""

import sqlite3
from contextlib import closing
from datetime import datetime

import outbox

FILE = "fund.db"

INCOME = outbox.Schedule(
    "fund-income",
    outbox.TaskMessage("fund.income", outbox.Handler("book-income"), {"fund": "000001"}),
    cron="0 0 18 ? * MON-FRI",
    timezone="Asia/Shanghai",
    calendar="XSHG",
    # Each trading day must be booked, in order, however long the relays were down.
    missed="all",
)

handlers = outbox.Handlers()


@handlers.task("book-income")
def book_income(task: outbox.Task) -> None:
    # Not today's date: the run may be a retry, or make up for an earlier day.
    day = datetime.fromisoformat(task.headers["scheduled-for"]).date()
    with closing(sqlite3.connect(FILE)) as conn, conn:
        conn.execute(
            "INSERT INTO income VALUES (?, ?) ON CONFLICT DO NOTHING", (task.json()["fund"], str(day))
        )


def install() -> None:
    """Safe to run at every deployment."""
    outbox.migrate(f"sqlite:///{FILE}")
    with closing(sqlite3.connect(FILE)) as conn, conn:
        conn.execute("CREATE TABLE IF NOT EXISTS income (fund TEXT, day TEXT, PRIMARY KEY (fund, day))")
        outbox.save_schedule(conn, INCOME)


if __name__ == "__main__":
    install()
