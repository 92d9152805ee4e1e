"""Accepting messages, and changing one that has not been released."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from outbox.domain.errors import DuplicateTaskError, InvalidMessageError
from outbox.domain.flow_progress import cancel_steps
from outbox.domain.message import StoredMessage, TaskMessage, check_timing
from outbox.domain.payload import same_payload
from outbox.domain.ports import Entry, FlowRepository, MessageRepository
from outbox.domain.status import UNRELEASED, Role, Status
from outbox.domain.text import check_name


def entry_for(message: TaskMessage, ambient: Mapping[str, str] | None) -> Entry:
    """`ambient` headers, such as a trace's, yield to the message's own."""
    if not isinstance(message, TaskMessage):
        raise InvalidMessageError(f"expected a TaskMessage, not {type(message).__name__}")
    headers = {**ambient, **(message.headers or {})} if ambient else message.headers
    return Entry(message, message.task_id, headers)


async def accept(messages: MessageRepository, entry: Entry) -> bool:
    if await messages.insert_one(entry):
        return True
    for rival in await messages.rivals([entry.task_id]):
        _check_same(entry.message, rival)
    return False


async def accept_all(messages: MessageRepository, entries: Iterable[Entry]) -> int:
    """Store every new message or, on a conflict, none."""
    offered: dict[str, Entry] = {}
    for entry in entries:
        if (first := offered.setdefault(entry.task_id, entry)) is not entry:
            _check_same(entry.message, first.message)
    stored = await messages.insert(list(offered.values()))
    if len(stored) < len(offered):
        try:
            for rival in await messages.rivals(offered.keys() - stored):
                _check_same(offered[rival.task_id].message, rival)
        except DuplicateTaskError:
            await messages.remove(stored)
            raise
    return len(stored)


async def withdraw(messages: MessageRepository, flows: FlowRepository, task_id: str) -> bool:
    check_name("task_id", task_id)
    # Read first: on MySQL, an UPDATE that matches nothing locks a gap against other writers.
    match await messages.state(task_id):
        case status, Role.STEP if status in UNRELEASED:
            return await cancel_steps(flows, [task_id], among=UNRELEASED) > 0
        case status, _ if status in UNRELEASED:
            return await messages.withdraw(task_id)
    return False


async def reschedule(
    messages: MessageRepository, task_id: str, deliver_at: datetime | None, delay: timedelta | None
) -> bool:
    check_name("task_id", task_id)
    check_timing(deliver_at, delay)
    match await messages.state(task_id):
        case Status.DELAYED, _:
            return await messages.reschedule(task_id, deliver_at, delay)
    return False


def _check_same(message: TaskMessage, other: TaskMessage | StoredMessage) -> None:
    body = other.body if isinstance(other, TaskMessage) else other.payload
    same = {
        "task_name": message.task_name == other.task_name,
        "notify": False,
        "ordering_key": message.ordering_key == other.ordering_key,
        "payload": same_payload(message.payload, message.body, body),
    }
    with suppress(InvalidMessageError):
        same["notify"] = message.notify == other.notify
    if differences := [part for part in same if not same[part]]:
        raise DuplicateTaskError(
            f"task id {other.task_id!r} is taken by a message with another {' and '.join(differences)}:"
            " give this one its own id"
        )
