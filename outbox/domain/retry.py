"""What becomes of a message that failed."""

from dataclasses import dataclass
from typing import NamedTuple

from outbox.domain.circuit import LONGEST_EARLY_PAUSE, pause_after
from outbox.domain.delivery import Delivery, Failure, Refused, Unavailable


class Verdict(NamedTuple):
    attempts: int
    # Seconds until the next try. None makes the message dead.
    wait: float | None
    reason: str


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """By default the waits double from 1 s, and 20 attempts take about 3 days."""

    max_attempts: int = 20
    first_wait: float = 1.0
    longest_wait: float = 18 * 3600.0

    def judge(self, message: Delivery, failure: Failure, chance: float) -> Verdict:
        """`chance` is uniform in [0, 1), and spreads each wait by a fifth either way."""
        if isinstance(failure, Unavailable):
            wait = pause_after(message.setbacks, message.setbacks * LONGEST_EARLY_PAUSE, failure.retry_after)
            return Verdict(message.attempts, wait, failure.reason)
        attempts = message.attempts + 1
        if not isinstance(failure, Refused) or attempts >= (message.max_attempts or self.max_attempts):
            return Verdict(attempts, None, failure.reason)
        wait = min(self.first_wait * 2.0 ** min(message.attempts, 64), self.longest_wait)
        return Verdict(attempts, wait * (0.8 + 0.4 * chance), failure.reason)
