"""The days on which an exchange or a country is closed, and how far that is known."""

from datetime import date
from functools import cache

from outbox.domain.errors import InvalidScheduleError, MissingExtraError

# These governments move days off by decree each year. For later years `holidays` gives the bare rules.
_DECREED = ("CN", "RU", "VN")
# Where the package's lunar tables end before its calendar does.
_LAST_YEARS = {"IN": 2035}


class Calendar:
    def __init__(self, code: str) -> None:
        try:
            import holidays
        except ImportError:
            raise MissingExtraError("a schedule's calendar", "calendars") from None

        self._code = code
        place, _, region = (code.upper() if code.islower() else code).partition("-")
        self._is_exchange = any(place in names for names in holidays.registry.FINANCIAL.values())
        try:
            if not (
                self._is_exchange or any(place in names for names in holidays.registry.COUNTRIES.values())
            ):
                raise NotImplementedError
            self._days = days = getattr(holidays, place)(subdiv=region or None, language="en_US")
        except NotImplementedError:
            raise InvalidScheduleError(
                f"unknown calendar {code!r}: give an exchange, as in XSHG, or a country, as in DE or US-CA"
            ) from None
        country = getattr(days.parent_entity or days, "country", "")
        last = max(days.special_public_holidays) if country in _DECREED else days.end_year
        self._years = range(days.start_year, min(last, _LAST_YEARS.get(country, last)) + 1)

    def is_closed(self, day: date) -> bool:
        """Whether it is known to be. An exchange is closed at weekends too."""
        if self._doubt(day):
            return False
        return not self._days.is_working_day(day) if self._is_exchange else day in self._days

    def check(self, day: date) -> None:
        if doubt := self._doubt(day):
            raise InvalidScheduleError(
                f"calendar {self._code!r} cannot tell whether {day} is a holiday, as {doubt}:"
                " upgrade the holidays package"
            )

    def _doubt(self, day: date) -> str | None:
        if day.year not in self._years:
            return f"its data covers {self._years[0]} to {self._years[-1]}"
        names = self._days.get_list(day)
        return "that date is an estimate" if names and all("estimated" in name for name in names) else None


calendar_named = cache(Calendar)
