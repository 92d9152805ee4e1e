"""Where an `Endpoint` leads, and the keys that sign for it."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from outbox.domain.errors import InvalidMessageError, SettingsError
from outbox.domain.notify import Http, origin


@dataclass(frozen=True, slots=True, repr=False)
class EndpointConfig:
    """Where an `Endpoint` leads. Each request is signed with every one of `secrets`."""

    url: str
    secrets: Sequence[str] = ()
    method: str = "POST"
    content_type: str = "application/json"
    authorization: str | None = None

    def __post_init__(self) -> None:
        try:
            target = Http(self.url, self.method, self.content_type, self.authorization)
        except InvalidMessageError as error:
            raise SettingsError(f"an endpoint cannot be used: {error}") from None
        if not isinstance(self.secrets, list | tuple):
            raise SettingsError("an endpoint's secrets must be a list, even when there is only one")
        for secret in self.secrets:
            signing_key(secret)
        object.__setattr__(self, "method", target.method)
        object.__setattr__(self, "secrets", tuple(self.secrets))

    def __repr__(self) -> str:
        return f"EndpointConfig({origin(self.url)!r}, method={self.method!r})"


def signing_key(secret: str) -> bytes:
    """The bytes of a Standard Webhooks secret, whose prefix and padding are both optional."""
    try:
        text = secret.removeprefix("whsec_").rstrip("=")
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except AttributeError, TypeError, ValueError:
        key = b""
    if not key:
        raise SettingsError(
            "a signing secret must be 'whsec_' and then base64: make one with `openssl rand -base64 32`"
        )
    return key
