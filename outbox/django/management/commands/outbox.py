"""`manage.py outbox …`: the outbox's command line, on the project's own database."""

import os
import sys
from argparse import REMAINDER, ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import DEFAULT_DB_ALIAS, connections

from outbox.django.database_url import database_url
from outbox.domain.errors import OutboxError, SettingsError
from outbox.interfaces.cli import main

# Not a flag: only some commands take one, and a usage error could quote it.
_VARIABLE = "OUTBOX_DATABASE"


class Command(BaseCommand):  # type: ignore[misc]
    help = "Run an outbox command on this project's database, or on the one that --using ALIAS names."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("args", nargs=REMAINDER)

    def run_from_argv(self, argv: list[str]) -> None:
        # Django's parser would take --help and --version for its own.
        try:
            _run(argv[2:])
        except OutboxError as error:
            sys.exit(f"error: {error}")

    def handle(self, *args: str, **options: Any) -> None:
        try:
            _run(list(args))
        except SystemExit as stop:
            if stop.code:
                raise CommandError(f"outbox exited with status {stop.code}", returncode=stop.code) from None


def _run(argv: list[str]) -> None:
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--using", default=DEFAULT_DB_ALIAS)
    for flag in "--settings", "--pythonpath":  # manage.py has already acted on these
        parser.add_argument(flag)
    ours, argv = parser.parse_known_args(argv)
    if any(word.partition("=")[0] in ("--database", "--help") for word in argv):
        main(argv)
        return
    if ours.using not in connections:
        raise SettingsError(f"DATABASES has no {ours.using!r}: use one of {', '.join(connections)}")
    before = os.environ.get(_VARIABLE)
    os.environ[_VARIABLE] = database_url(connections[ours.using])
    try:
        main(argv)
    finally:
        del os.environ[_VARIABLE]
        if before is not None:
            os.environ[_VARIABLE] = before
