"""Each public function, once, as a coroutine. `outbox` and `outbox.aio` expose them under the same names."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from outbox.domain import accept, flow_progress, schedule_progress
from outbox.domain.destination import read_destination
from outbox.domain.errors import NoTransactionError, SettingsError
from outbox.domain.filter import Filter, status_set
from outbox.domain.flow import Flow, StoredFlow
from outbox.domain.message import StoredMessage, TaskMessage
from outbox.domain.notify import kind_of
from outbox.domain.schedule import Schedule
from outbox.domain.text import check_name
from outbox.infrastructure.connections.caller import Caller
from outbox.infrastructure.connections.narrow_text import RefusingNarrowText
from outbox.infrastructure.databases.dialects import MYSQL
from outbox.infrastructure.databases.session import Session
from outbox.infrastructure.repositories.flows import Flows
from outbox.infrastructure.repositories.messages import Messages
from outbox.infrastructure.repositories.schedule_rows import ScheduleRows
from outbox.infrastructure.tracing import trace_headers


async def joined(conn: Caller) -> Session:
    """A session in the caller's transaction."""
    if not await conn.join():
        raise NoTransactionError(
            "the connection is in autocommit mode, so this write would commit apart from yours:"
            " open a transaction around both"
        )
    return Session(RefusingNarrowText(conn) if conn.dialect is MYSQL else conn)


async def accept_task_message(conn: Caller, message: TaskMessage) -> bool:
    """Store a message in the caller's transaction.

    False if its task id is already stored with the same name, notify config, key and payload.
    Raises DuplicateTaskError if it is stored with others.
    """
    entry = accept.entry_for(message, trace_headers())
    return await accept.accept(Messages(await joined(conn)), entry)


async def accept_task_messages(conn: Caller, messages: Iterable[TaskMessage]) -> int:
    """Store messages in order, and return how many were new. On DuplicateTaskError none is stored."""
    ambient = trace_headers()
    entries = [accept.entry_for(message, ambient) for message in messages]
    return await accept.accept_all(Messages(await joined(conn)), entries)


async def cancel_task_message(conn: Caller, task_id: str) -> bool:
    """Cancel a delayed or waiting message. True means that, once you commit, it is never sent."""
    session = await joined(conn)
    return await accept.withdraw(Messages(session), Flows(session), task_id)


async def reschedule_task_message(
    conn: Caller, task_id: str, *, deliver_at: datetime | None = None, delay: timedelta | None = None
) -> bool:
    """Give a delayed message another time. False, and no change, once it has been released."""
    return await accept.reschedule(Messages(await joined(conn)), task_id, deliver_at, delay)


async def get_task_message(conn: Caller, task_id: str) -> StoredMessage | None:
    """The stored message, or None."""
    check_name("task_id", task_id)
    return next(iter(await Messages(Session(conn)).get([task_id])), None)


async def list_task_messages(
    conn: Caller,
    *,
    task_name: str | None = None,
    status: str | int | Iterable[str | int] | None = None,
    destination: str | None = None,
    ordering_key: str | None = None,
    since: datetime | None = None,
    limit: int | None = None,
) -> list[StoredMessage]:
    """The matching messages, oldest first. With a `limit`, the latest ones."""
    if limit is not None and not (type(limit) is int and limit >= 0):
        raise SettingsError("limit must be a whole number, not negative")
    if isinstance(destination, str) and kind_of(destination.lower()) == "http":
        destination = read_destination(destination)
    where = Filter(
        statuses=status_set(status),
        task_name=task_name,
        destination=destination,
        ordering_key=ordering_key,
        since=since,
    )
    return await Messages(Session(conn)).latest(where, limit, payloads=True)


async def receive_once(conn: Caller, consumer: str, task_id: str) -> bool:
    """True the first time that this consumer sees this task id. The mark commits with your own writes."""
    check_name("consumer", consumer)
    check_name("task_id", task_id)
    return await Messages(await joined(conn)).receive(consumer, task_id)


async def accept_flow(conn: Caller, flow: Flow) -> bool:
    """Store a whole flow. False if the same flow is already stored under its id."""
    session = await joined(conn)
    return await flow_progress.start(Flows(session), Messages(session), flow, trace_headers())


async def get_flow(conn: Caller, flow_id: str) -> StoredFlow | None:
    """The stored flow, with its steps and their results, or None."""
    check_name("flow_id", flow_id)
    return await Flows(Session(conn)).get(flow_id)


async def cancel_flow(conn: Caller, flow_id: str) -> int:
    """Cancel every unfinished step, and return how many there were. One in flight may still arrive."""
    return await flow_progress.cancel_flow(Flows(await joined(conn)), flow_id)


async def complete_task(conn: Caller, task_id: str, result: object = None) -> bool:
    """Report a step as finished. False if it already is, was cancelled, or has not been released."""
    return await flow_progress.complete(Flows(await joined(conn)), task_id, result)


async def fail_task(conn: Caller, task_id: str, reason: str) -> bool:
    """Report a step as failed, which makes it dead. False if it is not under way."""
    return await flow_progress.fail(Flows(await joined(conn)), task_id, reason)


async def save_schedule(conn: Caller, schedule: Schedule) -> bool:
    """Create or replace a schedule. False if it is unchanged. It keeps its pause and its record."""
    return await schedule_progress.save(ScheduleRows(await joined(conn)), schedule)


async def delete_schedule(conn: Caller, name: str) -> bool:
    """Delete a schedule and its record. False if there is none. Runs that have started go on."""
    return await schedule_progress.delete(ScheduleRows(await joined(conn)), name)
