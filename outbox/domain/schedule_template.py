"""What a schedule sends, as it is stored, and the copy that each run makes of it."""

from base64 import b64decode, b64encode
from datetime import timedelta
from hashlib import sha256
from typing import Any

import orjson

from outbox.domain.errors import InvalidScheduleError
from outbox.domain.flow import Flow, Step
from outbox.domain.instants import instant, micros
from outbox.domain.message import TaskMessage
from outbox.domain.notify import read_notify, store_notify

HEADER = "scheduled-for"
# Escaped for MySQL, it must still fit a 16 MiB packet.
MAX_TEMPLATE_BYTES = 12 * 2**20
_LONGEST_PREFIX = 128


def run_id(name: str, tick: int) -> str:
    """The task id, or flow id, of a tick."""
    if len(name.encode()) > _LONGEST_PREFIX:
        name = f"{name[:16]}~{sha256(name.encode()).hexdigest()[:32]}"
    return f"{name}@{instant(tick).isoformat().removesuffix('+00:00').replace('-', '').replace(':', '')}Z"


def write_template(work: TaskMessage | Flow) -> str:
    """Ids are left out, so that one definition always gives the same text."""
    if isinstance(work, TaskMessage):
        stored = _write_message(work)
    else:
        steps = [
            [
                step.name,
                _write_message(step.message),
                step.after,
                bool(step.reports),
                _write_span(step.timeout),
            ]
            for step in work.steps
        ]
        stored = {"flow": work.name, "steps": steps}
    text = orjson.dumps(stored, option=orjson.OPT_SORT_KEYS)
    if len(text) > MAX_TEMPLATE_BYTES:
        raise InvalidScheduleError("what it sends takes over 12 MiB to store: send references instead")
    return text.decode()


def read_template(text: str, new_id: str) -> TaskMessage | Flow:
    try:
        stored = orjson.loads(text)
        if "flow" not in stored:
            return _read_message(stored, new_id)
        steps = [
            Step(name, _read_message(message, new_id), after=after, reports=reports, timeout=_read_span(span))
            for name, message, after, reports, span in stored["steps"]
        ]
        return Flow(stored["flow"], steps, flow_id=new_id)
    except ValueError, TypeError, LookupError, AttributeError, OverflowError:
        # The cause could quote a secret.
        raise InvalidScheduleError("its stored message cannot be read: save the schedule again") from None


def _write_message(message: TaskMessage) -> dict[str, Any]:
    if message.deliver_at is not None:
        raise InvalidScheduleError("a message that recurs cannot have deliver_at: use delay or start_at")
    if any(name.lower() == HEADER for name in message.headers or ()):
        raise InvalidScheduleError(f"the header {HEADER!r} is set for each run: choose another name")
    return {
        "task_name": message.task_name,
        "notify": store_notify(message.notify)[:2],
        "body": b64encode(message.body).decode(),
        "ordering_key": message.ordering_key,
        "headers": dict(message.headers or {}),
        "delay": _write_span(message.delay),
        "max_attempts": message.max_attempts,
    }


def _read_message(stored: dict[str, Any], task_id: str) -> TaskMessage:
    return TaskMessage(
        stored["task_name"],
        read_notify(*stored["notify"]),
        b64decode(stored["body"]),
        task_id=task_id,
        ordering_key=stored["ordering_key"],
        headers=stored["headers"],
        delay=_read_span(stored["delay"]),
        max_attempts=stored["max_attempts"],
    )


def _write_span(span: timedelta | None) -> int | None:
    return None if span is None else micros(span)


def _read_span(stored: int | None) -> timedelta | None:
    return None if stored is None else timedelta(microseconds=stored)
