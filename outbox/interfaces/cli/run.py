"""`migrate` and `relay`."""

import signal
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

import outbox
from outbox.domain.errors import SettingsError
from outbox.interfaces.cli.common import Config, Database, settings_for
from outbox.interfaces.cli.output import show

if TYPE_CHECKING:
    from outbox.interfaces.relay import Relay


def migrate(
    sql: Annotated[
        bool, Option("--sql", help="Print the migrations for the URL's database instead.")
    ] = False,
    house_count: Annotated[int | None, Option(help="Set the number of houses, which starts at 10.")] = None,
    database: Database = None,
    config: Config = None,
) -> None:
    """Install or upgrade the tables."""
    from outbox.infrastructure.databases.urls import split_url

    url = settings_for(database, config).database
    if sql:
        if house_count is not None:
            raise SettingsError(
                "--house-count must look at the messages, so it cannot be combined with --sql"
            )
        print(*split_url(url)[0].migrations().values(), sep="\n", end="")
        return
    applied = outbox.migrate(url, house_count=house_count)
    show(f"Applied migrations {', '.join(map(str, applied))}." if applied else "The tables are up to date.")
    if house_count is not None:
        show(f"There are {house_count} houses.")


def relay(
    houses: Annotated[str | None, Option(help="Such as 1,2,3 or 0-4. Default: an even share of all.")] = None,
    kafka: Annotated[str | None, Option(metavar="HOST:PORT", help="Kafka's bootstrap servers.")] = None,
    rabbitmq: Annotated[str | None, Option(metavar="URL", help="Such as amqp://user:password@host/.")] = None,
    rocketmq: Annotated[str | None, Option(metavar="HOST:PORT", help="RocketMQ's gRPC proxy.")] = None,
    app: Annotated[str | None, Option(metavar="MODULE:NAME", help="The Handlers to call.")] = None,
    retention: Annotated[
        str | None, Option(help="Of finished rows. Default: 7d. 0 deletes on delivery.")
    ] = None,
    listen: Annotated[str | None, Option(metavar="HOST:PORT", help="Serve /healthz and /metrics.")] = None,
    log_format: Annotated[str | None, Option(metavar="text|json", help="Default: text.")] = None,
    drain: Annotated[
        bool, Option("--drain", help="Exit when nothing can go now: 0 if nothing is left, else 1.")
    ] = False,
    database: Database = None,
    config: Config = None,
) -> None:
    """Deliver messages until SIGTERM or Ctrl-C."""
    from outbox.interfaces.logs import log_to_stderr
    from outbox.interfaces.loop import run_loop
    from outbox.interfaces.settings import load

    brokers = {"kafka": kafka, "rabbitmq": rabbitmq, "rocketmq": rocketmq}
    flags = {"houses": houses, "app": app, "retention": retention, "listen": listen, "log_format": log_format}
    settings = load({"database": database, **brokers, **flags}, config)
    made = outbox.Relay(settings)
    log_to_stderr(as_json=settings.log_format == "json")
    if sys.platform != "win32":
        import resource

        # Each HTTP send in flight is a socket, and the usual soft limit is 1,024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(10_240, hard % 2**64)), hard))
    if not run_loop(_serve(made, drain)):
        raise Exit(1)


async def _serve(made: Relay, drain: bool) -> bool:
    import asyncio

    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def on_signal(number: int, _: object) -> None:
        # A second signal ends the process at once.
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop.set)

    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, on_signal)
    async with made:
        stopped = asyncio.ensure_future(stop.wait())
        ending = asyncio.ensure_future(made.drain()) if drain else stopped
        await asyncio.wait({stopped, ending}, return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        return not ending.cancel() and ending.result()
