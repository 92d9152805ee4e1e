import json
import signal
from contextlib import closing
from http.client import HTTPConnection

from .process import HOST, PATIENCE, Server, free_port, listens, unique
from .supply import program

MARK = "nginx-log-mark"
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    client_body_temp_path temp;
    fastcgi_temp_path temp;
    proxy_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    client_max_body_size 0;
    keepalive_requests 2000000000;
    keepalive_time 30d;
    keepalive_timeout 1d;
    log_format ids escape=json '"$http_webhook_id"';
    access_log ids.log ids buffer=256k;
    server {{
        listen {host}:{port} backlog=4096;
        return {status};
    }}
}}
"""


class Nginx(Server):
    """A webhook receiver that is never the bottleneck: one process that notes the id and answers."""

    unprivileged = True
    stop_signal = signal.SIGQUIT

    def __init__(self, status=200):
        super().__init__()
        self._status = status
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}/"
        self._cleared = 0

    def install(self):
        self._program = program("nginx", "nginx")

    def received(self):
        """The `webhook-id` of each request since `clear`, in order; "" where a request had none."""
        lines = self._flushed_log()[self._cleared :].decode(errors="replace").split("\n")[:-1]
        return [json.loads(line) for line in lines if not line.startswith(f'"{MARK}')]

    def clear(self):
        self._cleared = len(self._flushed_log())

    def _flushed_log(self):
        """The log up to a request of our own, whose arrival on disk shows that the flush is done."""
        mark = unique(MARK)
        with closing(HTTPConnection(HOST, self.port, timeout=PATIENCE)) as connection:
            connection.request("POST", "/", headers={"webhook-id": mark})
            connection.getresponse().read()
        line, log = f'"{mark}"\n'.encode(), self.folder / "ids.log"

        def flushed():
            # Again each time, as nginx can miss a signal that comes just before it goes to sleep.
            self._processes[0].send_signal(signal.SIGUSR1)
            return line in log.read_bytes()

        self._wait_until(flushed)
        return log.read_bytes().partition(line)[0]

    def _prepare(self):
        config = CONFIG.format(host=HOST, port=self.port, status=self._status)
        self._write("nginx.conf", config, "error_log stderr;")

    def _launch(self):
        self._spawn(self._program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr")
        self._wait_until(lambda: listens(self.port))
