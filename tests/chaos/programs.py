"""Relays and writers, as processes that can be killed and started again."""

import json
import signal
import sys
from pathlib import Path

from tests.servers.process import Server

ROOT = Path(__file__).parents[2]


class Program(Server):
    def __init__(self, name):
        super().__init__()
        self.name = name
        self.lives = 0

    @property
    def pid(self):
        return self._processes[-1].pid

    @property
    def exited(self):
        """Whether it ended by itself."""
        return any(process.poll() is not None for process in self._processes)

    def pause(self):
        self._processes[-1].send_signal(signal.SIGSTOP)

    def resume(self):
        self._processes[-1].send_signal(signal.SIGCONT)

    def install(self):
        pass

    def _prepare(self):
        pass

    def _environment(self):
        return super()._environment() | {"PYTHONPATH": ROOT, "PYTHONFAULTHANDLER": "1"}

    def _launch(self):
        self.lives += 1
        self._spawn(sys.executable, "-m", *self._command())


class RelayProgram(Program):
    def __init__(self, name, command, retention):
        super().__init__(name)
        self._words, self._retention = command, retention
        self.deaths = 0

    @property
    def at_work(self):
        """Whether it has held a house since it last started."""
        return "holds houses" in self.log()[self._log_start :]

    def wait_until_at_work(self):
        self._wait_until(lambda: self.at_work)

    def start(self):
        # One that finds no database when it starts may give up. One that has begun work may not.
        self.deaths += self.exited and self.at_work
        return super().start()

    def kill(self):
        super().kill()
        self._log_start = len(self.log()) if self.folder else 0

    def _environment(self):
        return super()._environment() | {"OUTBOX_RETENTION": self._retention}

    def _command(self):
        return self._words


class WriterProgram(Program):
    def __init__(self, name, url, routes, rate, seed):
        super().__init__(name)
        self._arguments, self._seed = [url, json.dumps(routes), rate], seed

    def start(self):
        if self.exited:
            raise self._failure("exited")
        return super().start()

    def _command(self):
        return ["tests.chaos.writer", *self._arguments, f"{self._seed}-{self.name}-{self.lives}"]
