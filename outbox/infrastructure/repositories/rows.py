"""Between messages and the columns of `local_task_message`."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import batched
from typing import Any

import orjson

from outbox.domain.filter import Filter
from outbox.domain.house import house_hash
from outbox.domain.instants import instant, micros
from outbox.domain.message import StoredMessage
from outbox.domain.notify import store_notify
from outbox.domain.ports import Entry
from outbox.domain.status import Status
from outbox.infrastructure.databases.dialects import Dialect
from outbox.infrastructure.databases.session import Row

# Escaped for MySQL, text can double, and must still fit a 16 MiB packet.
MAX_TEXT_BYTES = 4 * 2**20


def plain_row(entry: Entry) -> dict[str, Any]:
    """The columns that every message fills. `text` is None for a payload that text cannot hold exactly."""
    message = entry.message
    notify_type, notify_config, destination = store_notify(message.notify)
    body = message.body
    try:
        text = None if len(body) > MAX_TEXT_BYTES or 0 in body else body.decode()
    except UnicodeDecodeError:
        text = None
    return {
        "task_id": entry.task_id,
        "task_name": message.task_name,
        "notify_type": notify_type,
        "notify_config": notify_config,
        "destination": destination,
        "ordering_key": message.ordering_key,
        "house_hash": house_hash(message.ordering_key or entry.task_id),
        "text": text,
    }


def is_plain(entry: Entry, row: dict[str, Any]) -> bool:
    message = entry.message
    return row["text"] is not None and not (
        entry.headers or entry.role or message.max_attempts or message.deliver_at or message.delay is not None
    )


def full_row(entry: Entry, row: dict[str, Any], dialect: Dialect) -> dict[str, Any]:
    message = entry.message
    delayed = not entry.waits and (message.deliver_at is not None or message.delay is not None)
    status = Status.WAITING if entry.waits else Status.DELAYED if delayed else Status.PENDING
    return row | {
        "text": row["text"] or "",
        "binary": dialect.binary(message.body) if row["text"] is None else None,
        "headers": orjson.dumps(dict(entry.headers)).decode() if entry.headers else None,
        "status": int(status),
        "role": int(entry.role),
        "max_attempts": message.max_attempts,
        "deliver_at": micros(message.deliver_at) if delayed and message.deliver_at else None,
        "delay": micros(message.delay) if delayed and message.delay is not None else None,
    }


def stored_message(row: Row) -> StoredMessage:
    task_id, task_name, status, destination, house_number, position, ordering_key, *rest = row
    attempts, max_attempts, last_error, created, updated, due, notify_type, notify_config, text, payload = (
        rest
    )
    headers = None
    # Another service may have written anything. The relay says what is wrong with it.
    with suppress(orjson.JSONDecodeError):
        headers = text and orjson.loads(text)
    return StoredMessage(
        task_id=task_id,
        task_name=task_name,
        status=Status(status),
        destination=destination,
        house_number=house_number,
        position=position,
        ordering_key=ordering_key,
        attempts=attempts,
        max_attempts=max_attempts,
        last_error=last_error,
        created_at=instant(created),
        updated_at=instant(updated),
        due_at=None if due is None else instant(due),
        notify_type=notify_type,
        notify_config=notify_config,
        headers=headers if isinstance(headers, dict) else {},
        payload=bytes(payload or b""),
    )


def matching(where: Filter, status: Status) -> dict[str, Any]:
    """The parameters of the `{matching}` condition."""
    return {
        "status": [status],
        "ids": where.ids,
        "destination": where.destination,
        "task_name": where.task_name,
        "ordering_key": where.ordering_key,
        "houses": where.houses,
        "since": where.since and micros(where.since),
    }


def chunks[T](items: Iterable[T], size: int = 1000) -> Iterator[list[T]]:
    """Lists short enough for one statement on every database."""
    return map(list, batched(items, size, strict=False))


def by_size[T](items: Iterable[T], size: Callable[[T], int], most: int = 500) -> Iterator[list[T]]:
    """Lists of few enough bytes for one statement on every database."""
    chunk: list[T] = []
    total = 0
    for item in items:
        total += (item_size := size(item))
        if chunk and (total > MAX_TEXT_BYTES or len(chunk) == most):
            yield chunk
            chunk, total = [], item_size
        chunk.append(item)
    if chunk:
        yield chunk


def grouped[K: Hashable, V](pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups = defaultdict[K, list[V]](list)
    for key, value in pairs:
        groups[key].append(value)
    return groups
