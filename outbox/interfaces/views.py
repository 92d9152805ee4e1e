"""Reports as plain JSON values, free of secrets unless asked. `--json` and the dashboard share them."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import asdict
from datetime import datetime
from typing import Any

from outbox.application.reports import Explained, Overview
from outbox.domain.errors import InvalidMessageError
from outbox.domain.flow import FlowSummary, StoredFlow
from outbox.domain.message import StoredMessage
from outbox.domain.status import Status
from outbox.domain.typed import spell_houses

type View = dict[str, Any]

HIDDEN = "(hidden)"
# Any other header may carry a token.
_OPEN_HEADERS = frozenset({"content-type", "flow-id", "flow-step", "scheduled-for", "traceparent"})


def overview(report: Overview) -> View:
    return {
        "at": _time(report.at),
        "counts": _counts(report.counts),
        "estimated": list(map(str, report.estimated)),
        "oldest_pending_seconds": report.oldest_pending_seconds,
        "houses": list(map(asdict, report.houses)),
        "destinations": [
            {
                "destination": it.destination,
                "state": it.state,
                "backlog": it.backlog,
                "counts": _counts(it.counts),
                "oldest_age_seconds": it.oldest_age_seconds,
                "last_error": it.last_error,
            }
            for it in report.destinations
        ],
        "relays": [
            {
                "owner": relay.owner,
                "houses": spell_houses(it.house_number for it in report.houses if it.owner == relay.owner),
                "sends_to": sorted(relay.sends_to),
            }
            for relay in report.relays
        ],
        "warnings": list(report.warnings),
    }


def message(stored: StoredMessage) -> View:
    return {
        "task_id": stored.task_id,
        "task_name": stored.task_name,
        "status": str(stored.status),
        "destination": stored.destination,
        "house_number": stored.house_number,
        "ordering_key": stored.ordering_key,
        "attempts": stored.attempts,
        "last_error": stored.last_error,
        "created_at": _time(stored.created_at),
        "updated_at": _time(stored.updated_at),
        "due_at": _time(stored.due_at),
    }


def explained(report: Explained, *, reveal: bool = False) -> View:
    stored = report.message
    try:
        notify = repr(stored.notify)
    except InvalidMessageError as error:
        notify = f"unreadable: {error}"
    try:
        payload, encoding = stored.payload.decode(), "utf-8"
    except UnicodeDecodeError:
        payload, encoding = b64encode(stored.payload).decode(), "base64"
    return message(stored) | {
        "why": report.why,
        "notify": stored.notify_config if reveal else notify,
        "headers": {
            name: value if reveal or name.lower() in _OPEN_HEADERS else HIDDEN
            for name, value in stored.headers.items()
        },
        "payload_bytes": len(stored.payload),
        "payload_encoding": encoding,
        "payload": payload,
    }


def flow_summary(summary: FlowSummary) -> View:
    return {
        "flow_id": summary.flow_id,
        "name": summary.name,
        "status": summary.status,
        "step_count": summary.step_count,
        "unfinished": summary.unfinished,
        "dead": summary.dead,
        "cancelled": summary.cancelled,
        "created_at": _time(summary.created_at),
        "finished_at": _time(summary.finished_at),
    }


def flow(stored: StoredFlow) -> View:
    steps = [asdict(step) | {"status": str(step.status)} for step in stored.steps.values()]
    return flow_summary(stored) | {"steps": steps}


def _counts(counts: Mapping[Status, int]) -> dict[str, int]:
    return {str(status): count for status, count in counts.items()}


def _time(moment: datetime | None) -> str | None:
    return None if moment is None else moment.isoformat(timespec="milliseconds")
