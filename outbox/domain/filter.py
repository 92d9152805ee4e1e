"""Which messages a listing or a repair is about."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from outbox.domain.errors import InvalidMessageError, SettingsError
from outbox.domain.status import Status
from outbox.domain.text import check_name


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """Every part that is given must match."""

    statuses: frozenset[Status] = frozenset(Status)
    ids: tuple[str, ...] = ()
    destination: str | None = None
    task_name: str | None = None
    ordering_key: str | None = None
    houses: frozenset[int] = frozenset()
    since: datetime | None = None

    def __post_init__(self) -> None:
        try:
            for task_id in self.ids:
                check_name("a task id", task_id)
            for what in "destination", "task_name", "ordering_key":
                if (value := getattr(self, what)) is not None:
                    check_name(what, value, 1024)
        except InvalidMessageError as error:
            raise SettingsError(str(error)) from None
        if self.since is not None and not (
            isinstance(self.since, datetime) and self.since.utcoffset() is not None
        ):
            raise SettingsError("since must be a datetime with a time zone")


def status_set(statuses: str | int | Iterable[str | int] | None) -> frozenset[Status]:
    """One status, several, or several in one text with commas. None means all."""
    if statuses is None:
        return frozenset(Status)
    given = statuses if isinstance(statuses, Iterable) and not isinstance(statuses, str) else [statuses]
    return frozenset(Status.parse(name) for item in given for name in str(item).strip(", ").split(","))
