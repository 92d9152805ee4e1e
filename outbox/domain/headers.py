"""The caller's headers: what every broker, and HTTP, can carry."""

import re
from collections.abc import Mapping

from outbox.domain.errors import InvalidMessageError
from outbox.domain.text import utf8

MAX_HEADERS = 64
MAX_HEADER_BYTES = 8192

_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,128}")
_BREAK = re.compile(r"[\0\r\n]")
# Ours, and those that frame an HTTP request.
_RESERVED = frozenset({
    "task-id", "task-name", "webhook-id", "webhook-signature", "webhook-timestamp",
    "connection", "content-length", "host", "transfer-encoding",
})  # fmt: skip


def check_headers(headers: object, *, slack: int = 1) -> None:
    """Refuse headers that would not arrive. `slack` multiplies the limits, for rows that carry ours too."""
    if not isinstance(headers, Mapping):
        raise InvalidMessageError(f"headers must map names to text, not be a {type(headers).__name__}")
    if len(headers) > MAX_HEADERS * slack:
        raise InvalidMessageError(f"there are {len(headers)} headers, over the limit of {MAX_HEADERS}")
    size = 0
    for name, value in headers.items():
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise InvalidMessageError(
                "a header's name is 1 to 128 ASCII letters, digits and signs such as '-'"
            )
        if name.lower() in _RESERVED:
            raise InvalidMessageError(f"the header {name!r} is set by the relay: choose another name")
        if not isinstance(value, str):
            raise InvalidMessageError(f"the header {name!r} must be a str, not {type(value).__name__}")
        if _BREAK.search(value):
            raise InvalidMessageError(f"the header {name!r} must not contain NUL or a line break")
        size += len(name) + len(utf8(f"the header {name!r}", value))
    if size > MAX_HEADER_BYTES * slack:
        raise InvalidMessageError(f"the headers are {size:,} bytes, over the limit of 8 KiB")
