"""What differs between the three databases, apart from their SQL."""

import re
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from outbox.domain.status import TRANSITIONS, Role, Status
from outbox.infrastructure.databases.statements import Statement, Style, expand, split_file, split_script

# A wheel ships `sql/` inside the package. In a checkout it lies beside it.
_PACKAGE = Path(__file__).parents[2]
SQL = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent / "sql"

_OUR_NAME = re.compile(r"(?<![\w.])local_task_\w+")


@dataclass(frozen=True, eq=False)
class Dialect:
    name: str
    # The form in which `{binary}` takes its bytes.
    binary: Callable[[bytes], str | bytes]
    # Written before each table, so that the caller's search path makes no difference.
    schema: str = ""
    # Where an insert cannot skip a duplicate, the code of the error that it raises.
    duplicate_code: int | None = None

    def is_duplicate(self, error: BaseException | None) -> bool:
        while error is not None and self.duplicate_code is not None:
            if error.args[:1] == (self.duplicate_code,):
                return True
            error = error.__cause__
        return False

    def migrations(self) -> dict[int, str]:
        """Each migration's whole text, by version."""
        record = f"INSERT INTO {self.schema}local_task_migration (version) VALUES"
        return {
            int(file.name[:4]): f"{file.read_text('utf-8')}\n{record} ({int(file.name[:4])});\n"
            for file in sorted((SQL / self.name / "migrations").glob("*.sql"))
        }


def _base64(data: bytes) -> str:
    return b64encode(data).decode()


POSTGRESQL = Dialect("postgresql", _base64, schema="public.")
MYSQL = Dialect("mysql", _base64, duplicate_code=1062)
SQLITE = Dialect("sqlite", bytes)
# As URLs and frameworks name them.
DIALECTS = {
    "postgresql": POSTGRESQL,
    "postgres": POSTGRESQL,
    "mysql": MYSQL,
    "mariadb": MYSQL,
    "sqlite": SQLITE,
}


@cache
def script(dialect: Dialect, style: Style, name: str) -> tuple[Statement, ...]:
    sources = _sources(dialect)
    text = _OUR_NAME.sub(rf"{dialect.schema}\g<0>", expand(sources[name], sources))
    return tuple(Statement(sql, style, sources.get("in_texts")) for sql in split_script(text))


@cache
def _sources(dialect: Dialect) -> dict[str, str]:
    sources = {member.name.lower(): str(member.value) for member in (*Status, *Role)}
    for name, (before, after) in TRANSITIONS.items():
        # `+ 0` hides the partial indexes, which stale statistics make look cheaper than a row's id.
        sources[f"may_{name}"] = (
            f"status + 0 IN ({', '.join(str(status.value) for status in sorted(before))})"
        )
        sources[f"after_{name}"] = str(after.value)
    for folder in "common", dialect.name:
        for file in (SQL / folder).glob("*.sql"):
            sources |= split_file(file.read_text("utf-8"))
    return sources
