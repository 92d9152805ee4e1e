"""Messages, a scriptable HTTP receiver, and ways to drive a notifier from a plain test."""

import itertools
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from outbox.domain.delivery import ACKNOWLEDGED, Delivery
from outbox.domain.notify import store_notify
from outbox.domain.status import Role
from tests.servers import FaultProxy

PATIENCE = 30
SECRET = "Mark3rS3cret"

_numbers = itertools.count(1)


def delivery(notify, payload=b"{}", *, task_id=None, key=None, headers=None, attempts=0, role=Role.PLAIN):
    position = next(_numbers)
    return Delivery(
        position=position,
        house_number=0,
        destination=store_notify(notify).destination,
        task_id=task_id or f"task-{position}",
        task_name="order.paid",
        notify=notify,
        ordering_key=key,
        headers=headers,
        payload=payload,
        unloaded_bytes=0,
        attempts=attempts,
        max_attempts=None,
        setbacks=0,
        role=role,
    )


async def send_one(notifier, message, timeout=PATIENCE):
    [outcome] = await notifier.send([message], timeout)
    return outcome


def until(condition, patience=2 * PATIENCE):
    deadline = time.monotonic() + patience
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return found


def until_acknowledged(run, notifier, message):
    """Probes, as a relay would."""
    until(lambda: run(send_one(notifier, message, 5)) is ACKNOWLEDGED)


class Receiver(ThreadingHTTPServer):
    """Records each request, and answers with `answer(request)`: a status, headers and a body."""

    request_queue_size = 256
    block_on_close = False

    def __init__(self, tls=None, host="127.0.0.1", port=0):
        super().__init__((host, port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"
        self.requests = []
        self.answer = lambda request: (200, {}, b"")
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Senders hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        request = SimpleNamespace(
            method=self.command,
            path=self.path,
            headers={name.lower(): value for name, value in self.headers.items()},
            body=self.rfile.read(int(self.headers.get("content-length", 0))),
            port=self.client_address[1],
        )
        self.server.requests.append(request)
        status, headers, body = self.server.answer(request)
        self.send_response(status)
        if isinstance(body, bytes):
            headers, body = {"content-length": len(body)} | headers, [body]
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        with suppress(OSError):
            for chunk in body:
                self.wfile.write(chunk)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET = serve

    def log_message(self, *_):
        pass


class KafkaProxy(FaultProxy):
    """Kafka tells clients its own port. Swapping that in its answers keeps them behind the proxy."""

    def rewrite(self, answer):
        host = b"127.0.0.1"
        return answer.replace(host + self._target.to_bytes(4), host + self.port.to_bytes(4))

    def _forward(self, source, sink):
        if source.getpeername()[1] == self._target:
            source = _Rewriting(source, self.rewrite)
        super()._forward(source, sink)


class _Rewriting:
    def __init__(self, source, rewrite):
        self._source, self._rewrite = source, rewrite
        self.shutdown = source.shutdown

    def recv(self, size):
        return self._rewrite(self._source.recv(size))

    def __hash__(self):
        return hash(self._source)

    def __eq__(self, other):
        return other is self._source
