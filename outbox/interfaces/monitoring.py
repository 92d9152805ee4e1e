"""What a relay shows of itself: `/healthz`, `/metrics` and spans.

It serves from the relay's own loop, as a web server would claim the application's signals and loggers.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import TYPE_CHECKING

from outbox.application.pace import Complaint
from outbox.application.relay.supervisor import Supervisor
from outbox.application.reports import Overview
from outbox.domain.delivery import Notifier
from outbox.domain.errors import DatabaseError, MissingExtraError
from outbox.infrastructure.databases.urls import open_database
from outbox.infrastructure.tracing import has_tracer_provider
from outbox.interfaces.listening import bind, read_address
from outbox.interfaces.monitoring_reading import Reading
from outbox.interfaces.operator import Operator
from outbox.interfaces.settings import Settings

if TYPE_CHECKING:
    from outbox.interfaces.monitoring_metrics import Metrics

# Well within Prometheus's 10 s, so that the relay's own figures arrive while its database is silent.
OVERVIEW_SECONDS = 4.0
REQUEST_SECONDS = 15.0
_TEXT = "text/plain; charset=utf-8"


class Monitoring:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._metrics = _new_metrics() if settings.listen else None

    def watch(self, notifiers: Mapping[str, Notifier]) -> Mapping[str, Notifier]:
        """With neither tracing nor metrics, the notifiers themselves."""
        if has_tracer_provider():
            from outbox.infrastructure.notifiers.traced import TracedNotifier

            notifiers = {kind: TracedNotifier(notifier) for kind, notifier in notifiers.items()}
        if self._metrics:
            notifiers = {kind: self._metrics.counting(notifier) for kind, notifier in notifiers.items()}
        return notifiers

    @asynccontextmanager
    async def serving(self, supervisor: Supervisor) -> AsyncIterator[None]:
        if not (self._settings.listen and self._metrics):
            yield
            return
        # Its own connection, so that a slow count takes none from delivery.
        database = open_database(self._settings.database, size=1)
        overview = Reading(Operator(database).reports.overview)
        pages = _Pages(supervisor, self._metrics, overview)
        server = await asyncio.start_server(pages.take, sock=bind(*read_address(self._settings.listen)))
        try:
            yield
        finally:
            server.close()
            pages.hang_up()
            database.pool.abort()
            overview.cancel()
            await database.pool.close()


class _Pages:
    def __init__(self, supervisor: Supervisor, metrics: Metrics, overview: Reading[Overview]) -> None:
        self._supervisor, self._metrics, self._overview = supervisor, metrics, overview
        self._complaint = Complaint()
        self._requests: set[asyncio.Task[None]] = set()

    def take(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._requests.add(request := asyncio.create_task(self._serve(reader, writer)))
        request.add_done_callback(self._requests.discard)
        request.add_done_callback(lambda _: writer.close())

    def hang_up(self) -> None:
        for request in self._requests:
            request.cancel()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError):
            async with asyncio.timeout(REQUEST_SECONDS):
                method, _, rest = (await reader.readuntil(b"\r\n\r\n")).partition(b" ")
                status, content_type, body = await self._answer(rest.partition(b" ")[0].partition(b"?")[0])
                head = (
                    f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: {content_type}\r\n"
                    f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
                )
                if not writer.is_closing():
                    writer.write(head.encode() + (b"" if method == b"HEAD" else body))

    async def _answer(self, path: bytes) -> tuple[HTTPStatus, str, bytes]:
        if path == b"/metrics":
            overview = await self._read_overview()
            return HTTPStatus.OK, self._metrics.content_type, self._metrics.render(self._supervisor, overview)
        if path != b"/healthz":
            return HTTPStatus.NOT_FOUND, _TEXT, b"a relay serves /healthz and /metrics\n"
        if trouble := self._supervisor.trouble:
            return HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, f"{trouble}\n".encode()
        return HTTPStatus.OK, _TEXT, b"ok\n"

    async def _read_overview(self) -> Overview | None:
        try:
            return await asyncio.wait_for(self._overview.get(), OVERVIEW_SECONDS)
        except (DatabaseError, TimeoutError) as error:
            self._complaint.make("the metrics lack the backlog: %s", str(error) or "the database is slow")
            return None


def _new_metrics() -> Metrics:
    try:
        from outbox.interfaces.monitoring_metrics import Metrics
    except ModuleNotFoundError:
        raise MissingExtraError("the `listen` setting", "metrics") from None
    return Metrics()
