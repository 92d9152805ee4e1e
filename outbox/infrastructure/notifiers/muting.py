"""Keeps a client library from logging our URLs and frames, while the application's own use stays audible."""

import logging
from contextlib import AbstractContextManager
from contextvars import ContextVar

_muted = ContextVar("muted", default=False)


def allow_muting(*loggers: str) -> None:
    for name in loggers:
        logging.getLogger(name).addFilter(lambda _: not _muted.get())


def muted() -> AbstractContextManager[object]:
    """Mutes those loggers in this block, and in the tasks and callbacks that it starts."""
    return _muted.set(True)
