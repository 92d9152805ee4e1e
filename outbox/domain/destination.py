"""Destinations, read as people type them."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from outbox.domain.errors import InvalidMessageError, SettingsError
from outbox.domain.notify import (
    Endpoint,
    Handler,
    Http,
    Kafka,
    Notify,
    RabbitMQ,
    RocketMQ,
    kind_of,
    origin,
    store_notify,
)
from outbox.domain.text import redact

_NAMED: dict[str, Callable[[str], Notify]] = {
    "kafka": Kafka,
    "rabbitmq": partial(RabbitMQ, topic=""),
    "rocketmq": RocketMQ,
    "endpoint": Endpoint,
    "handler": Handler,
}
KINDS = (*_NAMED, "http")


def read_destination(text: str) -> str:
    """A destination as people type it. Any URL stands for its origin."""
    kind, colon, name = (part.strip() for part in text.partition(":"))
    destination = f"{kind.lower()}:{name}"
    if name == "*":
        raise SettingsError(f"{destination!r} is not one destination: name each, as `outbox status` does")
    with suppress(InvalidMessageError):
        if kind_of(destination) == "http":
            return origin(destination)
        if colon and (named := _NAMED.get(kind.lower())):
            return store_notify(named(name)).destination
    # Without its scheme, a URL would get past `redact`.
    shown = redact(text) if "://" in text else re.split("[/?]", text.rpartition("@")[2])[0]
    raise SettingsError(
        f"{shown!r} is not a destination: write it as `outbox status` does,"
        " such as kafka:orders, endpoint:billing or https://api.example"
    )


def notify_for(text: str) -> Notify:
    """The plainest notify config that leads to a typed destination. A URL keeps its path."""
    kind, _, name = read_destination(text).partition(":")
    return _NAMED[kind](name) if kind in _NAMED else Http(text.strip())
