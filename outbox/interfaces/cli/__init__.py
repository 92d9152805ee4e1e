"""The `outbox` command."""

import sys

from typer import TyperException

from outbox.domain.errors import OutboxError
from outbox.domain.text import printable, redact
from outbox.interfaces.cli.app import app


def main(argv: list[str] | None = None) -> None:
    """Exits with 2 on an error, as 1 means that `--drain` left work or a repair found none."""
    try:
        raise SystemExit(app(argv, prog_name="outbox", standalone_mode=False) or 0)
    except OutboxError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
    except TyperException as error:
        # It quotes the arguments, and one may be a URL.
        error.message = redact(error.message)
        error.show()  # type: ignore[attr-defined]
    raise SystemExit(2)
