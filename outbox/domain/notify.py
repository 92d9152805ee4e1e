"""Notify configs: where a message goes, and how the table spells that."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import orjson

from outbox.domain.errors import InvalidMessageError
from outbox.domain.text import check_name, redact

MAX_URL_BYTES = 4096
_METHODS = ("POST", "PUT", "PATCH", "DELETE", "GET")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_KAFKA_TOPIC = re.compile(r"(?!\.\.?\Z)[A-Za-z0-9._-]{1,249}")
# The broker allows more, but its client does not.
_EXCHANGE = re.compile(r"[A-Za-z0-9_.:@#,/+ -]{0,127}")
_ROCKETMQ_TOPIC = re.compile(r"[A-Za-z0-9%_-]{1,127}")
_HOST = re.compile(r"[\w.-]{1,253}|[0-9a-f:.]{2,45}")


class StoredNotify(NamedTuple):
    notify_type: str
    notify_config: str
    destination: str


@dataclass(frozen=True, slots=True)
class Kafka:
    topic: str

    def __post_init__(self) -> None:
        if not (isinstance(self.topic, str) and _KAFKA_TOPIC.fullmatch(self.topic)):
            raise InvalidMessageError("a Kafka topic is 1 to 249 ASCII letters, digits, '.', '_' or '-'")


@dataclass(frozen=True, slots=True)
class RabbitMQ:
    """`topic` is the routing key. Either may be empty, as for the default or a fanout exchange."""

    exchange: str
    topic: str

    def __post_init__(self) -> None:
        if not (isinstance(self.exchange, str) and _EXCHANGE.fullmatch(self.exchange)):
            raise InvalidMessageError(
                "a RabbitMQ exchange is up to 127 ASCII letters, digits, spaces or -_.:@#,/+"
            )
        if self.topic != "":
            check_name("a RabbitMQ topic", self.topic)


@dataclass(frozen=True, slots=True)
class RocketMQ:
    topic: str
    tag: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.topic, str) and _ROCKETMQ_TOPIC.fullmatch(self.topic)):
            raise InvalidMessageError("a RocketMQ topic is 1 to 127 ASCII letters, digits, '%', '_' or '-'")
        if self.tag is not None:
            check_name("a RocketMQ tag", self.tag)
            if "|" in self.tag or not self.tag.strip() or not self.tag.isprintable():
                raise InvalidMessageError("a RocketMQ tag must be printable, not blank, and without '|'")


@dataclass(frozen=True, slots=True, repr=False)
class Http:
    url: str
    method: str = "POST"
    content_type: str = "application/json"
    authorization: str | None = None

    def __post_init__(self) -> None:
        origin(self.url)
        object.__setattr__(self, "method", str(self.method).upper())
        if self.method not in _METHODS:
            raise InvalidMessageError(f"the HTTP method must be one of {', '.join(_METHODS)}")
        _check_field("content_type", self.content_type)
        if self.authorization is not None:
            _check_field("authorization", self.authorization)

    def __repr__(self) -> str:
        return f"Http(url={redact(self.url)!r}, method={self.method!r})"


@dataclass(frozen=True, slots=True)
class Endpoint:
    """HTTP whose URL and secrets stay with the relay, out of the table."""

    name: str

    def __post_init__(self) -> None:
        check_name("an endpoint's name", self.name)


@dataclass(frozen=True, slots=True)
class Handler:
    """A Python function in the relay's process."""

    name: str

    def __post_init__(self) -> None:
        check_name("a handler's name", self.name)


type Notify = Kafka | RabbitMQ | RocketMQ | Http | Endpoint | Handler
NOTIFY_CLASSES = (Kafka, RabbitMQ, RocketMQ, Http, Endpoint, Handler)


def _check_field(what: str, value: str) -> None:
    check_name(what, value, MAX_URL_BYTES)
    if not (value.isascii() and value.isprintable()) or value != value.strip():
        raise InvalidMessageError(f"{what} must be printable ASCII, with no space or line break around it")


def origin(url: str) -> str:
    """The scheme, host and port of a URL: all of it that may be shown. No error quotes the URL."""
    check_name("a URL", url, MAX_URL_BYTES)
    if " " in url or not url.isprintable():
        raise InvalidMessageError("a URL must not contain spaces or control characters: percent-encode them")
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise InvalidMessageError("the URL's host or port cannot be read") from None
    if parts.scheme not in _DEFAULT_PORTS or not _HOST.fullmatch(host):
        raise InvalidMessageError("a URL must start with http:// or https:// and a host")
    shown = f"[{host}]" if ":" in host else host
    return f"{parts.scheme}://{shown}" + ("" if port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{port}")


def kind_of(destination: str) -> str:
    """Which notifier serves a destination: kafka, rabbitmq, rocketmq, http, endpoint or handler."""
    kind = destination.partition(":")[0]
    return "http" if kind == "https" else kind


@lru_cache(maxsize=1024)
def store_notify(notify: Notify) -> StoredNotify:
    def stored(notify_type: str, section: str, destination: str, **fields: str | None) -> StoredNotify:
        return StoredNotify(notify_type, orjson.dumps({section: fields}).decode(), destination)

    match notify:
        case Kafka(topic):
            return stored("kafka", "mq", f"kafka:{topic}", topic=topic)
        case RabbitMQ(exchange, topic):
            return stored("rabbit_mq", "mq", f"rabbitmq:{exchange}", exchange=exchange, topic=topic)
        case RocketMQ(topic, tag):
            return stored("rocket_mq", "mq", f"rocketmq:{topic}", topic=topic, tag=tag)
        case Http(url, method, content_type, authorization):
            fields = {"method": method, "contentType": content_type, "authorization": authorization}
            return stored("http", "http", origin(url), url=url, **fields)
        case Endpoint(name):
            return stored("http", "http", f"endpoint:{name}", endpoint=name)
        case Handler(name):
            return stored("handler", "handler", f"handler:{name}", name=name)


@lru_cache(maxsize=1024)
def read_notify(notify_type: str, notify_config: str) -> Notify:
    """Understand a row's two notify columns, whichever service wrote them."""
    try:
        config = orjson.loads(notify_config)
    except orjson.JSONDecodeError:
        raise InvalidMessageError("notify_config is not JSON") from None

    def section(name: str) -> Any:
        if isinstance(config, dict) and isinstance(config.get(name), dict):
            return config[name].get
        raise InvalidMessageError(f'notify_config has no "{name}" object')

    match notify_type.strip().lower():
        case "kafka":
            return Kafka(section("mq")("topic"))
        case "rabbit_mq" | "rabbitmq":
            field = section("mq")
            return RabbitMQ(field("exchange"), field("topic"))
        case "rocket_mq" | "rocketmq":
            field = section("mq")
            return RocketMQ(field("topic"), field("tag") or None)
        case "http":
            field = section("http")
            if field("endpoint") is not None:
                return Endpoint(field("endpoint"))
            method, content_type = field("method") or "POST", field("contentType") or "application/json"
            return Http(field("url"), method, content_type, field("authorization") or None)
        case "handler":
            return Handler(section("handler")("name"))
    raise InvalidMessageError(
        f"unknown notify_type {notify_type!r}: use kafka, rabbit_mq, rocket_mq, http or handler"
    )
