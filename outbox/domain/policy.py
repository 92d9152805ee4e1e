"""What the settings say about one destination."""

from dataclasses import dataclass, field

from outbox.domain.retry import RetryPolicy


@dataclass(frozen=True, slots=True)
class Policy:
    """None leaves the choice to the notifier. Limits are per relay, and `rate` is in messages a second."""

    concurrency: int | None = None
    timeout: float | None = None
    rate: float | None = None
    retry: RetryPolicy = field(default_factory=RetryPolicy)
