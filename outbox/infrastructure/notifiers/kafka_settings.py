"""What librdkafka is told: our defaults, the user's settings, and the few that cannot be changed."""

import logging
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from confluent_kafka import KafkaException, Producer

from outbox.domain.errors import SettingsError

_DEFAULTS = {
    "client.id": "outbox",
    "enable.idempotence": "true",
    "max.in.flight": 5,
    # The relay has batched already.
    "linger.ms": 0,
    "socket.nagle.disable": True,
    "socket.keepalive.enable": True,
    # Above our largest payload, so that the topic's own limit decides.
    "message.max.bytes": 16 * 2**20,
    "reconnect.backoff.max.ms": 1000,
    # Or a missing topic looks like a dead broker for 30 s.
    "topic.metadata.propagation.max.ms": 1000,
}
_REQUIRED = {"acks": "all", "partitioner": "murmur2_random"}

_ACKS = ("all", "-1"), "a message that not every replica has can be lost"
# For each setting, the values that do no harm, and the harm of any other.
_GUARDED: dict[str, tuple[tuple[str, ...], str]] = {
    "acks": _ACKS,
    "request.required.acks": _ACKS,
    "partitioner": (("murmur2_random", "murmur2"), "a key must stay on the partition that Java clients pick"),
    "delivery.report.only.error": (("false",), "each message needs its own acknowledgement"),
    "enable.gapless.guarantee": (("false",), "one bad message would fail all the others"),
    "transactional.id": ((), "the relay commits no Kafka transaction"),
}
_ADDRESSES = ("bootstrap.servers", "metadata.broker.list")
_GIVING_UP = ("message.timeout.ms", "delivery.timeout.ms", "retries")
_SECRET_WORDS = ("password", "passphrase", "secret", "key.pem", "jaas", "oauthbearer.config")


class Mode(Enum):
    BATCHED = auto()
    # No two messages share a record batch, so a rejection names its culprit.
    SINGLY = auto()
    # The first failure stops the producer, which would otherwise skip the message and go on.
    GAPLESS = auto()


class KafkaSettings:
    def __init__(self, settings: Mapping[str, object]) -> None:
        given = {_name(name): _checked(name, value) for name, value in settings.items()}
        if not any(given.get(name) for name in _ADDRESSES):
            raise SettingsError('the Kafka settings need "bootstrap.servers", such as "kafka:9092"')
        self._secrets = [
            value for name, value in given.items() if value and any(word in name for word in _SECRET_WORDS)
        ]
        # librdkafka reads these in order, so the user's spelling of a setting wins over ours.
        self._values: dict[str, Any] = _DEFAULTS | given | _REQUIRED
        self.idempotent = str(self._values["enable.idempotence"]).lower() in ("true", "t", "1")
        self._try_out()

    def of(self, mode: Mode) -> dict[str, Any]:
        match mode:
            case Mode.BATCHED:
                return self._values
            case Mode.SINGLY:
                # Idempotence would stop to renumber the queue after each rejection.
                return self._values | {"batch.num.messages": 1, "enable.idempotence": False}
            case Mode.GAPLESS:
                # Giving up on a message leaves a gap, so only our own deadline may do it.
                patient = {name: it for name, it in self._values.items() if not name.endswith(_GIVING_UP)}
                return patient | {"enable.gapless.guarantee": True, "message.timeout.ms": 0}

    def scrub(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "…")
        return text

    def _try_out(self) -> None:
        """Only librdkafka knows its settings. Given no address, it checks them and connects to nothing."""
        remote = (*_ADDRESSES, "sasl.oauthbearer.method")
        offline = {name: value for name, value in self._values.items() if name not in remote}
        try:
            Producer(offline | {"logger": logging.Logger("unheard", logging.CRITICAL + 1)}).close()
        except (KafkaException, TypeError, ValueError) as error:
            reason = error.args[0].str() if isinstance(error, KafkaException) else str(error)
            raise SettingsError(f"the Kafka settings cannot be used: {self.scrub(reason)}") from None


def _name(name: str) -> str:
    """librdkafka also takes each topic setting with a prefix."""
    return bare if (bare := name.removeprefix("topic.")) in _GUARDED else name


def _checked(name: str, value: object) -> str:
    if not isinstance(value, str | int | float):
        raise SettingsError(
            f"the Kafka setting {name!r} must be text, a number or a boolean, not {type(value).__name__}: "
            "in TOML, quote a name that has dots"
        )
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if guard := _GUARDED.get(_name(name)):
        harmless, harm = guard
        if text.lower() not in harmless:
            raise SettingsError(f"remove the Kafka setting {name!r}: {harm}")
    return text
