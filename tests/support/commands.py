"""Fixtures that run commands in this process, which is quicker than starting one."""

import json
import logging
import os
import signal

import pytest

from outbox.interfaces.cli import main


@pytest.fixture
def process_restored():
    """A command owns its process, and sets up logging and signals as it likes."""
    loggers = {it: (it.level, it.handlers[:]) for it in map(logging.getLogger, ["", "outbox"])}
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for logger, (level, its_handlers) in loggers.items():
        logger.setLevel(level)
        logger.handlers = its_handlers
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def command(capsys, monkeypatch, tmp_path, process_restored):
    """Runs `outbox` in an empty folder, checks its exit code, and returns all that it printed."""
    monkeypatch.chdir(tmp_path)
    for name in os.environ:
        if name.startswith("OUTBOX_"):
            monkeypatch.delenv(name)

    def run(*arguments, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert ended.value.code == code, out + err
        return json.loads(out) if "--json" in arguments and not code else out + err

    return run


@pytest.fixture
def cli(command, url):
    """`command`, on a migrated database of each kind."""
    return lambda *arguments, code=0: command(*arguments, "--database", url, code=code)
