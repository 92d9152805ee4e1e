"""The errors of the application's driver pass through, with a note where we know the remedy."""

from outbox.infrastructure.connections.narrow_text import narrow_connection

_POSTGRESQL_CODE = "42P01"
_MYSQL_CODE = 1146


def explain(error: BaseException) -> None:
    if isinstance(error, UnicodeEncodeError) and error.encoding != "utf-8":
        # It holds the whole statement or parameter, secrets included.
        raise narrow_connection() from None
    if _is_missing_table(error):
        error.add_note("The outbox's tables are missing or out of date: run `outbox migrate`.")


def _is_missing_table(error: BaseException) -> bool:
    return (
        _POSTGRESQL_CODE in (getattr(error, "sqlstate", None), getattr(error, "pgcode", None))
        or error.args[:1] == (_MYSQL_CODE,)
        or str(error).startswith("no such table")
        # A framework wraps the driver's error in its own.
        or (error.__cause__ is not None and _is_missing_table(error.__cause__))
    )
