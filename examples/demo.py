"""Places orders on SQLite, rolls some back, and checks that exactly the committed ones arrive, in order.

Two relays, on houses 0-4 and 5-9, deliver to a local HTTP receiver that sometimes fails.
"""

import json
import random
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import outbox

ORDERS = 200
EVENTS = "placed", "paid", "shipped"

arrived: list[tuple[int, str]] = []
answers = Counter[int]()


class FlakyReceiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        event = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status = random.choices([200, 500, 503], weights=[90, 5, 5])[0]
        answers[status] += 1
        if status == 200:
            arrived.append((event["order"], event["event"]))
        self.send_response(status)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def place_order(conn: sqlite3.Connection, order: int, warehouse: outbox.Http) -> None:
    conn.execute("INSERT INTO orders VALUES (?)", (order,))
    for event in EVENTS:
        payload = {"order": order, "event": event}
        message = outbox.TaskMessage(f"order.{event}", warehouse, payload, ordering_key=f"order-{order}")
        outbox.accept_task_message(conn, message)
    if random.random() < 0.2:
        conn.rollback()
    else:
        conn.commit()


def main() -> bool:
    server = Server(("127.0.0.1", 0), FlakyReceiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    warehouse = outbox.Http(f"http://127.0.0.1:{server.server_port}/events")
    impatient = {"*": {"first_wait": "100ms"}}

    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(f"{folder}/shop.db")) as conn:
        url = f"sqlite:///{folder}/shop.db"
        outbox.migrate(url)
        conn.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY)")
        with (
            outbox.Relay(url, houses="0-4", destinations=impatient),
            outbox.Relay(url, houses="5-9", destinations=impatient),
        ):
            for order in range(ORDERS):
                place_order(conn, order, warehouse)
            deadline = time.monotonic() + 60
            while time.monotonic() < deadline and outbox.list_task_messages(
                conn, status="pending,retrying,held"
            ):
                time.sleep(0.1)
        committed = [order for (order,) in conn.execute("SELECT id FROM orders")]

    expected = {(order, event) for order in committed for event in EVENTS}
    firsts = list(dict.fromkeys(arrived))
    faults = {
        "lost": len(expected - set(firsts)),
        "from rolled-back orders": len(set(firsts) - expected),
        "orders out of sequence": sum(
            tuple(event for its_order, event in firsts if its_order == order) != EVENTS for order in committed
        ),
    }
    print(f"{len(committed)} orders committed and {ORDERS - len(committed)} rolled back.")
    print(f"The receiver failed {answers.total() - answers[200]} requests.")
    print(f"{len(expected)} messages committed, {len(firsts)} arrived.")
    print(", ".join(f"{count} {what}" for what, count in faults.items()) + ".")
    return not any(faults.values())


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
