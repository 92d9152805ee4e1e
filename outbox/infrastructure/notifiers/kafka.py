"""Sends to Kafka.

Each topic has a producer of its own. librdkafka's queue, its purge and its recovery from a failed batch
all span a whole producer, so topics that shared one would share their troubles.
"""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from outbox.domain.delivery import ACKNOWLEDGED, Delivery, Invalid, Limits, Outcome, Refused, Unavailable
from outbox.domain.handlers import in_thread
from outbox.domain.text import describe, error_text
from outbox.infrastructure.notifiers.kafka_settings import KafkaSettings

LIMITS = Limits(batch=2000, concurrency=4, timeout=10.0)
IDLE_SECONDS = 300.0

log = logging.getLogger("outbox.kafka")

_ANY_PARTITION = -1
# Faults of one record, for which the broker rejects its whole record batch.
_REJECTIONS: dict[int, type[Invalid | Refused]] = {
    KafkaError.MSG_SIZE_TOO_LARGE: Invalid,
    KafkaError.RECORD_LIST_TOO_LARGE: Invalid,
    KafkaError.INVALID_RECORD: Refused,
    KafkaError.INVALID_MSG: Refused,
    KafkaError.INVALID_TIMESTAMP: Refused,
    KafkaError.POLICY_VIOLATION: Refused,
}
# Idempotence would stop to renumber the queue after each rejection.
_SINGLY = {"batch.num.messages": 1, "enable.idempotence": False}


class KafkaNotifier:
    def __init__(self, settings: Mapping[str, object]) -> None:
        self._settings = KafkaSettings(settings)
        self._producers: dict[tuple[str, bool], _TopicProducer] = {}
        self._closing: set[asyncio.Future[None]] = set()

    def limits(self, destination: str) -> Limits:
        return LIMITS

    async def send(self, batch: Sequence[Delivery], timeout: float) -> list[Outcome]:
        deadline = asyncio.get_running_loop().time() + timeout
        outcomes, failed = await self._send(batch, deadline, singly=False)
        if failed and (suspects := [i for i, it in enumerate(outcomes) if isinstance(it, Invalid | Refused)]):
            verdicts, _ = await self._send([batch[i] for i in suspects], deadline, singly=True)
            for index, verdict in zip(suspects, verdicts, strict=True):
                outcomes[index] = verdict
        return outcomes

    async def close(self) -> None:
        for key, producer in list(self._producers.items()):
            self._retire(key, producer)
        if self._closing:
            await asyncio.wait(self._closing, timeout=1.5)

    async def _send(
        self, batch: Sequence[Delivery], deadline: float, *, singly: bool
    ) -> tuple[list[Outcome], bool]:
        """The outcomes, and whether any is a failure. With `singly`, no two messages share a record batch."""
        topic = batch[0].destination.removeprefix("kafka:")
        key = topic, singly
        try:
            if (producer := self._producers.get(key)) is None:
                producer = self._producers[key] = _TopicProducer(topic, self._settings, singly=singly)
        except Exception as error:
            return [Unavailable(self._settings.scrub(describe(error)))] * len(batch), True

        producer.sends += 1
        if producer.expiry:
            producer.expiry.cancel()
        sound = False
        try:
            outcomes, failures = await producer.send(batch, deadline)
            sound = not any(isinstance(failure, Unavailable) for failure in failures)
            return outcomes, bool(failures)
        except Exception as error:
            return [Unavailable(self._settings.scrub(describe(error)))] * len(batch), True
        finally:
            producer.sends -= 1
            # What is left in its queue must not go out later, and a fatal error needs a new producer anyway.
            if not sound or self._producers.get(key) is not producer:
                self._retire(key, producer)
            elif not producer.sends:
                producer.expiry = asyncio.get_running_loop().call_later(
                    IDLE_SECONDS, self._retire, key, producer
                )

    def _retire(self, key: tuple[str, bool], producer: _TopicProducer) -> None:
        """Give it no more work, and close it once its last send is over."""
        if self._producers.get(key) is producer:
            del self._producers[key]
        if not producer.sends:
            self._closing.add(closing := producer.close())
            closing.add_done_callback(self._closing.discard)


class _TopicProducer:
    def __init__(self, topic: str, settings: KafkaSettings, *, singly: bool) -> None:
        self.sends = 0
        self.expiry: asyncio.TimerHandle | None = None
        self._topic = topic
        self._scrub = settings.scrub
        self._remarks = remarks = _Remarks(settings)
        hooks = {"logger": remarks, "error_cb": remarks.trouble}
        self._producer = Producer(settings.values | (_SINGLY if singly else {}) | hooks)

    async def send(self, batch: Sequence[Delivery], deadline: float) -> tuple[list[Outcome], list[Outcome]]:
        """Each message's outcome, and the distinct failures among them."""
        reports: dict[int, Outcome] = {}
        failures: dict[int, Outcome] = {}

        def report(index: int, error: KafkaError | None, _: object) -> None:
            if error is None:
                reports[index] = ACKNOWLEDGED
                return
            if (code := error.code()) not in failures:
                kind = _REJECTIONS.get(code, Unavailable)
                failures[code] = kind(self._scrub(f"Kafka: {error.str()} ({error.name()})"))
            reports[index] = failures[code]

        produce: Any = self._producer.produce
        topic = self._topic
        for index, message in enumerate(batch):
            task_id = message.task_id
            headers = [("task-id", task_id), ("task-name", message.task_name)]
            if message.headers:
                headers += message.headers.items()
            key, done = message.ordering_key or task_id, partial(report, index)
            try:
                # By position, because parsing keywords is a large part of this call's cost.
                produce(topic, message.payload, key, _ANY_PARTITION, done, None, 0, headers)
            except KafkaException as error:
                done(error.args[0], None)
            except BufferError:
                done(KafkaError(KafkaError._QUEUE_FULL), None)

        # Polled from the loop: on a thread, every single report would queue for the GIL.
        now = asyncio.get_running_loop().time
        began = now()
        while len(reports) < len(batch):
            if now() >= deadline:
                late = Unavailable(f"Kafka did not acknowledge in time{self._remarks.last_trouble}")
                return [reports.get(index, late) for index in range(len(batch))], [late]
            await asyncio.sleep(max(0.001, min((now() - began) / 16, 0.05, deadline - now())))
            self._producer.poll(0)
        self._remarks.last_trouble = ""
        return [reports[index] for index in range(len(batch))], list(failures.values())

    def close(self) -> asyncio.Future[None]:
        if self.expiry:
            self.expiry.cancel()
        # Or closing would wait, without limit, to send what is queued.
        self._producer.purge(blocking=False)
        return in_thread(self._close)

    def _close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge()
            self._producer.close()


class _Remarks(logging.Logger):
    """Takes librdkafka's logs and errors. They repeat all through an outage, which the relay reports once."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(log.name)
        self.last_trouble = ""
        self._scrub = settings.scrub

    def handle(self, record: logging.LogRecord) -> None:

        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s", error_text(self._scrub(record.getMessage())))

    def trouble(self, error: KafkaError) -> None:
        # "All brokers are down" follows the error that says why.
        if error.code() != KafkaError._ALL_BROKERS_DOWN or not self.last_trouble:
            self.last_trouble = f": {self._scrub(error.str())}"
