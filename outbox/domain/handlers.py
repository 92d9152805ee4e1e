"""The application's own functions that a relay calls: task handlers, and the look-up of endpoints."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from inspect import isasyncgenfunction, isawaitable, isgeneratorfunction
from math import inf
from typing import Any

from outbox.domain.calls import start
from outbox.domain.endpoint import EndpointConfig
from outbox.domain.errors import InvalidMessageError, SettingsError
from outbox.domain.notify import Handler
from outbox.domain.payload import decode_json

DEFAULT_TIMEOUT = 60.0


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
        return decode_json(self.payload)

    def __repr__(self) -> str:
        return f"Task({self.task_id!r}, {self.task_name!r}, attempt={self.attempt})"


@dataclass(frozen=True, slots=True)
class Registration:
    function: Callable[[Task], object]
    timeout: float
    concurrency: int | None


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
        self, name: str, *, timeout: float = DEFAULT_TIMEOUT, concurrency: int | None = None
    ) -> Callable[[F], F]:
        """Register the function that serves `Handler(name)`.

        `timeout` is in seconds. No setting raises a `concurrency` that is given here.
        """
        try:
            Handler(name)
        except InvalidMessageError as error:
            raise SettingsError(f'{error}: write @handlers.task("name")') from None
        if not (isinstance(timeout, int | float) and 0 < timeout < inf):
            raise SettingsError(f"the timeout of handler {name!r} must be a number of seconds above 0")
        if concurrency is not None and not (isinstance(concurrency, int) and concurrency > 0):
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
