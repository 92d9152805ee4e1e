"""A schedule: a recurring message or flow, as the application defines it and as it reads back."""

from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import datetime, timedelta
from typing import Literal, get_args

from outbox.domain.errors import InvalidMessageError, InvalidScheduleError
from outbox.domain.flow import Flow
from outbox.domain.instants import micros
from outbox.domain.message import TaskMessage, check_span
from outbox.domain.notify import store_notify
from outbox.domain.schedule_template import run_id, write_template
from outbox.domain.text import check_name
from outbox.domain.timetable import Timetable, Timing

type Missed = Literal["latest", "all", "skip"]
type Overlap = Literal["skip", "queue"]
type RunOutcome = Literal["running", "succeeded", "failed", "cancelled", "skipped"]

# With these, every tick is a date that each time zone can show.
MAX_INTERVAL = timedelta(days=100 * 366)
YEARS = range(1900, 9000)
# What a triggered run adds to the id of its tick.
TRIGGER_SUFFIX_LENGTH = 13


@dataclass(frozen=True, slots=True)
class Schedule:
    """Each tick makes one copy of the message, or flow, in the whole cluster, under an id of its own."""

    name: str
    message: TaskMessage | Flow | None = field(default=None, repr=False)
    _: KW_ONLY
    flow: Flow | None = field(default=None, repr=False)
    every: timedelta | None = None
    cron: str | None = None
    timezone: str = "UTC"
    start_at: datetime | None = None
    calendar: str | None = None
    missed: Missed = "latest"
    overlap: Overlap = "skip"
    template: str = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        try:
            check_name("its name", self.name)
            self._check_timing()
            object.__setattr__(self, "template", write_template(work := self._work))
            if isinstance(work, Flow):
                replace(work, flow_id=run_id(self.name, 1) + "-" * TRIGGER_SUFFIX_LENGTH)
        except InvalidMessageError as error:
            raise InvalidScheduleError(f"schedule {self.name!r:.80}: {error}") from None

    @property
    def timing(self) -> Timing:
        every = None if self.every is None else micros(self.every)
        start = None if self.start_at is None else micros(self.start_at)
        return Timing(every, self.cron, self.timezone, start, self.calendar)

    @property
    def sends(self) -> str:
        """What it sends, without any secret."""
        if isinstance(work := self._work, Flow):
            return f"flow {work.name}"
        return f"{work.task_name} to {store_notify(work.notify).destination}"

    @property
    def _work(self) -> TaskMessage | Flow:
        match self.message, self.flow:
            case (TaskMessage() | Flow() as work, None) | (None, Flow() as work):
                return work
        raise InvalidScheduleError("give it either one TaskMessage or one Flow")

    def _check_timing(self) -> None:
        if self.every is not None:
            check_span("every", self.every)
            if self.every > MAX_INTERVAL:
                raise InvalidScheduleError("every must be at most 100 years")
        start = self.start_at
        if start is not None:
            if not isinstance(start, datetime) or start.utcoffset() is None:
                raise InvalidScheduleError("start_at must be a datetime with a time zone")
            check_year("start_at", start.year)
        check_rules(self.missed, self.overlap)
        # Finding one tick shows that the date exists.
        Timetable(self.timing._replace(calendar=None), 0).after(0)
        Timetable(self.timing, 0)


def check_year(what: str, year: int) -> None:
    if year not in YEARS:
        raise InvalidScheduleError(f"{what} must be in the years {YEARS[0]} to {YEARS[-1]}")


def check_rules(missed: object, overlap: object) -> None:
    for what, value, kind in ("missed", missed, Missed), ("overlap", overlap, Overlap):
        if value not in (choices := get_args(kind.__value__)):
            raise InvalidScheduleError(f"{what} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """`run_id` is the task id of its message or, with `is_flow`, the id of its flow."""

    run_id: str
    is_flow: bool
    triggered: bool
    scheduled_for: datetime
    started_at: datetime
    outcome: RunOutcome
    duration: timedelta | None
    error: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ScheduleSummary:
    name: str
    sends: str
    every: timedelta | None
    cron: str | None
    timezone: str
    start_at: datetime | None
    calendar: str | None
    missed: str
    overlap: str
    status: Literal["active", "paused", "flagged"]
    # Why a flagged schedule cannot fire.
    problem: str | None
    next_tick: datetime
    last_fired_at: datetime | None
    last_outcome: RunOutcome | None
    run_count: int
    failure_count: int


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredSchedule(ScheduleSummary):
    # Newest first.
    runs: tuple[Run, ...]
    # In the schedule's time zone.
    next_ticks: tuple[datetime, ...]
