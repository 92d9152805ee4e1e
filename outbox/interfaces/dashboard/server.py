"""The ASGI application: its routes, and how errors are answered."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from outbox.domain.errors import DatabaseError, NotFoundError, OutboxError, SchemaError
from outbox.infrastructure.databases.urls import open_database
from outbox.infrastructure.repositories.schema import check_schema
from outbox.interfaces.dashboard.guard import Guard, admit, check_token
from outbox.interfaces.dashboard.pages import Pages
from outbox.interfaces.dashboard.step_reports import StepReports
from outbox.interfaces.operator import Operator

ASSETS = Path(__file__).with_name("assets")


def build_app(database_url: str, token: str | None) -> Starlette:
    check_token(token)
    database = open_database(database_url)
    pages, reports = Pages(Operator(database)), StepReports(database, enabled=token is not None)
    schema_checked = False

    def route(method: str, path: str, answer: Callable[[Request], Awaitable[object]]) -> Route:
        async def endpoint(request: Request) -> Response:
            # Checked on first use, as a mounted application is not told when its server starts.
            nonlocal schema_checked
            try:
                admit(request, token)
                if not schema_checked:
                    await check_schema(database)
                    schema_checked = True
                return _json(await answer(request))
            except HTTPException as error:
                return _json({"error": error.detail}, error.status_code, **(error.headers or {}))
            except OutboxError as error:
                return _json({"error": str(error)}, _status_of(error))

        return Route(path, endpoint, methods=[method])

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        database.pool.abort()
        await database.pool.close()

    routes = [
        Route("/", _front_page),
        Mount("/assets", StaticFiles(directory=ASSETS)),
        *(route("GET", f"/api/{name}", answer) for name, answer in pages.readings.items()),
        *(route("POST", f"/api/{name}", answer) for name, answer in pages.changes.items()),
        route("POST", "/tasks/{task_id:path}/complete", reports.complete),
        route("POST", "/tasks/{task_id:path}/fail", reports.fail),
    ]
    return Starlette(routes=routes, middleware=[Middleware(Guard, local_only=not token)], lifespan=lifespan)


async def _front_page(_: Request) -> Response:
    return FileResponse(ASSETS / "index.html")


def _json(content: object, status: int = 200, /, **headers: str) -> Response:
    headers["cache-control"] = "no-store"
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def _status_of(error: OutboxError) -> int:
    if isinstance(error, DatabaseError | SchemaError):
        return 503
    return 404 if isinstance(error, NotFoundError) else 400
