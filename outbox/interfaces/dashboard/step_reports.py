"""`POST /tasks/{id}/complete` and `/fail`, by which a consumer in another service finishes a step."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request

from outbox.domain import flow_progress
from outbox.domain.flow import MAX_RESULT_BYTES
from outbox.infrastructure.databases.database import Database
from outbox.infrastructure.repositories.flows import Flows
from outbox.infrastructure.repositories.messages import Messages
from outbox.interfaces.views import View

# Room for the largest result with every character escaped.
MAX_BODY_BYTES = 8 * MAX_RESULT_BYTES


class Completion(msgspec.Struct, forbid_unknown_fields=True):
    result: Any = None


class Failure(msgspec.Struct, forbid_unknown_fields=True):
    reason: str


class StepReports:
    def __init__(self, database: Database, *, enabled: bool) -> None:
        self._database, self._enabled = database, enabled

    async def complete(self, request: Request) -> View:
        body = await self._read(request, Completion, '{"result": …}, or empty')
        return await self._report(request, flow_progress.complete, body.result)

    async def fail(self, request: Request) -> View:
        body = await self._read(request, Failure, '{"reason": "…"}')
        return await self._report(request, flow_progress.fail, body.reason)

    async def _read[T](self, request: Request, shape: type[T], example: str) -> T:
        if not self._enabled:
            raise HTTPException(403, "reports over HTTP need the `token` setting: set it, and send it")
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_BODY_BYTES:
                raise HTTPException(413, "the body is too large: a result is at most 64 KiB")
        try:
            return msgspec.json.decode(body or b"{}", type=shape)
        except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
            raise HTTPException(400, f"the body must be the JSON {example}") from None

    async def _report[T](
        self, request: Request, report: Callable[[Flows, str, T], Awaitable[bool]], detail: T
    ) -> View:
        task_id = request.path_params["task_id"]
        async with self._database.transaction() as session:
            changed = await report(Flows(session), task_id, detail)
            state = await Messages(session).state(task_id)
        return {"changed": changed, "status": None if state is None else str(state[0])}
