"""`status`, `list` and `show`."""

from collections import defaultdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from outbox.domain.typed import spell_duration, spell_houses
from outbox.interfaces.cli.common import (
    AsJson,
    Config,
    Database,
    Destination,
    Houses,
    Ids,
    Limit,
    Since,
    Statuses,
    TaskName,
    operate,
    read_filter,
)
from outbox.interfaces.cli.output import fields, show_json, table, text
from outbox.interfaces.cli.output import show as show_parts

if TYPE_CHECKING:
    from rich.console import RenderableType

    from outbox.application.reports import Overview

MOST_DESTINATIONS = 40
PAYLOAD_PREVIEW = 4000


def status(database: Database = None, config: Config = None, as_json: AsJson = False) -> None:
    """Show counts, houses and destinations."""
    from outbox.interfaces import views

    report = operate(database, config, lambda operator: operator.reports.overview())
    if as_json:
        return show_json(views.overview(report))
    counts = [f"{'about ' if it in report.estimated else ''}{count:,}" for it, count in report.counts.items()]
    warnings = [text(f"Warning: {warning}", "bold red") for warning in report.warnings]
    return show_parts(
        table(list(map(str, report.counts)), [counts]), _houses(report), *_destinations(report), *warnings
    )


def _houses(report: Overview) -> RenderableType:
    by_owner = defaultdict[str, dict[int, int]](dict)
    for house in report.houses:
        by_owner[house.owner or ("NO OWNER" if house.backlog else "none")][house.house_number] = house.backlog
    rows = [(spell_houses(houses), owner, sum(houses.values())) for owner, houses in by_owner.items()]
    return table(["houses", "owner", "backlog"], rows)


def _destinations(report: Overview) -> list[RenderableType]:
    rows = [
        (
            it.destination or "(not yet known)",
            it.state,
            it.backlog,
            ", ".join(f"{count:,} {status}" for status, count in sorted(it.counts.items())),
            None if it.oldest_age_seconds is None else spell_duration(it.oldest_age_seconds),
            it.last_error,
        )
        for it in report.destinations[:MOST_DESTINATIONS]
    ]
    parts: list[RenderableType] = []
    if rows:
        parts.append(table(["destination", "state", "backlog", "messages", "oldest", "last error"], rows))
    if more := len(report.destinations) - len(rows):
        parts.append(f"And {more:,} more destinations: --json lists them all.")
    if any(it.state in ("failing", "unavailable") for it in report.destinations):
        parts.append(
            "Next: `outbox list --destination NAME`, `outbox show TASK_ID`, then `retarget` or `retry`."
        )
    return parts


def list_messages(
    ids: Ids = None,
    statuses: Statuses = None,
    destination: Destination = None,
    task_name: TaskName = None,
    houses: Houses = None,
    since: Since = None,
    limit: Limit = 50,
    database: Database = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """List the latest messages that match."""
    from outbox.interfaces import views

    where = read_filter(ids, statuses, destination, task_name, houses, since)
    found = operate(database, config, lambda operator: operator.reports.search(where, limit))
    if as_json:
        return show_json(list(map(views.message, found)))
    if not found:
        return show_parts("No message matches.")
    headings = ["task id", "name", "status", "destination", "key", "attempts", "accepted (UTC)", "last error"]
    rows = [
        (
            it.task_id,
            it.task_name,
            it.status,
            it.destination,
            it.ordering_key,
            it.attempts,
            f"{it.created_at:%Y-%m-%d %H:%M:%S}",
            it.last_error,
        )
        for it in found
    ]
    more = [f"These are the latest {limit:,}: --limit shows more."] if len(found) == limit else []
    return show_parts(table(headings, rows), *more)


def show(
    task_id: str,
    reveal: Annotated[
        bool, Option("--reveal", help="Print the whole URL, authorization and headers.")
    ] = False,
    database: Database = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Show one message, and why it has not gone."""
    from outbox.interfaces import views

    view = views.explained(operate(database, config, lambda it: it.reports.explain(task_id)), reveal=reveal)
    if as_json:
        return show_json(view)
    why, headers = view.pop("why"), view.pop("headers")
    if len(view["payload"]) > PAYLOAD_PREVIEW:
        view["payload"] = f"{view['payload'][:PAYLOAD_PREVIEW]}… (--json prints it all)"
    named = {name.replace("_", " "): value for name, value in view.items()}
    return show_parts(
        fields(named | {f"header {name}": value for name, value in headers.items()}), text(why, "bold")
    )
