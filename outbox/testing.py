"""For an application's tests: see what was accepted, and deliver it with no relay or broker.

Everything here runs on the connection that you pass, so it sees and joins a test's open transaction.
`aio` has the same functions for async connections.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from inspect import isawaitable
from typing import Any, cast

from outbox.domain.delivery import Delivery
from outbox.domain.errors import SettingsError
from outbox.domain.filter import Filter
from outbox.domain.flow import encode_result
from outbox.domain.handlers import Handlers, Task
from outbox.domain.house import MAX_HOUSE_COUNT
from outbox.domain.message import StoredMessage
from outbox.domain.notify import Handler, Notify
from outbox.domain.payload import encode_payload, same_payload
from outbox.domain.status import IN_LINE, Role, Status
from outbox.infrastructure.connections.caller import Caller
from outbox.infrastructure.databases.database import Database
from outbox.infrastructure.databases.session import Session
from outbox.infrastructure.repositories.due import Due
from outbox.infrastructure.repositories.flows import Flows
from outbox.infrastructure.repositories.messages import Messages
from outbox.infrastructure.repositories.outcomes import Outcomes
from outbox.interfaces.api import list_task_messages
from outbox.interfaces.calling import awaitable, blocking

__all__ = ["Recorder", "aio", "assert_accepted", "clear", "deliver"]

# None is a payload, and a key.
_ANY: Any = object()
_LISTED = 20
_TABLE = re.compile(r"CREATE TABLE (?:IF NOT EXISTS )?(\S+)")
_KEPT = ("_migration", "_house", "_house_number", "_relay")

type Targets = tuple[Handlers | Recorder, ...]
type Wait = Callable[[Awaitable[object]], Awaitable[object]]


@dataclass
class Recorder:
    """Stands in for every destination, and keeps what was delivered to it, in order."""

    messages: list[StoredMessage] = field(default_factory=list)


async def _assert_accepted(
    conn: Caller,
    task_name: str = _ANY,
    *,
    task_id: str = _ANY,
    notify: Notify = _ANY,
    payload: Any = _ANY,
    ordering_key: str | None = _ANY,
) -> StoredMessage:
    """The one stored message that matches all that is given. Otherwise fails, listing what is there."""
    __tracebackhide__ = True
    given = {"task_name": task_name, "task_id": task_id, "notify": notify, "ordering_key": ordering_key}
    wanted = {name: value for name, value in (given | {"payload": payload}).items() if value is not _ANY}
    stored = await list_task_messages(conn)
    matches = [message for message in stored if not _differences(message, wanted)]
    if len(matches) == 1:
        return matches[0]
    asked = ", ".join(f"{name}={value!r}" for name, value in wanted.items()) or "anything"
    lines = [f"expected one message with {asked}, and found {len(matches)} among {len(stored)} stored"]
    for message in sorted(stored, key=lambda message: len(_differences(message, wanted)))[:_LISTED]:
        differences = _differences(message, wanted)
        lines.append(
            f"  {message.task_id!r}: {message.task_name!r} to {message.destination!r}, {message.status},"
            f" key {message.ordering_key!r}, payload {message.payload.decode(errors='replace')[:200]!r}"
            + (f" (differs in {', '.join(differences)})" if differences else "")
        )
    raise AssertionError("\n".join(lines))


def _differences(message: StoredMessage, wanted: dict[str, Any]) -> list[str]:
    def same(name: str, value: Any) -> bool:
        if name != "payload":
            return bool(getattr(message, name) == value)
        return same_payload(value, encode_payload(value), message.payload)

    return [name for name, value in wanted.items() if not same(name, value)]


async def _deliver(conn: Caller, *to: Handlers | Recorder) -> list[StoredMessage]:
    """Deliver what is due, and what that sets off, each to the first of `to` that takes it.

    Returns the messages in the order sent. An error in a handler is raised, and its message stays pending.
    """
    return await _deliver_all(conn, to, _on_a_new_loop)


async def _deliver_async(conn: Caller, *to: Handlers | Recorder) -> list[StoredMessage]:
    """`deliver`, with async handlers on the test's own event loop."""
    return await _deliver_all(conn, to, _on_this_loop)


async def _deliver_all(conn: Caller, to: Targets, wait: Wait) -> list[StoredMessage]:
    if not to or not all(isinstance(target, Handlers | Recorder) for target in to):
        raise SettingsError("deliver needs somewhere to send: pass Handlers, a Recorder, or both")
    await conn.join()
    database = cast("Database", _OpenTransaction(conn))
    sent: list[StoredMessage] = []
    while True:
        moved = await Due(database).promote(range(MAX_HOUSE_COUNT))
        some = await _deliver_pending(database, to, wait)
        if not (moved or some):
            return sent
        sent += some


class _OpenTransaction(Session):
    """Lets the relay's repositories work inside the test's transaction, where they would open their own."""

    def transaction(self) -> AbstractAsyncContextManager[Session]:
        return nullcontext(self)


async def _deliver_pending(database: Database, to: Targets, wait: Wait) -> list[StoredMessage]:
    messages, sent, stopped = Messages(database), [], set()
    for message in await messages.latest(Filter(statuses=IN_LINE), None, payloads=True):
        line = message.destination, message.ordering_key
        # Read again: an earlier handler may have cancelled it.
        state = await messages.state(message.task_id)
        if state is None or state[0] not in IN_LINE or line in stopped:
            continue
        receiver = _receiver(message, to) if state[0] is Status.PENDING else None
        if receiver is not None:
            await _send(database, message, state[1], receiver, wait)
            sent.append(message)
        elif message.ordering_key is not None:
            stopped.add(line)
    return sent


def _receiver(message: StoredMessage, to: Targets) -> Callable[[Task], object] | None:
    for target in to:
        if isinstance(target, Recorder):
            return partial(_record, target, message)
        if isinstance(notify := message.notify, Handler) and (handler := target.registered(notify.name)):
            return handler.function
    return None


def _record(recorder: Recorder, message: StoredMessage, _: Task) -> None:
    recorder.messages.append(message)


async def _send(
    database: Database, message: StoredMessage, role: Role, receiver: Callable[[Task], object], wait: Wait
) -> None:
    earlier = await Flows(database).earlier_results(message.task_id) if role is Role.STEP else {}
    attempt = message.attempts + 1
    # On this thread, unlike in a relay, so that a handler shares the test's connection.
    result = receiver(
        Task(message.task_id, message.task_name, message.payload, message.headers, attempt, earlier)
    )
    if isawaitable(result):
        result = await wait(result)
    shared = {name: getattr(message, name) for name in Delivery.__struct_fields__ if hasattr(message, name)}
    # Any setback makes the acknowledgement free what a relay may have held behind this message.
    delivery = Delivery(**shared, unloaded_bytes=0, setbacks=1, role=role)
    if role is Role.STEP:
        await Outcomes(database).acknowledge_tracked([(delivery, encode_result(result))])
    else:
        await Outcomes(database).acknowledge([delivery], delete=False)


async def _clear(conn: Caller) -> None:
    """Delete every message, flow, schedule, pause and inbox mark. The houses stay."""
    await conn.join()
    for table in reversed(_TABLE.findall("".join(conn.dialect.migrations().values()))):
        if not table.endswith(_KEPT):
            await conn.execute(f"DELETE FROM {table}", ())


async def _on_this_loop(result: Awaitable[object]) -> object:
    return await result


async def _on_a_new_loop(result: Awaitable[object]) -> object:
    return asyncio.run(_on_this_loop(result))


assert_accepted = blocking(_assert_accepted)
clear = blocking(_clear)
deliver = blocking(_deliver)


class aio:
    """The same functions, for async connections."""

    assert_accepted = staticmethod(awaitable(_assert_accepted))
    clear = staticmethod(awaitable(_clear))
    deliver = staticmethod(awaitable(_deliver_async))
