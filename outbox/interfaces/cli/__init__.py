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
        complaint = printable(str(error))
    except TyperException as error:
        # It quotes the arguments, and one may be a URL.
        complaint = "\n".join(map(printable, redact(error.format_message()).split("\n")))
    print(f"error: {complaint}", file=sys.stderr)
    raise SystemExit(2)
