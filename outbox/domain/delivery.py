"""A message on its way out, what can come of sending it, and the port that sends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import msgspec

from outbox.domain.notify import Notify
from outbox.domain.text import error_text


class Delivery(msgspec.Struct, gc=False):
    """A pending row in a relay's memory. A Struct, because relays build 100,000 of them a second."""

    position: int
    house_number: int
    destination: str
    task_id: str
    task_name: str
    notify: Notify
    ordering_key: str | None
    headers: Mapping[str, str] | None
    # A large payload stays in the table until its send begins. A notifier always gets it whole.
    payload: bytes
    unloaded_bytes: int
    # Attempts spent before this one.
    attempts: int
    max_attempts: int | None
    # Times it has failed in any way. Unlike attempts, an operator's retry does not reset this.
    setbacks: int
    role: int

    def __repr__(self) -> str:
        return f"Delivery({self.task_id!r})"


@dataclass(frozen=True, slots=True)
class Acknowledged:
    """The destination has the message. `result` is the JSON of a handler's return value."""

    result: str | None = None


@dataclass(frozen=True, slots=True)
class Failure:
    reason: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "reason", error_text(self.reason))


@dataclass(frozen=True, slots=True)
class Unavailable(Failure):
    """The destination cannot take messages now. No attempt is spent."""

    retry_after: float | None = None


@dataclass(frozen=True, slots=True)
class Refused(Failure):
    """The destination answered, and would not take this message. An attempt is spent."""


@dataclass(frozen=True, slots=True)
class Invalid(Failure):
    """Sending this message again could not succeed."""


type Outcome = Acknowledged | Unavailable | Refused | Invalid
ACKNOWLEDGED = Acknowledged()


@dataclass(frozen=True, slots=True)
class Limits:
    """How a notifier wants to be fed for one destination."""

    batch: int
    concurrency: int
    timeout: float
    # Whether a batch may hold several messages of one key. Such a notifier promises that they first
    # arrive in order, and that none arrives after an earlier one that did not.
    keeps_order: bool = False
    # Sends at once that no setting may exceed.
    ceiling: int | None = None


class Notifier(Protocol):
    """Sends for one kind of notify config. It never retries, orders or pauses."""

    def limits(self, destination: str) -> Limits: ...

    async def send(self, batch: Sequence[Delivery], timeout: float) -> list[Outcome]:
        """Send to one destination, and return each message's own outcome within `timeout` seconds.

        Connect on first use, and again after a failure. Several sends run at once.
        """

    async def close(self) -> None:
        """Let go of connections and threads, within a second or two whatever their state."""
