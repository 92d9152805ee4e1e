"""When a destination pauses, and when it is probed. Times are seconds on a monotonic clock."""

from dataclasses import dataclass
from math import inf

FIRST_PAUSE = 0.25
LONGEST_EARLY_PAUSE = 8.0
LONGEST_PAUSE = 300.0
EARLY = 3600.0
LONGEST_RETRY_AFTER = 3600.0
# An answer this long before a send began still counts as a neighbour's success.
NEIGHBOURHOOD = 1.0
# Messages that have stepped aside before may fail this often without passing for an outage.
RELAPSES_PER_SECOND = 16


def pause_after(failures: int, elapsed: float, retry_after: float | None) -> float:
    longest = LONGEST_EARLY_PAUSE if elapsed < EARLY else LONGEST_PAUSE
    pause = min(FIRST_PAUSE * 2.0 ** min(failures, 64), longest)
    return max(pause, min(retry_after or 0, LONGEST_RETRY_AFTER))


@dataclass(slots=True)
class Circuit:
    paused_since: float | None = None
    probe_at: float = -inf
    probes: int = 0
    _answered_at: float = -inf
    _asked_to_wait_until: float = -inf
    _relapsed_until: float = -inf

    @property
    def paused(self) -> bool:
        return self.paused_since is not None

    def answered(self, now: float) -> None:
        """The destination took or refused a message, so it is there."""
        self._answered_at = now
        if now >= self._asked_to_wait_until:
            self.resume()

    def resume(self) -> None:
        self.paused_since, self.probes = None, 0

    def unavailable(self, began: float, now: float, retry_after: float | None, *, relapse: bool) -> bool:
        """Note a failed send. True if the fault seems the message's own, and it should step aside."""
        alone = self._answered_at >= began - NEIGHBOURHOOD
        if relapse and not (alone or self.paused) and self._relapsed_until < now + 1:
            alone, self._relapsed_until = True, max(self._relapsed_until, now) + 1 / RELAPSES_PER_SECOND
        if self.paused_since is None and (retry_after or not alone):
            self.paused_since, self.probe_at = now, now + FIRST_PAUSE
        if retry_after:
            until = now + pause_after(0, 0, retry_after)
            self._asked_to_wait_until = max(self._asked_to_wait_until, until)
            self.probe_at = max(self.probe_at, until)
        return alone

    def probing(self, now: float) -> None:
        self.probes += 1
        self.probe_at = now + pause_after(self.probes, now - (self.paused_since or now), None)
