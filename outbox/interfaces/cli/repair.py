"""The commands that change messages and destinations."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from outbox.domain.destination import read_destination
from outbox.domain.errors import SettingsError
from outbox.domain.filter import Filter
from outbox.interfaces.cli.common import (
    AsJson,
    Config,
    Database,
    Destination,
    Houses,
    Ids,
    Since,
    Statuses,
    TaskName,
    operate,
    read_filter,
    settings_for,
)
from outbox.interfaces.cli.output import progress_bar, show, show_json

if TYPE_CHECKING:
    from outbox.application.repairs import Repairs
    from outbox.interfaces.operator import Operator

DryRun = Annotated[bool, Option("--dry-run", help="Count what would change, and change nothing.")]
Named = Annotated[str, Argument(help="Such as kafka:orders, endpoint:billing or a URL.")]


def retry(
    ids: Ids = None,
    statuses: Statuses = None,
    destination: Destination = None,
    task_name: TaskName = None,
    houses: Houses = None,
    since: Since = None,
    dry_run: DryRun = False,
    database: Database = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Send dead and retrying messages again now, with fresh attempts."""
    where = read_filter(ids, statuses, destination, task_name, houses, since)
    _repair("retried", lambda repairs: repairs.retry, where, dry_run, database, config, as_json)


def cancel(
    ids: Ids = None,
    statuses: Statuses = None,
    destination: Destination = None,
    task_name: TaskName = None,
    houses: Houses = None,
    since: Since = None,
    dry_run: DryRun = False,
    database: Database = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Cancel undelivered messages, and free their keys. One that a relay has read may still arrive."""
    where = read_filter(ids, statuses, destination, task_name, houses, since)
    _repair("cancelled", lambda repairs: repairs.cancel, where, dry_run, database, config, as_json)


def retarget(
    ids: Ids = None,
    url: Annotated[str | None, Option(help="The new URL of HTTP messages.")] = None,
    endpoint: Annotated[str | None, Option(help="The new endpoint of HTTP messages.")] = None,
    topic: Annotated[str | None, Option(help="The new topic, or routing key, of broker messages.")] = None,
    statuses: Statuses = None,
    destination: Destination = None,
    task_name: TaskName = None,
    houses: Houses = None,
    since: Since = None,
    dry_run: DryRun = False,
    database: Database = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Point undelivered messages elsewhere. They keep their ids, order and status."""
    from outbox.application.repairs import NewTarget

    new, where = (
        NewTarget(url, endpoint, topic),
        read_filter(ids, statuses, destination, task_name, houses, since),
    )
    _repair("retargeted", lambda it: partial(it.retarget, new=new), where, dry_run, database, config, as_json)
    if not (dry_run or as_json):
        show("Next: `outbox retry` with the new destination sends the dead and retrying ones.")


def _repair(
    done: str,
    choose: Callable[[Repairs], Callable[..., Awaitable[int]]],
    where: Filter,
    dry_run: bool,
    database: str | None,
    config: Path | None,
    as_json: bool,
) -> None:
    if where == Filter():
        raise SettingsError("say which messages: give task ids, or a filter such as --status dead")

    async def work(operator: Operator) -> int:
        # A mistyped id is an error before anything changes.
        await operator.reports.check_exist(where.ids)
        with progress_bar(done.capitalize()) as progress:
            return await choose(operator.repairs)(where, dry_run=dry_run, progress=progress)

    count = operate(database, config, work)
    if as_json:
        show_json({done: count, "dry_run": dry_run})
    elif count:
        show(f"{count:,} {'message' if count == 1 else 'messages'} {'would be ' if dry_run else ''}{done}.")
    else:
        show(
            f"No message that matches can be {done}: `outbox list` with the same filter shows their statuses."
        )
    if where.ids and not count:
        raise Exit(1)


def pause(destination: Named, database: Database = None, config: Config = None) -> None:
    """Stop every relay sending to a destination. Its messages wait."""
    name = read_destination(destination)
    changed = operate(database, config, lambda operator: operator.repairs.pause(name))
    show(f"{name} is paused: relays stop within two seconds." if changed else f"{name} was already paused.")


def resume(destination: Named, database: Database = None, config: Config = None) -> None:
    """Let relays send to a paused destination again."""
    name = read_destination(destination)
    changed = operate(database, config, lambda operator: operator.repairs.resume(name))
    show(f"{name} is resumed." if changed else f"{name} was not paused: `outbox status` shows which are.")


def purge(
    retention: Annotated[
        str | None, Option("--retention", "--older-than", help="Such as 24h. Default: the setting, 7d.")
    ] = None,
    database: Database = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Delete what is past its retention. That is finished messages and flows, and inbox marks."""
    from outbox.application.retention import Purged, purge_batch
    from outbox.infrastructure.repositories.expired import Expired

    period = settings_for(database, config, retention=retention).retention_period()

    async def work(operator: Operator) -> Purged:
        total = Purged(0, 0, 0)
        with progress_bar("Purged") as progress:
            while any(batch := await purge_batch(Expired(operator.database), period)):
                total = Purged(*map(sum, zip(total, batch, strict=True)))
                progress(sum(total), 0)
        return total

    purged = operate(database, config, work)
    if as_json:
        return show_json(purged._asdict())
    return show(
        f"Purged {purged.messages:,} messages, {purged.flows:,} flows and {purged.marks:,} inbox marks."
    )
