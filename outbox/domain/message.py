"""A task message as the application builds it, and as it reads back from the table."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from datetime import datetime, timedelta
from types import MappingProxyType
from typing import Any
from uuid import uuid7

from outbox.domain.errors import InvalidMessageError
from outbox.domain.headers import check_headers
from outbox.domain.notify import NOTIFY_CLASSES, Notify, read_notify
from outbox.domain.payload import decode_json, encode_payload
from outbox.domain.status import Status
from outbox.domain.text import check_name

MAX_DELAY = timedelta(days=8000 * 366)
MAX_ATTEMPTS = 1_000_000


def new_id() -> str:
    return str(uuid7())


@dataclass(frozen=True, slots=True)
class TaskMessage:
    """Something to tell another system once the transaction commits."""

    task_name: str
    notify: Notify
    payload: Any = field(repr=False)
    _: KW_ONLY
    task_id: str = field(default_factory=new_id)
    ordering_key: str | None = None
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    deliver_at: datetime | None = None
    delay: timedelta | None = None
    max_attempts: int | None = None
    # Encoded once, here, so that changing the payload afterwards changes nothing.
    body: bytes = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_name("task_name", self.task_name)
        check_name("task_id", self.task_id)
        if not isinstance(self.notify, NOTIFY_CLASSES):
            names = ", ".join(kind.__name__ for kind in NOTIFY_CLASSES)
            raise InvalidMessageError(f"notify must be one of {names}, not {type(self.notify).__name__}")
        if self.ordering_key is not None:
            check_name("ordering_key", self.ordering_key)
        if self.headers is not None:
            check_headers(self.headers)
            object.__setattr__(self, "headers", MappingProxyType(dict(self.headers)))
        if self.deliver_at is not None or self.delay is not None:
            check_timing(self.deliver_at, self.delay)
        attempts = self.max_attempts
        if attempts is not None and not (type(attempts) is int and 1 <= attempts <= MAX_ATTEMPTS):
            raise InvalidMessageError(f"max_attempts must be a whole number from 1 to {MAX_ATTEMPTS:,}")
        object.__setattr__(self, "body", encode_payload(self.payload))

    def __getstate__(self) -> list[Any]:
        # A mapping proxy can be neither copied nor pickled.
        values = (getattr(self, it.name) for it in fields(self))
        return [dict(it) if isinstance(it, MappingProxyType) else it for it in values]


def check_timing(deliver_at: object, delay: object) -> None:
    if (deliver_at is None) == (delay is None):
        raise InvalidMessageError("give either deliver_at or delay")
    if deliver_at is None:
        check_span("delay", delay)
    elif not isinstance(deliver_at, datetime) or deliver_at.utcoffset() is None:
        raise InvalidMessageError("deliver_at must be a datetime with a time zone, as datetime.now(UTC) is")


def check_span(what: str, span: object) -> None:
    if not isinstance(span, timedelta):
        raise InvalidMessageError(f"{what} must be a timedelta, not {type(span).__name__}")
    if not timedelta(0) <= span <= MAX_DELAY:
        raise InvalidMessageError(f"{what} must not be negative, nor reach past the year 9999")


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredMessage:
    """A row of `local_task_message`."""

    task_id: str
    task_name: str
    status: Status
    destination: str
    house_number: int
    position: int
    ordering_key: str | None
    attempts: int
    max_attempts: int | None
    last_error: str | None
    created_at: datetime
    updated_at: datetime
    # When a delayed message is released, a retrying one is tried again, or an awaited report times out.
    due_at: datetime | None
    notify_type: str
    notify_config: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    payload: bytes = field(repr=False)

    @property
    def notify(self) -> Notify:
        """Raises InvalidMessageError for a row that another service wrote wrongly."""
        return read_notify(self.notify_type, self.notify_config)

    def json(self) -> Any:
        return decode_json(self.payload)
