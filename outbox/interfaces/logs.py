"""Logging for the command line. An embedded relay leaves logging to its application."""

import logging
from datetime import UTC, datetime

import orjson

from outbox.domain.text import printable


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        text = printable(super().format(record))
        if self._as_json:
            entry = {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": text}
            return orjson.dumps(entry).decode()
        return f"{time} {record.levelname} {text}"


def log_to_stderr(*, as_json: bool) -> None:
    """Does nothing to handlers that the `--app` module or Django has set up."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("outbox").setLevel(logging.INFO)
