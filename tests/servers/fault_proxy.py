import socket
import threading
from contextlib import suppress

from .process import HOST, free_port, with_port


class FaultProxy:
    """Forwards TCP to a loopback port, until told to hang or to drop its connections."""

    def __init__(self, port):
        self.port = free_port()
        self._target = port
        self._listener = None
        self._sockets = set()
        self._frozen = False
        self._changed = threading.Condition()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def url_for(self, url):
        return with_port(url, self.port)

    def start(self):
        if self._listener is None:
            self._listener = socket.create_server((HOST, self.port))
            self._acceptor = _thread(self._accept, self._listener)
        return self

    def stop(self):
        """Drops every connection and refuses new ones."""
        if self._listener:
            _hang_up(self._listener)
            self._acceptor.join()
            self._listener.close()
            self._listener = None
        self.cut()
        self.thaw()

    kill = close = stop

    def freeze(self):
        """Forwards nothing more, not even a hang-up, but keeps sockets open and accepts new ones."""
        with self._changed:
            self._frozen = True

    def thaw(self):
        with self._changed:
            self._frozen = False
            self._changed.notify_all()

    def cut(self):
        """Closes every current connection, losing whatever a freeze held back."""
        with self._changed:
            while self._sockets:
                _hang_up(self._sockets.pop())
            self._changed.notify_all()

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                pair = listener.accept()[0], socket.socket()
                with self._changed:
                    self._sockets.update(pair)
                _thread(self._serve, *pair)

    def _serve(self, client, server):
        with client, server:
            with suppress(OSError):
                self._wait_for_thaw(client)
                server.connect((HOST, self._target))
                replies = _thread(self._forward, server, client)
                self._forward(client, server)
                replies.join()
            with self._changed:
                self._sockets -= {client, server}

    def _forward(self, source, sink):
        try:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self._wait_for_thaw(source)
                sink.sendall(data)
            self._wait_for_thaw(source)
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            with suppress(OSError):
                self._wait_for_thaw(source)
            _hang_up(source)
            _hang_up(sink)

    def _wait_for_thaw(self, connection):
        with self._changed:
            self._changed.wait_for(lambda: not self._frozen or connection not in self._sockets)
            if connection not in self._sockets:
                raise ConnectionAbortedError


def _thread(target, *arguments):
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _hang_up(connection):
    # Unlike close, this wakes the thread that is blocked on the socket.
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
