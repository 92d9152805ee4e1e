"""Cron expressions: Quartz's spelling, and what a wall-clock time means when the clocks change."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo

from outbox.domain.errors import InvalidScheduleError
from outbox.domain.instants import SECOND, instant, micros
from outbox.domain.text import check_name

_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_SHORTHANDS = {
    "@HOURLY": "0 * * * *",
    "@DAILY": "0 0 * * *",
    "@WEEKLY": "0 0 * * SUN",
    "@MONTHLY": "0 0 1 * *",
    "@YEARLY": "0 0 1 1 *",
}
# Not the 2 of `FRI#2` or `*/2`.
_DAY_NUMBER = re.compile(r"(?<![#/\d])\d+")


class Cron:
    """An expression for every hour follows real time. Any other fires once for each wall-clock time."""

    def __init__(self, text: str, zone: tzinfo) -> None:
        from cronsim import CronSim, CronSimError

        check_name("cron", text)
        self._text, self._zone, self._fields = text, zone, _translate(text)
        try:
            self._hourly = len(CronSim(self._fields, instant(0)).hours) == 24
        except CronSimError as error:
            field = str(error).removeprefix("Bad ")
            raise InvalidScheduleError(f"cron {text!r} has an impossible or unreadable {field}") from None

    def after(self, moment: int) -> int:
        local = instant(moment).astimezone(self._zone)
        wall = local.replace(tzinfo=None, fold=0)
        tick = self._first(wall, moment)
        if self._hourly and (repeat := micros(local.replace(fold=1)) - moment):
            # The clocks are about to go back, so earlier wall-clock times are still to come.
            return min(tick, self._first(wall - timedelta(microseconds=repeat), moment))
        return tick

    def _first(self, start: datetime, moment: int) -> int:
        from cronsim import CronSim

        for wall in CronSim(self._fields, start):
            for tick in self._instants(wall):
                if tick > moment:
                    return tick
        raise InvalidScheduleError(f"cron {self._text!r} names no date in the next 50 years")

    def _instants(self, wall: datetime) -> Iterator[int]:
        first, second = (micros(wall.replace(tzinfo=self._zone, fold=fold)) for fold in (0, 1))
        if first <= second:
            yield first
            if self._hourly:
                yield second
        elif not self._hourly:
            # The clocks jump over this time, so it is due as they jump.
            seconds = range(second, first + 1, SECOND)
            past = wall.replace(tzinfo=UTC)
            yield seconds[
                bisect_left(
                    seconds, past, key=lambda at: instant(at).astimezone(self._zone).replace(tzinfo=UTC)
                )
            ]


def _translate(text: str) -> str:
    """The expression as cronsim reads it."""
    fields = _SHORTHANDS.get(text.strip().upper(), text).upper().split()
    if len(fields) == 7 and fields[6] == "*":
        fields.pop()
    if len(fields) not in (5, 6):
        raise InvalidScheduleError(f"cron {text!r} must have 5 fields, or 6 with seconds first, and no year")
    *time, day, month, weekday = fields
    if day == "?":
        _check_quartz_weekdays(text, fields)
    for number, name in enumerate(_DAYS):
        weekday = weekday.replace(f"{name}L", f"{number}L")
    weekday = re.sub(r"(?<!SUN)-SUN", "-7", weekday)
    return " ".join([*time, "*" if day == "?" else day, month, "*" if weekday == "?" else weekday])


def _check_quartz_weekdays(text: str, fields: list[str]) -> None:
    """Quartz's week runs from Sunday as 1 to Saturday as 7, and cron's from Sunday as 0 to Sunday as 7."""
    *others, weekday = fields
    named = _DAY_NUMBER.sub(lambda day: _DAYS[max(int(day[0]) - 1, 0) % 7], weekday)
    named = re.sub(r"(?<![\w-])([A-Z]{3})/", r"\1-SAT/", named)
    if named != weekday:
        raise InvalidScheduleError(
            f"Quartz and cron count the weekdays of {text!r} differently:"
            f" for Quartz's meaning, write {' '.join([*others, named])!r}"
        )
