"""What all servers share: ports, a temporary folder, and processes that die with their owner."""

import os
import pwd
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

HOST = "127.0.0.1"
PATIENCE = 150  # seconds; a JVM starts slowly on a loaded machine


def free_port():
    """A port that nothing listens on, and that no other call returns while this process lives."""
    while True:
        # Below the ephemeral range, so no outgoing connection takes it while its server is down.
        port = 10_000 + secrets.randbelow(22_000)
        if claim_port(port):
            return port


def claim_port(port):
    """Keeps `free_port` in every process from returning this port. False if it is already taken."""
    with socket.socket(socket.AF_UNIX) as claim, socket.socket() as probe:
        try:
            claim.bind(f"\0outbox-port-{port}")
            probe.bind((HOST, port))
        except OSError:
            return False
        claim.detach()  # held until this process ends
        return True


def listens(port):
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0


def with_port(url, port):
    parts = urlsplit(url)
    user, at, _ = parts.netloc.rpartition("@")
    return parts._replace(netloc=f"{user}{at}{HOST}:{port}").geturl()


def unique(prefix):
    return f"{prefix}_{secrets.token_hex(6)}"


def assignments(settings):
    return [f"{name}={value}" for name, value in settings.items()]


class Server:
    """A throwaway server. `start` after `stop` or `kill` reuses its ports and data; `close` removes them.

    A subclass defines `install`, `_prepare` (run once, in the new folder) and `_launch`.
    """

    unprivileged = False
    stop_signal = signal.SIGTERM
    crash_signal = signal.SIGKILL

    def __init__(self):
        self.folder = None
        self._processes = []

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    def start(self):
        """Returns once the server is ready."""
        if self._processes and all(process.poll() is None for process in self._processes):
            return self
        self.kill()
        is_new = self.folder is None
        try:
            if is_new:
                self.install()
                self._make_folder()
                self._prepare()
            self._launch()
        except BaseException:
            self.close() if is_new else self.kill()
            raise
        return self

    def stop(self):
        """Shuts down gracefully."""
        while self._processes:
            self._processes[-1].send_signal(self.stop_signal)
            self._reap(self._processes[-1])

    def kill(self):
        """Crashes, with no chance to flush or say goodbye."""
        while self._processes:
            with suppress(ProcessLookupError):
                os.killpg(self._processes[-1].pid, self.crash_signal)
            self._reap(self._processes[-1])

    def close(self):
        self.kill()
        if self.folder:
            self._janitor.communicate(b".")
            self.folder = None

    def log(self):
        return (self.folder / "server.log").read_text(errors="replace")

    def _make_folder(self):
        self.folder = Path(tempfile.mkdtemp(prefix=f"outbox-{type(self).__name__.lower()}-"))
        self._janitor = subprocess.Popen(
            [sys.executable, "-IS", Path(__file__).with_name("janitor.py"), str(os.getpid()), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        self._account = {}
        if self.unprivileged and os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)

    def _write(self, name, *lines):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join(lines) + "\n")
        path.chmod(0o644)
        return path

    def _environment(self):
        return {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "HOME": self.folder, "TMPDIR": self.folder}

    def _spawn(self, *command):
        with (self.folder / "server.log").open("ab") as log:
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=self.folder,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._account,
            )
        self._processes.append(process)
        self._brief_janitor()
        return process

    def _run(self, *command):
        """Runs one of the server's tools to its end."""
        if self._reap(self._spawn(*command)) != 0:
            raise self._failure(f"could not run {Path(command[0]).name}")

    def _reap(self, process):
        with suppress(subprocess.TimeoutExpired):
            process.wait(PATIENCE)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        self._processes.remove(process)
        self._brief_janitor()
        return process.returncode

    def _brief_janitor(self):
        words = " ".join(f"{process.pid}:{self.crash_signal:d}" for process in self._processes)
        self._janitor.stdin.write(f"{words}\n".encode())

    def _wait_until(self, condition, despite=()):
        """Polls `condition`, taking the exceptions in `despite` for "not yet"."""
        deadline = time.monotonic() + PATIENCE
        cause = None
        while time.monotonic() < deadline:
            try:
                if condition():
                    return
            except despite as error:
                cause = error
            if any(process.poll() is not None for process in self._processes):
                raise self._failure("exited") from cause
            time.sleep(0.05)
        raise self._failure(f"was not ready after {PATIENCE} s") from cause

    def _failure(self, what):
        return RuntimeError(f"{type(self).__name__} {what}. Its log ends:\n{self.log()[-4000:]}")
