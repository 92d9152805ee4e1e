"""`outbox schedule`."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer
from typer import Option

from outbox.domain import typed
from outbox.domain.destination import notify_for
from outbox.domain.errors import SettingsError
from outbox.domain.message import TaskMessage
from outbox.domain.notify import Notify, RabbitMQ, RocketMQ
from outbox.domain.schedule import Missed, Overlap, Run, Schedule, ScheduleSummary
from outbox.domain.timetable import zone_named
from outbox.interfaces.cli.common import AsJson, Config, Database, Limit, operate
from outbox.interfaces.cli.output import fields, show, show_json, table

if TYPE_CHECKING:
    from outbox.infrastructure.repositories.schedules import Schedules

RUNS_SHOWN = 10

app = typer.Typer(help="Add, inspect and control schedules.", no_args_is_help=True)


@app.command("list")
def list_schedules(
    limit: Limit = 1000, database: Database = None, config: Config = None, as_json: AsJson = False
) -> None:
    """List the schedules, by name."""
    found = _operate(database, config, lambda it: it.list(limit))
    if as_json:
        return show_json([_plain(asdict(it)) for it in found])
    rows = [
        (
            it.name,
            it.status,
            _when(it),
            _time(it.next_tick) if it.status == "active" else None,
            _time(it.last_fired_at),
            it.last_outcome,
            it.run_count,
            it.failure_count,
        )
        for it in found
    ]
    headings = ["name", "status", "when", "next (UTC)", "last (UTC)", "last outcome", "runs", "failures"]
    problems = [f"{it.name} cannot fire: {it.problem}" for it in found if it.problem]
    return show(table(headings, rows) if rows else "There are no schedules.", *problems)


@app.command("show")
def show_schedule(
    name: str, database: Database = None, config: Config = None, as_json: AsJson = False
) -> None:
    """Show a schedule's record, next ticks and recent runs."""
    found = _operate(database, config, lambda it: it.get(name))
    if as_json:
        return show_json(_plain(asdict(found)))
    record = {
        "name": found.name,
        "status": found.status,
        "problem": found.problem,
        "sends": found.sends,
        "when": _when(found),
        "missed": found.missed,
        "overlap": found.overlap,
        "last fired (UTC)": _time(found.last_fired_at),
        "runs": found.run_count,
        "failures": found.failure_count,
    }
    ticks = [(f"{tick:%a} {tick.isoformat(' ')}",) for tick in found.next_ticks]
    runs = [
        (run.run_id, _time(run.started_at), run.outcome, _span(run.duration), run.error)
        for run in found.runs[:RUNS_SHOWN]
    ]
    return show(
        fields(record),
        table(["next ticks"], ticks) if ticks else "No next tick is known.",
        table(["run", "started (UTC)", "outcome", "duration", "error"], runs) if runs else "No run yet.",
    )


@app.command()
def add(
    name: str,
    to: Annotated[str, Option("--to", "--destination", help="Such as kafka:orders, handler:sweep or a URL.")],
    every: Annotated[str | None, Option(help="An interval, such as 90s or 1h.")] = None,
    cron: Annotated[str | None, Option(help="5 fields, or 6 with seconds first.")] = None,
    timezone: Annotated[str, Option(help="An IANA name, such as Asia/Shanghai.")] = "UTC",
    start_at: Annotated[str | None, Option(help="Such as 2027-01-31T18:00, in the schedule's zone.")] = None,
    calendar: Annotated[str | None, Option(help="Skip the holidays of, say, XSHG or DE.")] = None,
    missed: Annotated[str, Option(help="latest, all or skip.")] = "latest",
    overlap: Annotated[str, Option(help="skip or queue.")] = "skip",
    payload: Annotated[str, Option(help="Sent as it is.")] = "{}",
    task_name: Annotated[str | None, Option(help="Default: the schedule's name.")] = None,
    routing_key: Annotated[str | None, Option(help="RabbitMQ's routing key, or RocketMQ's tag.")] = None,
    database: Database = None,
    config: Config = None,
) -> None:
    """Create a schedule for a message, or replace the one of this name."""
    start = None if start_at is None else _read_time(start_at)
    schedule = Schedule(
        name,
        TaskMessage(task_name or name, _read_notify(to, routing_key), payload),
        every=None if every is None else typed.duration(every),
        cron=cron,
        timezone=timezone,
        start_at=start and start.replace(tzinfo=start.tzinfo or zone_named(timezone)),
        calendar=calendar,
        missed=cast("Missed", missed),
        overlap=cast("Overlap", overlap),
    )

    async def save(schedules: Schedules) -> str:
        changed = await schedules.save(schedule)
        return f"{'Saved' if changed else 'Unchanged'}. {_outlook(await schedules.get(name))}"

    show(_operate(database, config, save))


@app.command()
def pause(name: str, database: Database = None, config: Config = None) -> None:
    """Stop firing. Runs that have started go on."""
    show(_outlook(_operate(database, config, lambda it: it.pause(name))))


@app.command()
def resume(name: str, database: Database = None, config: Config = None) -> None:
    """Fire again. The ticks of the pause are made up only with missed=all."""
    show(_outlook(_operate(database, config, lambda it: it.resume(name))))


@app.command()
def trigger(
    name: str,
    at: Annotated[
        str | None, Option("--date", "--at", help="Run for a past date or time, in the schedule's zone.")
    ] = None,
    database: Database = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Start one more run, now."""

    async def start(schedules: Schedules) -> Run:
        today = datetime.now(zone_named((await schedules.get(name)).timezone)).date()
        return await schedules.trigger(name, None if at is None else _read_date(at, today))

    run = _operate(database, config, start)
    if as_json:
        return show_json(_plain(asdict(run)))
    return show(f"Started {run.run_id}, for {_time(run.scheduled_for)} UTC.")


@app.command()
def delete(name: str, database: Database = None, config: Config = None) -> None:
    """Delete a schedule and its record. Runs that have started go on."""
    _operate(database, config, lambda it: it.delete(name))
    show("Deleted.")


def _operate[T](database: str | None, config: Path | None, work: Callable[[Schedules], Awaitable[T]]) -> T:
    return operate(database, config, lambda operator: work(operator.schedules))


def _read_notify(to: str, routing_key: str | None) -> Notify:
    match notify_for(to), routing_key:
        case notify, None:
            return notify
        case RabbitMQ(exchange), str(key):
            return RabbitMQ(exchange, key)
        case RocketMQ(topic), tag:
            return RocketMQ(topic, tag)
    raise SettingsError("--routing-key is only for rabbitmq and rocketmq destinations")


def _read_date(text: str, today: date) -> date:
    if (word := text.strip().lower()) in ("today", "yesterday"):
        return today - timedelta(days=word == "yesterday")
    with suppress(ValueError):
        return date.fromisoformat(text.strip())
    return _read_time(text)


def _read_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        raise SettingsError(
            f"{text!r} is not a date: write it year first, as in 2027-01-31 or '2027-01-31 18:00'"
        ) from None


def _outlook(schedule: ScheduleSummary) -> str:
    if schedule.status == "paused":
        return "It is paused until `outbox schedule resume`."
    if schedule.problem:
        return f"It cannot fire: {schedule.problem}"
    return f"Its next tick is {_time(schedule.next_tick)} UTC."


def _when(schedule: ScheduleSummary) -> str:
    rule = schedule.cron or f"every {schedule.every}"
    return ", ".join(filter(None, [rule, schedule.timezone, schedule.calendar]))


def _time(moment: datetime | None) -> str | None:
    return None if moment is None else f"{moment:%Y-%m-%d %H:%M:%S}"


def _span(span: timedelta | None) -> str | None:
    return None if span is None else f"{span.total_seconds():,.3f} s"


def _plain(value: Any) -> Any:
    """For JSON: times in ISO 8601, and spans in seconds."""
    match value:
        case dict():
            return {name: _plain(item) for name, item in value.items()}
        case tuple():
            return list(map(_plain, value))
        case datetime():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
    return value
