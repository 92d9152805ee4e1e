"""`outbox flow`."""

from typing import TYPE_CHECKING, Annotated

import typer

from outbox.domain.flow import StoredFlow
from outbox.interfaces.cli.common import AsJson, Config, Database, Limit, operate
from outbox.interfaces.cli.output import console, show, show_json, table, text

if TYPE_CHECKING:
    from rich.console import RenderableType

    from outbox.interfaces.operator import Operator

WATCH_SECONDS = 0.5

app = typer.Typer(help="Inspect and cancel flows.", no_args_is_help=True)


@app.command("list")
def list_flows(
    name: Annotated[str | None, typer.Option(help="Only flows of this name.")] = None,
    unfinished: Annotated[bool, typer.Option("--unfinished", help="Only running and stuck flows.")] = False,
    limit: Limit = 50,
    database: Database = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """List the latest flows."""
    from outbox.interfaces import views

    found = operate(database, config, lambda it: it.flows.latest(limit, name=name, unfinished=unfinished))
    if as_json:
        return show_json(list(map(views.flow_summary, found)))
    rows = [
        (it.flow_id, it.name, it.status, it.step_count, it.unfinished, f"{it.created_at:%Y-%m-%d %H:%M:%S}")
        for it in found
    ]
    headings = ["flow id", "name", "status", "steps", "unfinished", "accepted (UTC)"]
    return show(table(headings, rows) if rows else "No flow matches.")


@app.command("show")
def show_flow(
    flow_id: str,
    watch: Annotated[bool, typer.Option("--watch", help="Follow it until it ends or is stuck.")] = False,
    database: Database = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Show a flow's steps."""
    import asyncio

    from rich.live import Live

    from outbox.interfaces import views

    async def follow(operator: Operator) -> StoredFlow:
        with Live(console=console(stderr=True), transient=True) as live:
            while (flow := await operator.flow(flow_id)).status == "running":
                live.update(_steps(flow))
                await asyncio.sleep(WATCH_SECONDS)
        return flow

    flow = operate(database, config, follow if watch else lambda it: it.flow(flow_id))
    if as_json:
        return show_json(views.flow(flow))
    return show(text(f"{flow.name} {flow.flow_id}: {flow.status}", "bold"), _steps(flow))


@app.command("cancel")
def cancel_flow(flow_id: str, database: Database = None, config: Config = None) -> None:
    """Cancel every unfinished step of a flow."""
    count = operate(database, config, lambda operator: operator.repairs.cancel_flow(flow_id))
    show(f"{count:,} steps cancelled." if count else "The flow had already ended.")


def _steps(flow: StoredFlow) -> RenderableType:
    rows = [
        (
            step.name,
            step.status,
            ", ".join(step.after) if len(step.after) < 10 else f"{len(step.after):,} steps",
            step.destination,
            step.attempts,
            step.last_error,
        )
        for step in flow.steps.values()
    ]
    return table(["step", "status", "after", "destination", "attempts", "last error"], rows)
