"""`outbox dashboard`."""

from typing import Annotated

from typer import Option

from outbox.domain.errors import MissingExtraError, SettingsError
from outbox.interfaces.cli.common import Config, Database, operate, settings_for

DEFAULT_ADDRESS = "127.0.0.1:8425"


def dashboard(
    listen: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help=f"Default: {DEFAULT_ADDRESS}. Beyond loopback, set OUTBOX_TOKEN."),
    ] = None,
    database: Database = None,
    config: Config = None,
) -> None:
    """Serve the live dashboard, and take consumers' reports over HTTP."""
    try:
        import uvicorn

        from outbox.interfaces.dashboard.server import build_app
    except ModuleNotFoundError:
        raise MissingExtraError("the dashboard", "dashboard") from None
    from contextlib import suppress

    from outbox.application.pace import log
    from outbox.interfaces.listening import bind, is_loopback, read_address
    from outbox.interfaces.logs import log_to_stderr
    from outbox.interfaces.loop import run_loop

    settings = settings_for(database, config, "token", "log_format", listen=listen)
    host, port = read_address(settings.listen or DEFAULT_ADDRESS)
    if not (settings.token or is_loopback(host)):
        raise SettingsError(
            f"other machines could reach the dashboard on {host}: set OUTBOX_TOKEN"
            f" (`openssl rand -hex 24` makes one), or give --listen {DEFAULT_ADDRESS}"
        )
    app = build_app(settings.database, settings.token)
    # A wrong URL or missing tables should end the command, not wait for the first visitor.
    operate(database, config, lambda operator: operator.flows.latest(0))

    log_to_stderr(as_json=settings.log_format == "json")
    # The access log would record what people search for.
    options = uvicorn.Config(
        app, log_config=None, access_log=False, proxy_headers=False, ws="none", timeout_graceful_shutdown=5
    )
    with bind(host, port) as socket, suppress(KeyboardInterrupt):
        log.info(
            "the dashboard is at http://%s:%d/", f"[{host}]" if ":" in host else host, socket.getsockname()[1]
        )
        run_loop(uvicorn.Server(options).serve([socket]))
