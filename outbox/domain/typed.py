"""Durations, dates, rates and house lists, read as people type them."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from outbox.domain.errors import SettingsError
from outbox.domain.house import MAX_HOUSE_COUNT

_UNITS = {
    name: seconds
    for seconds, names in {
        0.001: "ms msec msecs millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
_NUMBER = r"([0-9]{1,12}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})"
_PART = re.compile(rf"{_NUMBER}\s*([a-z]+)(?:,?\s+(?:and\s+)?)?")
_RATE = re.compile(rf"{_NUMBER}\s*(?:(?:/|per\s)\s*(.+))?")
_HOUSES = re.compile(r"([0-9]{1,6})(?:(?:-|–|\.\.)([0-9]{1,6}))?")
_LONGEST = 1000 * 366 * 86400


def duration(value: str | float | timedelta) -> timedelta:
    """`90s`, `1h30m`, `7 days` or `0`. A number that is not text counts seconds."""
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif (text := str(value).strip().lower()) == "0":
        seconds = 0
    elif re.search(r"[0-9 ]M\b", str(value)) and not re.search("[0-9 ][HS]", str(value)):
        raise SettingsError(f"{value!r} could be minutes or months: write it as 6min, or as 180d")
    else:
        parts = _PART.findall(text)
        if not parts or _PART.sub("", text) or any(unit not in _UNITS for _, unit in parts):
            raise SettingsError(f"{value!r} is not a duration: give a number and a unit, as in 30s, 5m or 7d")
        seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if not 0 <= seconds <= _LONGEST:
        raise SettingsError(f"the duration {value!r} must be between zero and 1,000 years")
    return timedelta(seconds=seconds)


def rate(value: str | float) -> float:
    """`50/s`, `1000 per minute` or `10/5s`, as messages a second."""
    found = _RATE.fullmatch(str(value).strip().lower())
    if found and float(found[1]) > 0:
        period = found[2] or "s"
        if seconds := _UNITS.get(period) or duration(period).total_seconds():
            return float(found[1]) / seconds
    raise SettingsError(
        f"{value!r} is not a rate: give a count above zero and a period, as in 50/s or 600/min"
    )


def moment(value: str, now: datetime) -> datetime:
    """`2h`, `2 hours ago`, `yesterday`, or an ISO date or time, which is in UTC unless it says otherwise."""
    text = value.strip().lower()
    if text in ("today", "yesterday"):
        midnight = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        return midnight - timedelta(days=text == "yesterday")
    try:
        return now - duration(re.sub("(?i)ago$", "", value.strip()))
    except SettingsError:
        pass
    try:
        parsed = datetime.fromisoformat(text.upper().removesuffix("UTC").strip())
    except ValueError:
        raise SettingsError(
            f"{value!r} is not a time: write it year first, as in 2027-01-31 or '2027-01-31 18:00', or as 2h"
        ) from None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def house_list(value: str | int | Iterable[int | str]) -> frozenset[int]:
    """`1,2,3`, `0-4`, `0-2, 7`, or the numbers themselves."""
    text = ",".join(map(str, value)) if isinstance(value, Iterable) and not isinstance(value, str) else value
    joined = re.sub(r" ?(-|–|\.\.) ?", r"\1", " ".join(str(text).split())).strip("[]")
    houses: set[int] = set()
    for part in re.split(r"[,;，、 ]+", joined.strip(",;，、 ")):
        found = _HOUSES.fullmatch(part)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (1, 0)
        if not first <= last < MAX_HOUSE_COUNT:
            raise SettingsError(
                f"{value!r} is not a house list: give numbers below {MAX_HOUSE_COUNT}, as in 1,2,3 or 0-4"
            )
        houses.update(range(first, last + 1))
    return frozenset(houses)


def spell_houses(houses: Iterable[int]) -> str:
    """The shortest house list that reads back as these houses."""
    spans: list[list[int]] = []
    for house in sorted(houses):
        if spans and spans[-1][1] == house - 1:
            spans[-1][1] = house
        else:
            spans.append([house, house])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in spans) or "none"


def spell_duration(seconds: float) -> str:
    for unit in "dhm":
        if seconds >= 2 * _UNITS[unit]:
            return f"{seconds // _UNITS[unit]:.0f}{unit}"
    return f"{seconds:.0f}s"
