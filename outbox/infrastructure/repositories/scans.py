"""Reading pending rows for a relay."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from operator import itemgetter

import orjson

from outbox.application.relay.ports import Line, Scan
from outbox.domain.delivery import Delivery
from outbox.domain.errors import InvalidMessageError
from outbox.domain.headers import check_headers
from outbox.domain.house import house_number
from outbox.domain.notify import Notify, read_notify, store_notify
from outbox.domain.payload import check_payload_size
from outbox.domain.text import error_text
from outbox.infrastructure.databases.database import Database
from outbox.infrastructure.databases.session import Row
from outbox.infrastructure.repositories.holding import hold
from outbox.infrastructure.repositories.rows import grouped

# A larger payload is loaded when its send begins, so a scan's size follows its count of rows.
INLINE_BYTES = 4096
# A database with no skip scan reads this many index entries, and is asked again from past the last.
STRIDE = 50
_TASK_ID, _BLOCKED = itemgetter(3), itemgetter(15)


class Scans:
    def __init__(self, database: Database) -> None:
        self._database = database

    def reconnect(self) -> None:
        self._database.pool.distrust()

    async def destinations(self, start: str, most: int) -> list[str]:
        found: dict[str, None] = {}
        while len(found) < most:
            names = await self._database.column("destinations", start=start, most=most, stride=STRIDE)
            found |= dict.fromkeys(names)
            if len(names) != STRIDE:
                break
            start = names[-1] + "\x01"
        return list(found)[:most]

    async def scan(self, lines: Sequence[Line]) -> Scan:
        rows = await self._database.rows("scan", lines=list(lines), inline_bytes=INLINE_BYTES)
        held = Counter[str]()
        if blocked := {_TASK_ID(row): row[0] for row in filter(_BLOCKED, rows)}:
            async with self._database.transaction() as session:
                held.update(blocked[task_id] for task_id in await hold(session, blocked))
        rows = sorted((row for row in rows if not _BLOCKED(row)) if blocked else rows, key=itemgetter(1))
        try:
            messages = _deliveries(rows)
        except InvalidMessageError:
            # What follows a bad row in its key must wait, and the next scan will know that.
            faults = [(why, row) for row in rows if (why := _fault(row))]
            await self._reject((why, _TASK_ID(row), row[1]) for why, row in faults)
            return Scan({}, Counter(row[0] for _, row in faults))
        if messages and len({line["destination"] for line in lines}) == 1:
            return Scan({messages[0].destination: messages}, held)
        return Scan(dict(grouped((message.destination, message) for message in messages)), held)

    async def load_payloads(self, ids: Collection[str]) -> dict[str, bytes]:
        return {row[0]: row[1] for row in await self._database.rows("load_payloads", ids=ids)}

    async def survey(
        self, destination: str, houses: Collection[int], *, newest: bool
    ) -> list[tuple[int, int]]:
        found = await self._database.rows(
            "survey", destination=destination, houses=houses, newest=newest, most=3
        )
        return [(first, last) for first, last in found]

    async def stamp(self, houses: Collection[int]) -> int:
        rows = await self._database.rows("unstamped", houses=houses, most=2000)
        stamps, faults = [], []
        for task_id, position, task_name, notify_type, notify_config, key, house, house_count in rows:
            try:
                f"{task_id}{task_name}{key}".encode()
                destination = store_notify(read_notify(notify_type, notify_config)).destination
            except UnicodeEncodeError:
                faults.append(("its text is not UTF-8", task_id, position))
            except InvalidMessageError as error:
                faults.append((str(error), task_id, position))
            else:
                # A key split over two houses would have no order.
                stamps.append(
                    ((destination, house if key is None else house_number(key, house_count)), task_id)
                )
        await self._reject(faults)
        for (destination, house), ids in grouped(stamps).items():
            await self._database.run("stamp", ids=ids, destination=destination, house_number=house)
        return len(rows)

    async def _reject(self, faults: Iterable[tuple[str, str, int]]) -> None:
        """Make rows dead. Each fault is a reason, a task id and a position."""
        for reason, rows in grouped((fault[0], fault[1:]) for fault in faults).items():
            positions = [position for _, position in rows]
            await self._database.run(
                "reject",
                ids=[task_id for task_id, _ in rows],
                positions=positions,
                last_position=max(positions),
                reason=error_text(f"unreadable row: {reason}"),
            )


def _deliveries(rows: Sequence[Row]) -> list[Delivery]:
    return [
        Delivery(
            position,
            house,
            destination,
            task_id,
            task_name,
            _notify(notify_type, notify_config, destination),
            key,
            headers and _headers(headers),
            payload or b"",
            0 if payload is not None else _unloaded(size),
            attempts,
            max_attempts,
            setbacks,
            role,
        )
        for (
            destination, position, house, task_id, task_name, notify_type, notify_config, key, headers,
            payload, size, attempts, max_attempts, setbacks, role, _,
        ) in rows
    ]  # fmt: skip


def _fault(row: Row) -> str | None:
    try:
        _deliveries([row])
    except InvalidMessageError as error:
        return str(error)
    return None


@lru_cache(maxsize=16_384)
def _notify(notify_type: str, notify_config: str, destination: str) -> Notify:
    notify = read_notify(notify_type, notify_config)
    if store_notify(notify).destination != destination:
        raise InvalidMessageError("its destination does not match its notify_config: use `outbox retarget`")
    return notify


def _headers(text: str) -> dict[str, str]:
    try:
        headers: dict[str, str] = orjson.loads(text)
    except orjson.JSONDecodeError:
        raise InvalidMessageError("headers is not JSON") from None
    check_headers(headers, slack=2)
    return headers


def _unloaded(size: int) -> int:
    check_payload_size(size)
    return size
