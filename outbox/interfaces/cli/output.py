"""Printing. Every value passes through `text`, so markup and terminal escapes show as themselves."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from outbox.domain.text import printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.table import Table
    from rich.text import Text

    from outbox.application.repairs import Progress

_COLOURS = {
    "green": ("delivered", "finished", "ok"),
    "yellow": ("retrying", "held", "paused", "failing"),
    "bold red": ("dead", "stuck", "unavailable", "NO OWNER"),
}
_STYLES = {word: style for style, words in _COLOURS.items() for word in words}


def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    found = Console(stderr=stderr)
    if not found.is_terminal:
        # Into a pipe, a row stays on one line.
        found.width = 10_000
    return found


def text(value: object, style: str = "") -> Text:
    from rich.text import Text

    if isinstance(value, Text):
        return value
    shown = "" if value is None else f"{value:,}" if type(value) is int else printable(str(value))
    return Text(shown, style or _STYLES.get(shown, ""))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    from rich.table import Column, Table

    made = Table(*(Column(name, overflow="fold") for name in headings), box=None, pad_edge=False)
    for row in rows:
        made.add_row(*map(text, row))
    return made


def fields(values: Mapping[str, object]) -> Table:
    made = table(
        ["", ""], [(text(name, "bold"), value) for name, value in values.items() if value is not None]
    )
    made.show_header = False
    return made


def show(*parts: RenderableType) -> None:
    """Print parts with a blank line between them."""
    out = console()
    with out.capture() as captured:
        for part in parts:
            out.print(text(part) if isinstance(part, str) else part)
            out.line()
    print("\n".join(line.rstrip() for line in captured.get().rstrip().split("\n")))


def show_json(value: object) -> None:
    # ASCII only, which also escapes the controls that JSON allows raw and terminals obey.
    print(json.dumps(value, indent=2, default=str).replace("\x7f", r"\u007f"))


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    from rich.progress import MofNCompleteColumn, Progress

    out = console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=out, transient=True, disable=not out.is_terminal) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, found: bar.update(task, completed=done, total=found or None)
