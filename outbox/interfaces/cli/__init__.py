"""The `outbox` command."""

import sys

from outbox.domain.errors import OutboxError
from outbox.domain.text import printable
from outbox.interfaces.cli.app import app


def main(argv: list[str] | None = None) -> None:
    """Exits with 2 on an error, as 1 means that `--drain` left work or a repair found none."""
    try:
        app(argv, prog_name="outbox")
    except OutboxError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        raise SystemExit(2) from None
