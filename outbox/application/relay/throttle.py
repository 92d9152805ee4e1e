"""How much one destination may be sent: how many sends at once, and how many messages a second."""

from math import inf
from time import monotonic

from outbox.domain.delivery import Limits
from outbox.domain.policy import Policy

# Sends at once to a destination that has not answered yet. Each answer allows one more.
FIRST_CONCURRENCY = 16


class Throttle:
    def __init__(self, limits: Limits, policy: Policy) -> None:
        self._rate = policy.rate
        self._allows_at = -inf
        self.senders = 0
        self.batch = min(limits.batch, int(policy.rate / 20) + 1) if policy.rate else limits.batch
        self.most = min(policy.concurrency or limits.concurrency, limits.ceiling or 10_000)
        self.allowed = min(self.most, FIRST_CONCURRENCY)

    def wait(self) -> float:
        """Seconds until the rate limit allows a send, or zero."""
        return max(self._allows_at - monotonic(), 0) if self._rate else 0

    def spend(self, count: int) -> None:
        if self._rate:
            # Timers fire late, so a little of the unused past may be made up.
            self._allows_at = max(self._allows_at, monotonic() - 0.01) + count / self._rate

    def widen(self) -> None:
        if self.allowed < self.most:
            self.allowed += 1

    def narrow(self) -> None:
        self.allowed = (self.allowed + 1) // 2
