import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import monotonic
from urllib.parse import unquote

import outbox


@dataclass
class Arrival:
    task_id: str
    method: str
    path: str
    headers: Message
    body: bytes
    at: float
    # None until it is answered.
    status: int | None = None


class Receiver:
    """An HTTP server on loopback that records what arrives.

    Set `answer` to a function of an Arrival. It returns a status, or a status and headers, and may block.
    """

    def __init__(self):
        self.arrivals = []
        self.answer = lambda _: 200
        self.most_at_once = 0
        self._at_once = 0
        self._lock = threading.Lock()
        self._gates = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.receive = self._receive
        self.port = self._server.server_port
        self.origin = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open_gates()
        self._server.shutdown()
        self._server.server_close()

    def http(self, path="/", **options):
        return outbox.Http(self.origin + path, **options)

    def gate(self):
        """An event for `answer` to wait on, which is set at the latest when the test ends."""
        self._gates.append(gate := threading.Event())
        return gate

    def open_gates(self):
        for gate in self._gates:
            gate.set()

    @property
    def ids(self):
        """Of every request, in order of arrival."""
        return [arrival.task_id for arrival in self.arrivals]

    @property
    def taken(self):
        """The task ids that were answered with a 2xx, in order of arrival, duplicates included."""
        return [it.task_id for it in self.arrivals if it.status and 200 <= it.status < 300]

    def _receive(self, arrival):
        with self._lock:
            self.arrivals.append(arrival)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            answer = self.answer(arrival)
        finally:
            with self._lock:
                self._at_once -= 1
        arrival.status, headers = answer if isinstance(answer, tuple) else (answer, {})
        return arrival.status, headers


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        task_id = unquote(self.headers.get("webhook-id", ""))
        status, headers = self.server.receive(
            Arrival(task_id, self.command, self.path, self.headers, body, monotonic())
        )
        self.send_response(status)
        for name, value in {**headers, "content-length": 0}.items():
            self.send_header(name, str(value))
        self.end_headers()

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def log_message(self, *_):
        pass
