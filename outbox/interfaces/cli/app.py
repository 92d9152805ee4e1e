"""The commands, by name."""

from typing import Annotated

import typer

from outbox.interfaces.cli import dashboard, flow, repair, report, run, schedule

# Pretty exceptions would print local variables, and so secrets.
app = typer.Typer(
    help="Deliver, inspect and repair task messages.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("outbox", version("local-task-message"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


app.command()(run.migrate)
app.command()(run.relay)
app.command()(report.status)
app.command("list")(report.list_messages)
app.command()(report.show)
app.command()(repair.retry)
app.command()(repair.cancel)
app.command()(repair.retarget)
app.command()(repair.pause)
app.command()(repair.resume)
app.command()(repair.purge)
app.add_typer(schedule.app, name="schedule")
app.command()(dashboard.dashboard)
app.add_typer(flow.app, name="flow")
