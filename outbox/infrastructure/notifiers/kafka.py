"""Sends to Kafka.

Each topic has producers of its own. librdkafka's queue, its purge and its recovery from a failed batch
all span a whole producer, so topics that shared one would share their troubles.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from outbox.domain.delivery import ACKNOWLEDGED, Delivery, Invalid, Limits, Outcome, Refused, Unavailable
from outbox.domain.text import describe
from outbox.infrastructure.notifiers.kafka_producer import TopicProducer
from outbox.infrastructure.notifiers.kafka_settings import KafkaSettings, Mode

IDLE_SECONDS = 300.0

_OUT_OF_TIME = Unavailable("Kafka did not acknowledge in time")


class KafkaNotifier:
    def __init__(self, settings: Mapping[str, object]) -> None:
        self._settings = KafkaSettings(settings)
        self._producers: dict[tuple[str, Mode], TopicProducer] = {}
        self._closing: set[asyncio.Future[None]] = set()

    def limits(self, destination: str) -> Limits:
        return Limits(batch=2000, concurrency=4, timeout=10.0, keeps_order=self._settings.idempotent)

    async def send(self, batch: Sequence[Delivery], timeout: float) -> list[Outcome]:
        deadline = asyncio.get_running_loop().time() + timeout
        try:
            if len({message.ordering_key or message.position for message in batch}) == len(batch):
                return await self._send_unrelated(batch, deadline)
            return await self._send_runs(batch, deadline)
        except Exception as error:
            return [Unavailable(self._settings.scrub(describe(error)))] * len(batch)

    async def close(self) -> None:
        for key, producer in list(self._producers.items()):
            self._retire(key, producer)
        if self._closing:
            await asyncio.wait(self._closing, timeout=1.5)

    async def _send_unrelated(self, batch: Sequence[Delivery], deadline: float) -> list[Outcome]:
        """Send messages that each have a key to themselves."""
        with self._producer(batch[0], Mode.BATCHED) as producer:
            outcomes, complete = await producer.send(batch, deadline)
        if not complete and (
            suspects := [i for i, outcome in enumerate(outcomes) if isinstance(outcome, Invalid | Refused)]
        ):
            with self._producer(batch[0], Mode.SINGLY) as producer:
                verdicts, _ = await producer.send([batch[i] for i in suspects], deadline)
            for index, verdict in zip(suspects, verdicts, strict=True):
                outcomes[index] = verdict
        return outcomes

    async def _send_runs(self, batch: Sequence[Delivery], deadline: float) -> list[Outcome]:
        """Send a batch in which some key has several messages, and leave no gap in any key."""
        lines = defaultdict[str | int, deque[int]](deque)
        for index, message in enumerate(batch):
            lines[message.ordering_key or message.position].append(index)
        heads = [line[0] for line in lines.values()]
        followers = [index for line in lines.values() for index in list(line)[1:]]

        outcomes: list[Outcome] = [_OUT_OF_TIME] * len(batch)
        with self._producer(batch[0], Mode.GAPLESS) as producer:
            # A partition refuses a gap in a producer's sequence, but only once it has stored something from
            # that producer. Each head's acknowledgement shows that its partition has.
            for wave in heads, followers:
                found, complete = await producer.send([batch[i] for i in wave], deadline)
                for index, outcome in zip(wave, found, strict=True):
                    outcomes[index] = outcome
                if not complete:
                    break
            else:
                return outcomes

        # Something failed, and took the producer with it. To find out what, go on one message per key.
        unsent = [deque(i for i in line if outcomes[i] is not ACKNOWLEDGED) for line in lines.values()]
        now = asyncio.get_running_loop().time
        reason = next((it for it in found if now() >= deadline and isinstance(it, Unavailable)), _OUT_OF_TIME)
        while (unsent := [line for line in unsent if line]) and now() < deadline:
            found = await self._send_unrelated([batch[line[0]] for line in unsent], deadline)
            for line, outcome in zip(unsent, found, strict=True):
                outcomes[line.popleft()] = outcome
                # Its followers are not sent. As Unavailable, they would pause a healthy topic.
                while line and outcome is not ACKNOWLEDGED:
                    outcomes[line.popleft()] = outcome
        for line in unsent:
            for index in line:
                outcomes[index] = reason
        return outcomes

    @contextmanager
    def _producer(self, message: Delivery, mode: Mode) -> Iterator[TopicProducer]:
        topic = message.destination.removeprefix("kafka:")
        key = topic, mode
        producer = self._producers.get(key)
        if producer is None or producer.spoiled:
            producer = self._producers[key] = TopicProducer(topic, self._settings, mode)
        producer.users += 1
        if producer.expiry:
            producer.expiry.cancel()
        try:
            yield producer
        finally:
            producer.users -= 1
            if producer.spoiled or self._producers.get(key) is not producer:
                self._retire(key, producer)
            elif not producer.users:
                loop = asyncio.get_running_loop()
                producer.expiry = loop.call_later(IDLE_SECONDS, self._retire, key, producer)

    def _retire(self, key: tuple[str, Mode], producer: TopicProducer) -> None:
        """Give it no more work, and close it once its last send is over."""
        if self._producers.get(key) is producer:
            del self._producers[key]
        if not producer.users:
            self._closing.add(closing := producer.close())
            closing.add_done_callback(self._closing.discard)
