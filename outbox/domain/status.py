"""The statuses of a task message, and the one table of transitions between them."""

from enum import IntEnum
from typing import NamedTuple, Self

from outbox.domain.errors import SettingsError


class Status(IntEnum):
    PENDING = 0
    AWAITING_REPORT = 1
    DELIVERED = 2
    RETRYING = 3
    DEAD = 4
    CANCELLED = 5
    DELAYED = 6
    HELD = 7
    WAITING = 8

    def __str__(self) -> str:
        return self.name.lower()

    @classmethod
    def parse(cls, value: str | int) -> Self:
        """Read a status by number or by name, as people type it."""
        name = str(value).strip().lower().replace("-", "_").replace(" ", "_").replace("canceled", "cancelled")
        for status in cls:
            if name in (str(status), str(status.value)):
                return status
        raise SettingsError(f"unknown status {value!r}: use one of {', '.join(map(str, cls))}")


class Role(IntEnum):
    """Who else keeps track of a row. Retention takes only plain rows one by one."""

    PLAIN = 0
    STEP = 1
    RUN = 2  # of a schedule that has yet to record its outcome


FINISHED = frozenset({Status.DELIVERED, Status.CANCELLED})
UNFINISHED = frozenset(Status) - FINISHED
FAILED = frozenset({Status.RETRYING, Status.DEAD})
# Released, and not yet acknowledged.
IN_LINE = FAILED | {Status.PENDING, Status.HELD}
# No relay was ever free to send these.
UNRELEASED = frozenset({Status.DELAYED, Status.WAITING})


class Transition(NamedTuple):
    before: frozenset[Status]
    after: Status


def _from(status: Status, after: Status) -> Transition:
    return Transition(frozenset({status}), after)


# Statements take their guards from here: `{may_hold}` is the guard, and `{after_hold}` the new status.
TRANSITIONS = {
    "acknowledge": _from(Status.PENDING, Status.DELIVERED),
    "await_report": _from(Status.PENDING, Status.AWAITING_REPORT),
    "back_off": _from(Status.PENDING, Status.RETRYING),
    "give_up": _from(Status.PENDING, Status.DEAD),
    "hold": _from(Status.PENDING, Status.HELD),
    "unhold": _from(Status.HELD, Status.PENDING),
    "come_back": _from(Status.RETRYING, Status.PENDING),
    "release": _from(Status.DELAYED, Status.PENDING),
    "reschedule": _from(Status.DELAYED, Status.DELAYED),
    "unblock": _from(Status.WAITING, Status.DELAYED),
    "time_out": _from(Status.AWAITING_REPORT, Status.DEAD),
    "complete": Transition(IN_LINE | {Status.AWAITING_REPORT}, Status.DELIVERED),
    "fail": Transition((IN_LINE | {Status.AWAITING_REPORT}) - {Status.DEAD}, Status.DEAD),
    "retry": Transition(FAILED, Status.PENDING),
    "withdraw": Transition(UNRELEASED, Status.CANCELLED),
    "cancel": Transition(UNFINISHED, Status.CANCELLED),
}
