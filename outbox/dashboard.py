"""The dashboard as an ASGI application, to serve alone or to mount in your own."""

from typing import TYPE_CHECKING

from outbox.domain.errors import MissingExtraError

if TYPE_CHECKING:
    from starlette.applications import Starlette

__all__ = ["create_app"]


def create_app(database_url: str, *, token: str | None = None) -> Starlette:
    """It works under any prefix. Without a `token` it answers only this machine, and takes no reports."""
    try:
        from outbox.interfaces.dashboard.server import build_app
    except ModuleNotFoundError:
        raise MissingExtraError("the dashboard", "dashboard") from None
    return build_app(database_url, token)
