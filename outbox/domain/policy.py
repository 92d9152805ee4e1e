"""What the settings say about one destination."""

from dataclasses import dataclass, field

from outbox.domain.errors import InvalidMessageError, SettingsError
from outbox.domain.notify import kind_of, origin
from outbox.domain.retry import RetryPolicy
from outbox.domain.text import redact

KINDS = ("kafka", "rabbitmq", "rocketmq", "http", "endpoint", "handler")


@dataclass(frozen=True, slots=True)
class Policy:
    """None leaves the choice to the notifier. Limits are per relay, and `rate` is in messages a second."""

    concurrency: int | None = None
    timeout: float | None = None
    rate: float | None = None
    retry: RetryPolicy = field(default_factory=RetryPolicy)


def read_destination(text: str) -> str:
    """A destination as people type it. Any URL stands for its origin."""
    kind, colon, name = text.strip().partition(":")
    destination = f"{kind.lower()}:{name}"
    try:
        if kind_of(destination) == "http":
            return origin(destination)
    except InvalidMessageError:
        pass
    else:
        if colon and kind.lower() in KINDS:
            return destination
    raise SettingsError(
        f"{redact(text)!r} is not a destination: write it as `outbox status` does,"
        " such as kafka:orders, endpoint:billing or https://api.example"
    )
