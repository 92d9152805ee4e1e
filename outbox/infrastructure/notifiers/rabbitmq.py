"""Sends to RabbitMQ: persistent, mandatory, with pipelined confirms.

Each send has a connection to itself. One bad publish closes its channel, and those pipelined behind it can
close the connection too, so sends that shared one would share their troubles.
"""

import asyncio
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from outbox.domain.delivery import ACKNOWLEDGED, Delivery, Invalid, Limits, Outcome, Refused, Unavailable
from outbox.domain.errors import SettingsError
from outbox.infrastructure.notifiers.rabbitmq_link import Link, aiormq

LIMITS = Limits(batch=250, concurrency=4, timeout=10.0)
MAX_IDLE_LINKS = 16

_LATE = Unavailable("RabbitMQ did not confirm in time")
_HUNG_UP = Unavailable("RabbitMQ, or a proxy in front of it, closed the connection")
_BLOCKED = Unavailable("RabbitMQ is blocking publishers: it is short of memory or disk")
_UNROUTABLE = Refused("RabbitMQ could not route the message: bind a queue to its exchange and routing key")
# A full or unreachable queue, which is no fault of the message.
_NACKED = Unavailable("RabbitMQ did not take the message: a queue is full or down")
_ROUTING_HEADERS = frozenset({"CC", "BCC"})
_ROUTING_HEADER = Invalid("RabbitMQ keeps the headers CC and BCC for routing: choose another name")


class RabbitMQNotifier:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("amqp", "amqps") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise SettingsError("the RabbitMQ URL must look like amqp://user:password@host:5672/vhost")
        self._url = url
        self._vhost = unquote(parts.path[1:]).strip("/")
        self._idle: list[Link] = []
        self._blocked: Link | None = None
        self._closing: set[asyncio.Task[None]] = set()

    def limits(self, destination: str) -> Limits:
        return LIMITS

    async def send(self, batch: Sequence[Delivery], timeout: float) -> list[Outcome]:
        if self._blocked:
            # Each new connection would be blocked too, and leave one more copy waiting at the broker.
            if self._blocked.is_blocked:
                return [_BLOCKED] * len(batch)
            self._discard(self._blocked)
            self._blocked = None
        deadline = asyncio.get_running_loop().time() + timeout
        outcomes, rejected = await self._publish(batch, deadline)
        if rejected and len(batch) > 1:
            # The broker closed the channel without naming the message.
            for index, outcome in enumerate(outcomes):
                if isinstance(outcome, Invalid | Unavailable):
                    [outcomes[index]], _ = await self._publish([batch[index]], deadline)
        return outcomes

    async def close(self) -> None:
        for link in filter(None, [*self._idle, self._blocked]):
            self._discard(link)
        self._idle, self._blocked = [], None
        if self._closing:
            await asyncio.wait(self._closing, timeout=1.5)

    async def _publish(self, batch: Sequence[Delivery], deadline: float) -> tuple[list[Outcome], bool]:
        """Each message's outcome, and whether one of them made the broker close the channel."""
        outcomes: list[Outcome] = [_LATE] * len(batch)
        errors: list[Exception] = []
        if asyncio.get_running_loop().time() >= deadline:
            return outcomes, False

        async def publish(link: Link, index: int, message: Delivery) -> None:
            if message.headers and not _ROUTING_HEADERS.isdisjoint(message.headers):
                outcomes[index] = _ROUTING_HEADER
                return
            try:
                await link.publish(message)
                outcomes[index] = ACKNOWLEDGED
            except aiormq.PublishError:
                outcomes[index] = _UNROUTABLE
            except aiormq.DeliveryError:
                outcomes[index] = _NACKED
            except ValueError as error:
                outcomes[index] = Invalid(f"the RabbitMQ client cannot send this message: {error}")
            except Exception as error:
                errors.append(error)

        link, finished = None, False
        try:
            async with asyncio.timeout_at(deadline):
                if not (link := self._borrow()):
                    link = Link(self._url)
                    await link.open()
                # A dying channel cancels its publishes, which must not look like our own cancellation.
                await asyncio.gather(
                    *(publish(link, *item) for item in enumerate(batch)), return_exceptions=True
                )
            finished = _LATE not in outcomes
        except TimeoutError:
            pass
        except Exception as error:
            errors.append(error)
        finally:
            if link:
                self._give_back(link, sound=finished)
        if finished:
            return outcomes, False
        failure = self._failure(errors) if errors else _BLOCKED if self._blocked else _LATE
        return [failure if it is _LATE else it for it in outcomes], any(map(_is_about_one_message, errors))

    def _failure(self, errors: Sequence[Exception]) -> Outcome:
        # The broker's own word says more than the "channel is closed" of those behind it.
        error = next((it for it in errors if isinstance(it, aiormq.ChannelClosed)), errors[0])
        if isinstance(error, StopIteration):
            return _HUNG_UP
        text = str(error).replace(self._vhost, "…") if self._vhost else str(error)
        kind = Invalid if isinstance(error, aiormq.ChannelPreconditionFailed) else Unavailable
        return kind(f"RabbitMQ: {type(error).__name__}: {text}")

    def _borrow(self) -> Link | None:
        while self._idle:
            if (link := self._idle.pop()).is_open:
                return link
            self._discard(link)
        return None

    def _give_back(self, link: Link, *, sound: bool) -> None:
        if sound and len(self._idle) < MAX_IDLE_LINKS:
            self._idle.append(link)
        elif sound:
            self._discard(link)
        elif link.is_blocked and not self._blocked:
            self._blocked = link
        else:
            if link.is_open:
                # It went silent, and each idle one may have too. Finding out would cost a time-out apiece.
                while self._idle:
                    self._discard(self._idle.pop())
            link.abort()
            self._discard(link)

    def _discard(self, link: Link) -> None:
        self._closing.add(closing := asyncio.create_task(link.close()))
        closing.add_done_callback(self._closing.discard)


def _is_about_one_message(error: Exception) -> bool:
    """Its size, or its routing key under topic permissions."""
    forbidden = isinstance(error, aiormq.ChannelAccessRefused) and "access to topic" in str(error)
    return forbidden or isinstance(error, aiormq.ChannelPreconditionFailed)
