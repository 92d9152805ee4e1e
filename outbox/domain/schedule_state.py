"""A schedule's row, and the rules for missed and overlapping ticks. Instants are in microseconds."""

from dataclasses import dataclass
from typing import NamedTuple

from outbox.domain.instants import SECOND
from outbox.domain.schedule import RunOutcome, check_rules
from outbox.domain.timetable import Timetable, Timing

# A tick that no relay looked at for this long was missed.
GRACE = 5 * SECOND
SOONEST_CHECK = SECOND // 50
LATEST_CHECK = 30 * SECOND
FLAGGED_CHECK = 10 * SECOND


class OpenRun(NamedTuple):
    number: int
    run_id: str
    is_flow: bool
    triggered: bool
    started_at: int


class Ending(NamedTuple):
    outcome: RunOutcome
    at: int
    error: str | None = None


class Due(NamedTuple):
    tick: int
    skipped: bool


@dataclass(slots=True)
class ScheduleState:
    name: str
    timing: Timing
    sends: str
    digest: str
    missed: str
    overlap: str
    next_tick: int
    # When a relay should next look. None while there is nothing to look for.
    check_at: int | None
    paused: int = 0
    problem: str | None = None
    # Ticks from `gap_from` to before `gap_to` were missed, while earlier ones are still owed.
    gap_from: int | None = None
    gap_to: int | None = None
    last_fired_at: int | None = None
    last_outcome: RunOutcome | None = None
    last_number: int = 0
    run_count: int = 0
    failure_count: int = 0

    def timetable(self) -> Timetable:
        check_rules(self.missed, self.overlap)
        return Timetable(self.timing, self.next_tick)

    def move_to(self, tick: int) -> None:
        self.next_tick, self.gap_from, self.gap_to = tick, None, None

    def due(self, timetable: Timetable, now: int, *, busy: bool) -> Due | None:
        """Pass over what was missed, and return the tick to deal with now, if any."""
        # A newer calendar may know of another holiday.
        self.next_tick = timetable.after(self.next_tick - 1)
        if self.next_tick > now:
            return None
        waits = self.missed == "all" or self.overlap == "queue"
        if self.missed != "all":
            self._pass_missed(timetable, now)
        if self.next_tick > now or (busy and waits):
            return None
        timetable.check(self.next_tick)
        return Due(self.next_tick, skipped=busy)

    def advance(self, timetable: Timetable) -> None:
        self.next_tick = timetable.after(self.next_tick)
        if self.gap_from is not None and self.gap_to is not None and self.next_tick >= self.gap_from:
            self.move_to(max(self.gap_to, self.next_tick))

    def plan_check(self, now: int, runs: list[OpenRun]) -> None:
        """Come back for the next tick, and for open runs: less often, the longer they have taken."""
        times = [now + min(max((now - run.started_at) // 4, SOONEST_CHECK), LATEST_CHECK) for run in runs]
        if self.paused:
            pass
        elif self.problem:
            times.append(now + FLAGGED_CHECK)
        elif self.next_tick <= now and any(not run.triggered for run in runs):
            times.append(now + SECOND)
        else:
            times.append(max(self.next_tick, now))
        self.check_at = min(times, default=None)

    def _pass_missed(self, timetable: Timetable, now: int) -> None:
        looked = self.next_tick if self.check_at is None else self.check_at
        if self.overlap == "queue" and now - looked <= GRACE:
            return
        tick = timetable.latest(self.next_tick, now)
        if self.missed == "skip" and now - tick > GRACE:
            tick = timetable.after(tick)
        if self.overlap == "queue" and self.next_tick < looked:
            self.gap_from, self.gap_to = self.gap_from or looked, tick
        else:
            self.move_to(tick)
