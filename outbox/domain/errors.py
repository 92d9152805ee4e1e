"""Every error that the outbox raises. Each leaves the caller's transaction usable."""


class OutboxError(Exception):
    """The base of all our errors."""


class InvalidMessageError(OutboxError, ValueError):
    """A message, or a part of one, cannot be stored or sent as it is."""


class InvalidFlowError(InvalidMessageError):
    """A flow's steps do not form a graph that can run."""


class InvalidScheduleError(InvalidMessageError):
    """A schedule could never fire, or not as its author means."""


class NoTransactionError(OutboxError):
    """The write would have committed by itself, apart from the caller's own writes."""


class DuplicateTaskError(OutboxError):
    """The id is already stored, with different content."""


class NotFoundError(OutboxError, LookupError):
    """There is no such message, step, flow or schedule."""


class UnsupportedConnectionError(OutboxError, TypeError):
    """The connection is of no known driver, or is sync where async was needed, or the reverse."""


class PermanentError(OutboxError):
    """Raised by a handler to make its message dead without further attempts."""


class SettingsError(OutboxError, ValueError):
    """A setting, flag or filter cannot be used."""


class MissingExtraError(OutboxError, ImportError):
    """A feature needs a package that is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f"{feature} needs the '{extra}' extra: install 'local-task-message[{extra}]'")


class SchemaError(OutboxError):
    """The tables are missing, or belong to another version."""


class DatabaseError(OutboxError):
    """A call on one of our own connections failed or timed out. Trying again may succeed."""
