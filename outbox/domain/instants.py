"""The tables keep instants and spans as whole microseconds, which every database compares exactly."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LAST = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND


def micros(value: datetime | timedelta) -> int:
    return (value - _EPOCH if isinstance(value, datetime) else value) // _MICROSECOND


def instant(value: int) -> datetime:
    # The end of 9999 in a western zone is past what datetime can hold in UTC.
    return _EPOCH + min(value, _LAST) * _MICROSECOND
