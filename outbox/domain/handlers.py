"""The application's own functions that a relay calls: task handlers, and the look-up of endpoints."""

import base64
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from inspect import isasyncgenfunction, isawaitable, iscoroutinefunction, isgeneratorfunction
from math import inf
from typing import TYPE_CHECKING, Any

import orjson

from outbox.domain.errors import InvalidMessageError, SettingsError
from outbox.domain.notify import Handler, Http, origin

if TYPE_CHECKING:
    from asyncio import Future

DEFAULT_TIMEOUT = 60.0
DEFAULT_CONCURRENCY = 16

# Run on a sync function's thread as its call ends. A framework frees here what it keeps for each thread.
after_each_call: list[Callable[[], object]] = []


@dataclass(frozen=True, slots=True, repr=False)
class Task:
    """What a handler is given. `attempt` counts from 1, and `results` holds a flow's earlier steps."""

    task_id: str
    task_name: str
    payload: bytes
    headers: Mapping[str, str] = field(default_factory=dict)
    attempt: int = 1
    results: Mapping[str, Any] = field(default_factory=dict)

    def json(self) -> Any:
        return orjson.loads(self.payload)

    def __repr__(self) -> str:
        return f"Task({self.task_id!r}, {self.task_name!r}, attempt={self.attempt})"


@dataclass(frozen=True, slots=True, repr=False)
class EndpointConfig:
    """Where an `Endpoint` leads. Each request is signed with every one of `secrets`."""

    url: str
    secrets: Sequence[str] = ()
    method: str = "POST"
    content_type: str = "application/json"
    authorization: str | None = None

    def __post_init__(self) -> None:
        try:
            target = Http(self.url, self.method, self.content_type, self.authorization)
        except InvalidMessageError as error:
            raise SettingsError(f"an endpoint cannot be used: {error}") from None
        if not isinstance(self.secrets, list | tuple):
            raise SettingsError("an endpoint's secrets must be a list, even when there is only one")
        for secret in self.secrets:
            signing_key(secret)
        object.__setattr__(self, "method", target.method)
        object.__setattr__(self, "secrets", tuple(self.secrets))

    def __repr__(self) -> str:
        return f"EndpointConfig({origin(self.url)!r}, method={self.method!r})"


def signing_key(secret: str) -> bytes:
    """The bytes of a Standard Webhooks secret, whose prefix and padding are both optional."""
    try:
        text = secret.removeprefix("whsec_").rstrip("=")
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except AttributeError, TypeError, ValueError:
        key = b""
    if not key:
        raise SettingsError(
            "a signing secret must be 'whsec_' and then base64: make one with `openssl rand -base64 32`"
        )
    return key


@dataclass(frozen=True, slots=True)
class Registration:
    function: Callable[[Task], object]
    timeout: float
    concurrency: int


type Lookup = Callable[[str], Awaitable[EndpointConfig | None]]


class Handlers:
    """The functions that a relay may call. Each may be sync or async."""

    def __init__(self) -> None:
        self._tasks: dict[str, Registration] = {}
        self.lookup: Lookup | None = None

    @property
    def names(self) -> frozenset[str]:
        return frozenset(self._tasks)

    def registered(self, name: str) -> Registration | None:
        return self._tasks.get(name)

    def task[F: Callable[[Task], object]](
        self, name: str, *, timeout: float = DEFAULT_TIMEOUT, concurrency: int = DEFAULT_CONCURRENCY
    ) -> Callable[[F], F]:
        """Register the function that serves `Handler(name)`. `timeout` is in seconds."""
        try:
            Handler(name)
        except InvalidMessageError as error:
            raise SettingsError(f'{error}: write @handlers.task("name")') from None
        if not (isinstance(timeout, int | float) and 0 < timeout < inf):
            raise SettingsError(f"the timeout of handler {name!r} must be a number of seconds above 0")
        if not (isinstance(concurrency, int) and concurrency > 0):
            raise SettingsError(f"the concurrency of handler {name!r} must be a whole number above 0")

        def register(function: F) -> F:
            if name in self._tasks:
                raise SettingsError(f"the handler {name!r} is already registered: choose another name")
            if isgeneratorfunction(function) or isasyncgenfunction(function):
                raise SettingsError(f"the handler {name!r} is a generator, so calling it would run nothing")
            self._tasks[name] = Registration(function, timeout, concurrency)
            return function

        return register

    def endpoints[F: Callable[[str], object]](self, function: F) -> F:
        """Register the function that maps an endpoint's name to an `EndpointConfig`, or to None."""
        if self.lookup is not None:
            raise SettingsError("@handlers.endpoints is already registered: one function serves every name")

        async def lookup(name: str) -> EndpointConfig | None:
            if isawaitable(found := await start(function, name)):
                found = await found
            if found is None or isinstance(found, EndpointConfig):
                return found
            raise SettingsError(
                f"@handlers.endpoints must return an EndpointConfig or None, not {type(found).__name__}"
            )

        self.lookup = lookup
        return function


async def start[A](function: Callable[[A], object], argument: A) -> object:
    """Call without blocking the loop. An async function, even a decorated one, gives an awaitable."""
    if iscoroutinefunction(function):
        return function(argument)
    return await in_thread(_call, function, argument)


def _call[A](function: Callable[[A], object], argument: A) -> object:
    try:
        return function(argument)
    finally:
        for clean_up in after_each_call:
            # The call's own outcome stands.
            with suppress(Exception):
                clean_up()


def in_thread[*A, R](function: Callable[[*A], R], *arguments: *A) -> Future[R]:
    """Run on a new daemon thread: in a pool, a call that hangs would hold up others, and the exit."""
    import asyncio  # Not at the top: a program that only accepts should not wait for these.
    import concurrent.futures

    future = concurrent.futures.Future[R]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), name="outbox-call", daemon=True).start()
    return asyncio.wrap_future(future)
