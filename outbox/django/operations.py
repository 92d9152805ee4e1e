"""What each of the app's migrations does."""

from typing import Any

from django.db.migrations import RunPython

from outbox import migrate


class UpgradeTables(RunPython):  # type: ignore[misc]
    """Apply whichever of the outbox's own migrations are missing.

    Django runs a migration once, so a release that changes the tables adds one more, naming their new
    `version`. Reversing keeps the tables, which may hold undelivered messages.
    """

    def __init__(self, version: int) -> None:
        super().__init__(_upgrade, RunPython.noop, atomic=False)
        self.version = version

    def deconstruct(self) -> tuple[str, list[int], dict[str, Any]]:
        return type(self).__name__, [self.version], {}

    def describe(self) -> str:
        return f"Bring the outbox's tables to version {self.version} or later"


def _upgrade(apps: Any, schema_editor: Any) -> None:
    migrate(schema_editor.connection)
