"""One librdkafka producer, driven from the event loop."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from outbox.domain.calls import in_thread
from outbox.domain.delivery import ACKNOWLEDGED, Delivery, Invalid, Outcome, Refused, Unavailable
from outbox.domain.text import describe, error_text
from outbox.infrastructure.notifiers.kafka_settings import KafkaSettings, Mode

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
_NOT_SENT = Unavailable("Kafka: an earlier message could not be queued")


class TopicProducer:
    def __init__(self, topic: str, settings: KafkaSettings, mode: Mode) -> None:
        self.users = 0
        self.expiry: asyncio.TimerHandle | None = None
        # What is left in its queue must not go out later, and a fatal error needs a new producer anyway.
        self.spoiled = False
        self._topic = topic
        self._gapless = mode is Mode.GAPLESS
        self._scrub = settings.scrub
        self._starting = True
        self._remarks = remarks = _Remarks(settings.scrub)
        self._producer = Producer(settings.of(mode) | {"logger": remarks, "error_cb": remarks.trouble})

    async def send(self, batch: Sequence[Delivery], deadline: float) -> tuple[list[Outcome], bool]:
        """Each message's outcome, and whether all are acknowledged."""
        reports: dict[int, Outcome] = {}
        failures: dict[int, Outcome] = {}

        def report(index: int, error: KafkaError | None, _: object) -> None:
            if error is None:
                reports[index] = ACKNOWLEDGED
                return
            if (code := error.code()) not in failures:
                kind = _REJECTIONS.get(code, Unavailable)
                failures[code] = kind(self._scrub(f"Kafka: {error.str()} ({error.name()})"))
                self.spoiled |= self._gapless or kind is Unavailable
            reports[index] = failures[code]

        try:
            async with asyncio.timeout_at(deadline):
                queued = self._queue(batch, report)
                await self._poll_until(lambda: len(reports) == queued)
            rest = _NOT_SENT
        except TimeoutError:
            rest = Unavailable(f"Kafka did not acknowledge in time{self._remarks.last_trouble}")
        except Exception as error:
            rest = Unavailable(self._scrub(describe(error)))
        finally:
            self.spoiled |= len(reports) < len(batch)
        return [reports.get(i, rest) for i in range(len(batch))], len(reports) == len(batch) and not failures

    def close(self) -> asyncio.Future[None]:
        if self.expiry:
            self.expiry.cancel()
        # Or closing would wait, without limit, to send what is queued.
        self._producer.purge(blocking=False)
        return in_thread(self._close)

    def _queue(self, batch: Sequence[Delivery], report: Callable[..., None]) -> int:
        """How many of the batch will be reported on."""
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
            except (KafkaException, BufferError) as error:
                full = isinstance(error, BufferError)
                done(KafkaError(KafkaError._QUEUE_FULL) if full else error.args[0], None)
                if self._gapless:
                    return index + 1
        return len(batch)

    async def _poll_until(self, finished: Callable[[], bool]) -> None:
        """On the loop, because on a thread every single report would queue for the GIL."""
        now = asyncio.get_running_loop().time
        began = now()
        while not finished():
            await asyncio.sleep(max(0.001, min((now() - began) / 16, 0.05)))
            self._producer.poll(0)
            if self._starting and 0.005 < now() - began < 0.5:
                # A new producer looks for its producer id every 500 ms, and whenever metadata arrives.
                with suppress(KafkaException):
                    self._producer.list_topics(self._topic, timeout=0)
        self._starting = False
        self._remarks.last_trouble = ""

    def _close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge()
            self._producer.close()


class _Remarks(logging.Logger):
    """Takes librdkafka's logs and errors. They repeat all through an outage, which the relay reports once."""

    def __init__(self, scrub: Callable[[str], str]) -> None:
        super().__init__(log.name)
        self.last_trouble = ""
        self._scrub = scrub

    def handle(self, record: logging.LogRecord) -> None:
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s", error_text(self._scrub(record.getMessage())))

    def trouble(self, error: KafkaError) -> None:
        # "All brokers are down" follows the error that says why.
        if error.code() != KafkaError._ALL_BROKERS_DOWN or not self.last_trouble:
            self.last_trouble = f": {self._scrub(error.str())}"
