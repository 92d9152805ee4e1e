"""The notifiers that the settings ask for. A broker's client is imported only if it is used."""

import sys
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name

import msgspec

from outbox.domain.delivery import Notifier
from outbox.domain.endpoint import EndpointConfig
from outbox.domain.errors import SettingsError
from outbox.domain.handlers import Handlers
from outbox.domain.text import describe, raised_at
from outbox.infrastructure.notifiers.handler import HandlerNotifier
from outbox.infrastructure.notifiers.http import HttpNotifier
from outbox.interfaces.settings import Policies, Settings


def load_handlers(app: str) -> Handlers:
    # As `python -m` does, so that a module in the current folder is found.
    sys.path.insert(0, str(Path.cwd()))
    try:
        found = resolve_name(app)
    except Exception as error:
        raise SettingsError(
            f"cannot load the app {app!r} as module:handlers: {describe(error)}{raised_at(error)}"
        ) from None
    if not isinstance(found, Handlers):
        raise SettingsError(
            f"the app {app!r} is a {type(found).__name__}: name a Handlers, as module:handlers"
        )
    return found


def build_notifiers(
    settings: Settings,
    handlers: Handlers | None,
    results_of: Callable[[str], Awaitable[Mapping[str, object]]],
    policies: Policies,
) -> dict[str, Notifier]:
    """By the kind of destination that each serves."""
    endpoints = {}
    for name, section in settings.endpoints.items():
        try:
            endpoints[name] = EndpointConfig(**msgspec.structs.asdict(section))
        except SettingsError as error:
            raise SettingsError(f"endpoint {name!r}: {error}") from None
    http = HttpNotifier(
        endpoints,
        lookup=handlers.lookup if handlers else None,
        allow_private=settings.allow_private_endpoints,
        ca_file=settings.ca_file,
    )
    notifiers: dict[str, Notifier] = {"http": http, "endpoint": http}
    if handlers:
        notifiers["handler"] = HandlerNotifier(handlers, results_of, policies)
    if kafka := settings.kafka:
        from outbox.infrastructure.notifiers.kafka import KafkaNotifier

        notifiers["kafka"] = KafkaNotifier({"bootstrap.servers": kafka} if isinstance(kafka, str) else kafka)
    if settings.rabbitmq:
        from outbox.infrastructure.notifiers.rabbitmq import RabbitMQNotifier

        notifiers["rabbitmq"] = RabbitMQNotifier(settings.rabbitmq)
    if settings.rocketmq:
        from outbox.infrastructure.notifiers.rocketmq import RocketMQNotifier

        notifiers["rocketmq"] = RocketMQNotifier(
            settings.rocketmq,
            access_key=settings.rocketmq_access_key,
            secret_key=settings.rocketmq_secret_key,
        )
    return notifiers


def sends_to(settings: Settings, handlers: Handlers | None) -> frozenset[str]:
    """What this relay can send to, for comparing with the others."""
    return frozenset(
        [kind for kind in ("kafka", "rabbitmq", "rocketmq") if getattr(settings, kind)]
        + [f"endpoint:{name}" for name in settings.endpoints]
        + [f"handler:{name}" for name in (handlers.names if handlers else ())]
        + (["endpoint:*"] if handlers and handlers.lookup else [])
    )
