"""What the commands share: their options, and their way to the database."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from outbox.domain import typed
from outbox.domain.destination import read_destination
from outbox.domain.filter import Filter, status_set

if TYPE_CHECKING:
    from outbox.interfaces.operator import Operator
    from outbox.interfaces.settings import Settings

Database = Annotated[str | None, Option(metavar="URL", help="postgresql://…, mysql://… or sqlite:///path.")]
Config = Annotated[
    Path | None, Option(envvar="OUTBOX_CONFIG", help="The settings file. Default: outbox.toml.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Limit = Annotated[int, Option(min=1, max=1_000_000, help="Show at most this many.")]

Ids = Annotated[list[str] | None, Argument(metavar="[TASK_ID]...", show_default=False)]
Statuses = Annotated[list[str] | None, Option("--status", help="Such as dead, or dead,retrying.")]
Destination = Annotated[str | None, Option(help="Such as kafka:orders, endpoint:billing or a URL.")]
TaskName = Annotated[str | None, Option(help="Only messages of this name.")]
Houses = Annotated[str | None, Option("--house", "--houses", help="Such as 3, 1,2,3 or 0-4.")]
Since = Annotated[str | None, Option(help="Accepted since: 2h, yesterday, or 2027-01-31T18:00 (UTC).")]


def settings_for(database: str | None, config: Path | None, *also: str, **flags: object) -> Settings:
    """The settings of a command that needs only the database, and `also` these."""
    # Imported on use, here and in each command, so that `--help` is quick.
    from outbox.interfaces.settings import load

    return load({"database": database, **flags}, config, needed={"database", *also, *flags})


def operate[T](database: str | None, config: Path | None, work: Callable[[Operator], Awaitable[T]]) -> T:
    from outbox.interfaces.loop import run_loop
    from outbox.interfaces.operator import operating

    url = settings_for(database, config).database

    async def connected() -> T:
        async with operating(url) as operator:
            return await work(operator)

    return run_loop(connected())


def read_filter(
    ids: list[str] | None,
    statuses: list[str] | None,
    destination: str | None,
    task_name: str | None,
    houses: str | None,
    since: str | None,
) -> Filter:
    return Filter(
        ids=tuple(ids or ()),
        statuses=status_set(statuses or None),
        destination=None if destination is None else read_destination(destination),
        task_name=task_name,
        houses=frozenset() if houses is None else typed.house_list(houses),
        since=None if since is None else typed.moment(since, datetime.now(UTC)),
    )
