"""Cancels an order that is still unpaid after 30 minutes.

Run the timer with `outbox relay --database sqlite:///shop.db --app unpaid_order:handlers`.
"""

import sqlite3
from contextlib import closing
from datetime import timedelta

from outbox import Handler, Handlers, Task, TaskMessage, accept_task_message, cancel_task_message

handlers = Handlers()


def place(conn: sqlite3.Connection, order: int, patience: timedelta = timedelta(minutes=30)) -> None:
    with conn:
        conn.execute("CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, state TEXT)")
        conn.execute("INSERT INTO orders VALUES (?, 'unpaid')", (order,))
        timer = TaskMessage(
            "order.expire", Handler("expire"), order, task_id=f"expire-{order}", delay=patience
        )
        accept_task_message(conn, timer)


def pay(conn: sqlite3.Connection, order: int) -> bool:
    """False if it is too late: the timer has been released, and the order is or will be cancelled."""
    with conn:
        if in_time := cancel_task_message(conn, f"expire-{order}"):
            conn.execute("UPDATE orders SET state = 'paid' WHERE id = ?", (order,))
        return in_time


@handlers.task("expire")
def expire(task: Task) -> None:
    with closing(sqlite3.connect("shop.db")) as conn, conn:
        conn.execute(
            "UPDATE orders SET state = 'cancelled' WHERE id = ? AND state = 'unpaid'", (task.json(),)
        )
