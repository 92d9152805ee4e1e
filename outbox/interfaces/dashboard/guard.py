"""Who may ask, and what a browser may do with the answer."""

from hmac import compare_digest

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from outbox.domain.errors import SettingsError
from outbox.interfaces.listening import is_loopback

SHORTEST_TOKEN = 16
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


def check_token(token: str | None) -> None:
    if token is not None and not (len(token) >= SHORTEST_TOKEN and all("!" <= char <= "~" for char in token)):
        raise SettingsError(
            f"the token must be at least {SHORTEST_TOKEN} ASCII characters, with no spaces:"
            " make one with `openssl rand -hex 24`"
        )


class Guard:
    """Sets every answer's security headers. Without a token, it serves this machine alone."""

    def __init__(self, app: ASGIApp, *, local_only: bool) -> None:
        self._app, self._local_only = app, local_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("cache-control", "no-cache")
            await send(message)

        app = self._app
        if scope["type"] == "http" and self._local_only and not _is_local(scope):
            app = PlainTextResponse("Without a token, the dashboard answers only at localhost.", 403)
        await app(scope, receive, send_guarded)


def admit(request: Request, token: str | None) -> None:
    """For every request that reads or changes data. The token is never a cookie, so no other site has it."""
    if _is_cross_site(request.headers):
        raise HTTPException(403, "requests from other sites are refused")
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if token and not (scheme.lower() == "bearer" and compare_digest(given.strip().encode(), token.encode())):
        raise HTTPException(
            401, "send the token as 'Authorization: Bearer …'", {"www-authenticate": "Bearer"}
        )


def _is_local(scope: Scope) -> bool:
    # The name stops a page whose own name was pointed here. The peer stops whoever just claims the name.
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    proxied = any(header in headers for header in ("forwarded", "x-forwarded-for", "x-real-ip"))
    peer = scope.get("client")
    return is_loopback(name) and peer is not None and is_loopback(peer[0]) and not proxied


def _is_cross_site(headers: Headers) -> bool:
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
