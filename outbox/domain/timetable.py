"""When a schedule's ticks fall. Instants are in microseconds."""

from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from outbox.domain.calendars import calendar_named
from outbox.domain.cron import Cron
from outbox.domain.errors import InvalidScheduleError
from outbox.domain.instants import SECOND, instant, micros
from outbox.domain.text import check_name


class Timing(NamedTuple):
    every: int | None
    cron: str | None
    timezone: str
    start_at: int | None
    calendar: str | None


class Timetable:
    """An interval with no start time keeps in step with `anchor`, which is any one of its ticks."""

    def __init__(self, timing: Timing, anchor: int) -> None:
        every, cron, timezone, self._start, calendar = timing
        if (every is None) == (cron is None):
            raise InvalidScheduleError("give either every or cron")
        if every is not None and every < SECOND // 1000:
            raise InvalidScheduleError("every must be at least a millisecond")
        if calendar is not None:
            check_name("calendar", calendar)
        self.zone = zone_named(timezone)
        self._every, self._anchor = every or 0, anchor if self._start is None else self._start
        self._cron = None if cron is None else Cron(cron, self.zone)
        self._calendar = None if calendar is None else calendar_named(calendar)

    def local(self, moment: int) -> datetime:
        return instant(moment).astimezone(self.zone)

    def after(self, moment: int) -> int:
        """The next tick. It may be on a day that the calendar knows nothing of, which `check` tells."""
        tick = self._any_after(moment if self._start is None else max(moment, self._start - 1))
        while self._calendar and self._calendar.is_closed(day := self.local(tick).date()):
            tick = self._any_after(max(tick, self._midnight(day + timedelta(days=1)) - 1))
        return tick

    def check(self, tick: int) -> None:
        if self._calendar:
            self._calendar.check(self.local(tick).date())

    def latest(self, tick: int, now: int) -> int:
        """The last tick up to `now`, given one that is due. It bisects, as years may have been missed."""
        if self.after(tick) > now:
            return tick
        limit = now
        while tick < limit:
            middle = (tick + limit) // 2
            if (found := self.after(middle)) <= now:
                tick = found
            else:
                limit = middle
        return tick

    def on(self, day: date) -> int:
        """The day's first tick, holiday or not, or else its midnight."""
        tick = self._any_after(self._midnight(day) - 1)
        return tick if self.local(tick).date() == day else self._midnight(day)

    def _any_after(self, moment: int) -> int:
        if self._cron:
            return self._cron.after(moment)
        return moment + self._every - (moment - self._anchor) % self._every

    def _midnight(self, day: date) -> int:
        return micros(datetime.combine(day, time(), self.zone))


def zone_named(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo, available_timezones

    check_name("timezone", name)
    try:
        # `localtime` would be another zone on each relay's machine.
        if name != "localtime":
            return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        for known in available_timezones() - {"localtime"}:
            if known.lower() == name.strip().lower():
                return ZoneInfo(known)
    raise InvalidScheduleError(f"unknown time zone {name!r}: give an IANA name, as in Asia/Shanghai")
