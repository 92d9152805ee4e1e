"""Sends `Http` and `Endpoint` messages.

Requests go straight to a transport: httpx's client is slow, replays cookies and logs whole URLs.
"""

import asyncio
import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, cast
from urllib.parse import unquote_to_bytes, urlsplit

import httpx
import pyqwest

from outbox.domain.delivery import ACKNOWLEDGED, Delivery, Invalid, Limits, Outcome, Refused, Unavailable
from outbox.domain.endpoint import EndpointConfig
from outbox.domain.errors import SettingsError
from outbox.domain.handlers import Lookup
from outbox.domain.notify import Endpoint, Http
from outbox.infrastructure.notifiers.brief_cache import BriefCache
from outbox.infrastructure.notifiers.http_answers import excerpt, failure
from outbox.infrastructure.notifiers.http_transports import PrivateAddressError, Transports
from outbox.infrastructure.notifiers.muting import allow_muting, muted
from outbox.infrastructure.notifiers.signing import header_value, webhook_headers

LIMITS = Limits(batch=1, concurrency=64, timeout=15.0)
LOOKUP_SECONDS = 30.0
MAX_BODY_BYTES = 64 * 1024
BODY_SECONDS = 1.0

allow_muting("pyqwest", "pyqwest.access")


class _Target(NamedTuple):
    """What every request to one URL shares."""

    method: str
    url: httpx.URL
    defaults: dict[str, str]
    credentials: dict[str, str]
    signing_secrets: Sequence[str]
    secrets: list[str]


class HttpNotifier:
    def __init__(
        self,
        endpoints: Mapping[str, EndpointConfig],
        *,
        lookup: Lookup | None = None,
        allow_private: bool = False,
        ca_file: str | None = None,
    ) -> None:
        self._endpoints = dict(endpoints)
        self._looked_up = BriefCache(lookup, seconds=LOOKUP_SECONDS, size=10_000) if lookup else None
        self._allow_private = allow_private
        self._transports = Transports(ca_file)

    def limits(self, destination: str) -> Limits:
        return LIMITS

    async def send(self, batch: Sequence[Delivery], timeout: float) -> list[Outcome]:
        deadline = asyncio.get_running_loop().time() + timeout
        if len(batch) == 1:
            return [await self._send(batch[0], deadline)]
        return await asyncio.gather(*(self._send(message, deadline) for message in batch))

    async def close(self) -> None:
        if self._looked_up:
            self._looked_up.clear()
        self._transports.close()

    async def _send(self, message: Delivery, deadline: float) -> Outcome:
        notify = cast("Http | Endpoint", message.notify)
        config = notify if isinstance(notify, Http) else self._endpoints.get(notify.name)
        if config is not None:
            return await self._request(message, config, deadline, public_only=False)

        name = cast("Endpoint", notify).name
        try:
            async with asyncio.timeout_at(deadline):
                config = await self._looked_up.get(name) if self._looked_up else None
        except Exception as error:
            # The text of the application's own error could quote the secrets it was reading.
            reason = error if isinstance(error, SettingsError) else type(error).__name__
            return Unavailable(f"looking up the endpoint {name!r} failed: {reason}")
        if config is None:
            return Unavailable(f"the endpoint {name!r} is not configured in this relay")
        return await self._request(message, config, deadline, public_only=not self._allow_private)

    async def _request(
        self, message: Delivery, config: Http | EndpointConfig, deadline: float, *, public_only: bool
    ) -> Outcome:
        try:
            target = _target(config)
        except httpx.InvalidURL, ValueError:
            # An endpoint's URL can be corrected, and a row's cannot.
            return (Invalid if isinstance(config, Http) else Unavailable)("the URL's host cannot be read")
        headers = _headers(message, target)
        try:
            request = httpx.Request(target.method, target.url, headers=headers, content=message.payload)
            async with asyncio.timeout_at(deadline):
                transports = self._transports
                transport = await transports.public(str(target.url)) if public_only else transports.anywhere
                with muted():
                    response = await transport.handle_async_request(request)
            body = await _read(response, deadline)
        except PrivateAddressError as error:
            return Refused(str(error))
        except TimeoutError:
            return Unavailable("no HTTP answer came in time")
        except Exception as error:
            text = str(error).replace(f" for url ({target.url})", "")
            return Unavailable(f"{type(error).__name__}: {excerpt(text, _secrets(message, target, headers))}")
        if 200 <= response.status_code < 300:
            return ACKNOWLEDGED
        return failure(response, body, _secrets(message, target, headers))


@lru_cache(maxsize=4096)
def _target(config: Http | EndpointConfig) -> _Target:
    parts = urlsplit(config.url)
    user, password = parts.username or "", parts.password or ""
    authorization = config.authorization
    if authorization is None and (user or password):
        authorization = f"Basic {b64encode(unquote_to_bytes(f'{user}:{password}')).decode()}"
    url = httpx.URL(parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl())
    # Its own parser has the last word on what the transport can send.
    pyqwest.Request(config.method, str(url))
    signing_secrets = config.secrets if isinstance(config, EndpointConfig) else ()
    return _Target(
        config.method,
        url,
        defaults={"content-type": config.content_type, "user-agent": "outbox"},
        credentials={"authorization": authorization} if authorization else {},
        signing_secrets=signing_secrets,
        secrets=[user, password, url.raw_path.decode(), authorization or "", *signing_secrets],
    )


def _headers(message: Delivery, target: _Target) -> dict[str, str]:
    own: dict[str, str] = {}
    for name, value in (message.headers or {}).items():
        # To HTTP, names that differ only in case are one header with a list of values.
        before = f"{own[name.lower()]}, " if name.lower() in own else ""
        own[name.lower()] = before + header_value(value)
    return {
        **target.defaults,
        **own,
        **target.credentials,
        **webhook_headers(message.task_id, message.payload, target.signing_secrets, time.time()),
        "task-name": header_value(message.task_name),
    }


def _secrets(message: Delivery, target: _Target, headers: Mapping[str, str]) -> list[str]:
    own = map(header_value, (message.headers or {}).values())
    return [*target.secrets, *own, headers.get("webhook-signature", "")]


async def _read(response: httpx.Response, deadline: float) -> bytes:
    """The start of the body. Reading it frees the connection, but the status has decided the outcome."""
    body = b""
    if response.status_code == 204 or response.headers.get("content-length") == "0":
        return body
    with suppress(httpx.HTTPError, TimeoutError):
        async with asyncio.timeout_at(min(deadline, asyncio.get_running_loop().time() + BODY_SECONDS)):
            async for chunk in cast("httpx.AsyncByteStream", response.stream):
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    break
    await response.aclose()
    return body
