"""One connection to RabbitMQ, with one channel that confirms. It uses aiormq, the layer under aio-pika."""

import asyncio
from contextlib import suppress
from typing import Any, cast

from outbox.domain.delivery import Delivery
from outbox.domain.errors import MissingExtraError
from outbox.domain.notify import RabbitMQ
from outbox.infrastructure.notifiers.muting import allow_muting, muted

try:
    import aiormq
    from aiormq.connection import TCPTransportFactory, TLSTransportFactory, TransportFactory
except ImportError:
    raise MissingExtraError("RabbitMQ", "rabbitmq") from None

__all__ = ["Link", "aiormq"]

PERSISTENT = 2

allow_muting("aiormq.connection", "aiormq.channel")


class Link(TransportFactory):
    """It is its own transport factory, so as to hold the socket: aiormq cannot close a stuck one."""

    def __init__(self, url: str) -> None:
        self._connection = aiormq.Connection(url, transport_factory=self)
        self._socket: asyncio.WriteTransport | None = None

    async def create(self, url: Any, **options: Any) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        factory = TLSTransportFactory() if url.scheme == "amqps" else TCPTransportFactory()
        reader, writer = await factory.create(url, **options)
        self._socket = writer.transport
        return reader, writer

    async def open(self) -> None:
        with muted():
            await self._connection.connect({"connection_name": "outbox"})
            self._channel: Any = await self._connection.channel(on_return_raises=True)

    @property
    def is_open(self) -> bool:
        return self._connection.is_opened and hasattr(self, "_channel") and not self._channel.is_closed

    @property
    def is_blocked(self) -> bool:
        """Whether the broker has stopped reading, for want of memory or disk."""
        if not self.is_open:
            return False
        ready = asyncio.create_task(self._connection.ready(), eager_start=True)
        return ready.cancel()

    async def publish(self, message: Delivery) -> None:
        """Returns once the broker has routed and confirmed the message."""
        notify = cast("RabbitMQ", message.notify)
        headers: Any = {"task-id": message.task_id, "task-name": message.task_name, **(message.headers or {})}
        confirmation = await self._channel.basic_publish(
            message.payload,
            exchange=notify.exchange,
            routing_key=notify.topic,
            properties=aiormq.spec.Basic.Properties(
                message_id=message.task_id, headers=headers, delivery_mode=PERSISTENT
            ),
            mandatory=True,
            wait=False,
        )
        if not isinstance(confirmation, aiormq.spec.Basic.Ack):
            raise aiormq.DeliveryError(None, confirmation)

    def abort(self) -> None:
        """Drop whatever has not been written yet."""
        if self._socket:
            self._socket.abort()

    async def close(self) -> None:
        with muted(), suppress(Exception):
            try:
                async with asyncio.timeout(1):
                    await self._connection.close()
            finally:
                self.abort()
