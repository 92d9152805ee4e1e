"""Sends to RocketMQ 5, through its proxy."""

import asyncio
import re
import socket
import time
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from types import SimpleNamespace
from typing import Any, cast

from outbox.domain.delivery import ACKNOWLEDGED, Delivery, Invalid, Limits, Outcome, Refused, Unavailable
from outbox.domain.errors import SettingsError
from outbox.domain.notify import RocketMQ
from outbox.domain.text import describe
from outbox.infrastructure.notifiers.brief_cache import BriefCache
from outbox.infrastructure.notifiers.rocketmq_client import (
    ClientId,
    Credentials,
    MessageIdCodec,
    Signature,
    grpc,
    protocol,
)

LIMITS = Limits(batch=64, concurrency=4, timeout=10.0)
ROUTE_SECONDS = 30.0
MAX_GROUP_BYTES = 63

_ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[0-9A-Fa-f:.]+\]):(?P<port>[0-9]{1,5})")
_CHANNEL_OPTIONS = [
    ("grpc.enable_retries", 0),
    # A proxy in the environment is meant for webhooks.
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_send_message_length", -1),
]
_INVALID = frozenset({
    "ILLEGAL_MESSAGE_TAG", "ILLEGAL_MESSAGE_KEY", "ILLEGAL_MESSAGE_GROUP", "ILLEGAL_MESSAGE_PROPERTY_KEY",
    "PAYLOAD_TOO_LARGE", "MESSAGE_BODY_TOO_LARGE", "MESSAGE_BODY_EMPTY", "MESSAGE_PROPERTIES_TOO_LARGE",
})  # fmt: skip
_REFUSED = frozenset({"BAD_REQUEST", "MESSAGE_CORRUPTED"})
_LATE = Unavailable("RocketMQ did not acknowledge in time")
_EMPTY = Invalid("RocketMQ does not take an empty payload")
# The proxy refuses its other properties by name. These it acts on, or takes for a fault of its own.
_OWN_PROPERTIES = frozenset({"__SHARDINGKEY", "INNER_NUM", "INNER_MULTI_DISPATCH"})
_OWN_PROPERTY = Invalid(f"RocketMQ keeps {', '.join(sorted(_OWN_PROPERTIES))}: give the header another name")


class _NoRouteError(Exception):
    """Holds the proxy's status."""


class RocketMQNotifier:
    def __init__(self, address: str, *, access_key: str | None = None, secret_key: str | None = None) -> None:
        if not (parts := _ADDRESS.fullmatch(address)) or not 0 < int(parts["port"]) < 2**16:
            raise SettingsError("the RocketMQ address must be its proxy's host:port, such as rocketmq:8081")
        if bool(access_key) != bool(secret_key):
            raise SettingsError("give both rocketmq_access_key and rocketmq_secret_key, or neither")
        self._address = address
        self._endpoints = protocol.Endpoints(
            scheme=protocol.AddressScheme.DOMAIN_NAME,
            addresses=[protocol.Address(host=parts["host"], port=int(parts["port"]))],
        )
        self._signer = SimpleNamespace(
            credentials=Credentials(access_key or "", secret_key or ""), namespace=""
        )
        self._access_key = access_key
        self._client_id = ClientId().client_id
        self._host = socket.gethostname()
        self._fifo = BriefCache(self._is_fifo, seconds=ROUTE_SECONDS, size=10_000)
        self._channel: Any = None
        self._stub: Any = None
        self._retired: dict[asyncio.Task[None], Any] = {}

    def limits(self, destination: str) -> Limits:
        return LIMITS

    async def send(self, batch: Sequence[Delivery], timeout: float) -> list[Outcome]:
        outcomes: list[Outcome] = [_LATE] * len(batch)
        topic = batch[0].destination.removeprefix("rocketmq:")
        calls: dict[int, Any] = {}
        stub = None
        try:
            async with asyncio.timeout(timeout):
                stub = self._connect()
                fifo = await self._fifo.get(topic)
                stub, metadata, ids = self._connect(), self._metadata(), MessageIdCodec()
                for index, message in enumerate(batch):
                    if not message.payload:
                        outcomes[index] = _EMPTY
                    elif not _OWN_PROPERTIES.isdisjoint(message.headers or ()):
                        outcomes[index] = _OWN_PROPERTY
                    else:
                        request = self._request(message, ids.next_message_id(), fifo=fifo)
                        calls[index] = stub.SendMessage(request, metadata=metadata, timeout=timeout)
                for index, call in calls.items():
                    outcomes[index] = await self._answer(call, stub)
        except TimeoutError:
            self._retire(stub)
            # Some may have been answered behind the one that was not.
            for index, call in calls.items():
                if not call.cancel() and not call.cancelled():
                    outcomes[index] = await self._answer(call, stub)
        except _NoRouteError as error:
            return [Unavailable(self._reason(error.args[0]))] * len(batch)
        except Exception as error:
            return [self._broken(error, stub)] * len(batch)
        finally:
            for call in calls.values():
                call.cancel()
        return outcomes

    async def close(self) -> None:
        self._fifo.clear()
        self._retire(self._stub)
        for closing, channel in list(self._retired.items()):
            closing.cancel()
            await channel.close()

    def _request(self, message: Delivery, message_id: str, *, fifo: bool) -> Any:
        notify = cast("RocketMQ", message.notify)
        request = protocol.SendMessageRequest()
        record = request.messages.add(body=message.payload)
        record.topic.name = notify.topic
        record.user_properties.update(
            {"task-id": message.task_id, "task-name": message.task_name, **(message.headers or {})}
        )
        system = record.system_properties
        system.message_id = message_id
        system.keys.append(message.task_id)
        system.born_timestamp.FromNanoseconds(time.time_ns())
        system.born_host = self._host
        system.body_encoding = protocol.Encoding.IDENTITY
        system.message_type = protocol.MessageType.FIFO if fifo else protocol.MessageType.NORMAL
        if fifo:
            system.message_group = _group(message.ordering_key or message.task_id)
        if notify.tag:
            system.tag = notify.tag
        return request

    async def _answer(self, call: Any, stub: Any) -> Outcome:
        try:
            response = await call
        except grpc.RpcError as error:
            return self._broken(error, stub)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return _LATE  # its channel was closed
        status = response.entries[0].status if response.entries else response.status
        if status.code == protocol.Code.OK:
            return ACKNOWLEDGED
        name = _code_name(status.code)
        kind = Invalid if name in _INVALID else Refused if name in _REFUSED else Unavailable
        return kind(self._reason(status))

    async def _is_fifo(self, topic: str) -> bool:
        """A FIFO topic demands a message group, and any other refuses one."""
        request = protocol.QueryRouteRequest(topic=protocol.Resource(name=topic), endpoints=self._endpoints)
        route = await self._connect().QueryRoute(request, metadata=self._metadata(), timeout=LIMITS.timeout)
        if route.status.code != protocol.Code.OK:
            raise _NoRouteError(route.status)
        return any(protocol.MessageType.FIFO in queue.accept_message_types for queue in route.message_queues)

    def _metadata(self) -> Any:
        return Signature.metadata(self._signer, self._client_id)

    def _reason(self, status: Any) -> str:
        text = status.message.replace(self._access_key, "…") if self._access_key else status.message
        return f"RocketMQ: {_code_name(status.code)}: {text}"

    def _broken(self, error: Exception, stub: Any) -> Unavailable:
        self._retire(stub)
        if isinstance(error, grpc.aio.AioRpcError):
            return Unavailable(f"RocketMQ: {error.code().name}: {error.details()}")
        return Unavailable(f"RocketMQ: {describe(error)}")

    def _connect(self) -> Any:
        if self._stub is None:
            self._channel = grpc.aio.insecure_channel(f"dns:///{self._address}", _CHANNEL_OPTIONS)
            self._stub = protocol.MessagingServiceStub(self._channel)
        return self._stub

    def _retire(self, stub: Any) -> None:
        """Let the next send connect afresh, while the calls of others finish on the old channel."""
        if stub is not None and stub is self._stub:
            self._stub = None
            closing = asyncio.create_task(self._channel.close(grace=LIMITS.timeout))
            self._retired[closing] = self._channel
            closing.add_done_callback(self._retired.pop)


def _group(key: str) -> str:
    """The key itself where RocketMQ allows it, or else a digest of it."""
    if len(key.encode()) <= MAX_GROUP_BYTES and key.isprintable() and key.strip():
        return key
    return sha256(key.encode()).hexdigest()[:MAX_GROUP_BYTES]


@lru_cache
def _code_name(code: int) -> str:
    return str(protocol.Code.Name(code) if code in protocol.Code.values() else code)
