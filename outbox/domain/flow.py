"""A flow: messages that wait for each other, as the application defines it and as it reads back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from graphlib import CycleError, TopologicalSorter
from hashlib import sha256
from typing import Any, Literal

from outbox.domain.errors import InvalidFlowError, InvalidMessageError, NotFoundError
from outbox.domain.message import TaskMessage, check_span, new_id
from outbox.domain.notify import store_notify
from outbox.domain.payload import canonical, encode_json
from outbox.domain.status import Status
from outbox.domain.text import check_name

MAX_STEPS = 100_000
MAX_EDGES = 1_000_000
MAX_RESULT_BYTES = 64 * 1024


@dataclass(frozen=True, slots=True)
class Step:
    """With `reports`, the step finishes when its consumer says so, and is dead after `timeout` without."""

    name: str
    message: TaskMessage
    _: KW_ONLY
    after: Sequence[str] = ()
    reports: bool = False
    timeout: timedelta | None = None

    def __post_init__(self) -> None:
        check_name("a step's name", self.name)
        if not isinstance(self.message, TaskMessage):
            raise InvalidFlowError(
                f"step {self.name!r} needs a TaskMessage, not {type(self.message).__name__}"
            )
        several = isinstance(self.after, Iterable) and not isinstance(self.after, str)
        after: tuple[Any, ...] = tuple(self.after) if several else (self.after,)
        if not all(isinstance(name, str) for name in after):
            raise InvalidFlowError(f"`after` of step {self.name!r} must hold the names of steps")
        object.__setattr__(self, "after", tuple(dict.fromkeys(after)))
        if self.timeout is not None:
            check_span(f"the timeout of step {self.name!r}", self.timeout)
            if not (self.reports and self.timeout):
                raise InvalidFlowError(f"the timeout of step {self.name!r} needs reports=True, and a length")


@dataclass(frozen=True, slots=True)
class Flow:
    name: str
    steps: Sequence[Step] = field(repr=False)
    _: KW_ONLY
    flow_id: str = field(default_factory=new_id)

    def __post_init__(self) -> None:
        check_name("a flow's name", self.name)
        check_name("flow_id", self.flow_id)
        if not isinstance(self.steps, Iterable):
            raise InvalidFlowError(f"flow {self.name!r} needs a list of steps")
        object.__setattr__(self, "steps", tuple(self.steps))
        try:
            self._check_graph()
        except InvalidMessageError as error:
            raise InvalidFlowError(f"flow {self.name!r}: {error}") from None

    def task_id(self, step: str) -> str:
        """The task id of a step in this run of the flow."""
        return f"{self.flow_id}:{step}"

    def fingerprint(self) -> str:
        """Equal for two flows that would send the same messages in the same graph."""
        digest = sha256(self.name.encode())
        for step in sorted(self.steps, key=lambda step: step.name):
            message = step.message
            graph = step.name, sorted(step.after), bool(step.reports)
            content = message.task_name, *store_notify(message.notify), message.ordering_key
            digest.update(encode_json("a step", [graph, content]) + sha256(canonical(message.body)).digest())
        return digest.hexdigest()

    def _check_graph(self) -> None:
        if not 0 < len(self.steps) <= MAX_STEPS:
            raise InvalidFlowError(f"it must have 1 to {MAX_STEPS:,} steps, not {len(self.steps):,}")
        graph: dict[str, Sequence[str]] = {}
        for step in self.steps:
            if not isinstance(step, Step):
                raise InvalidFlowError(f"each step must be a Step, not {type(step).__name__}")
            if step.name in graph:
                raise InvalidFlowError(f"two steps are named {step.name!r}")
            check_name(f"the flow id joined to step {step.name!r}", self.task_id(step.name))
            graph[step.name] = step.after
        if sum(map(len, graph.values())) > MAX_EDGES:
            raise InvalidFlowError(f"its steps name over {MAX_EDGES:,} others in `after`")
        for name, after in graph.items():
            if unknown := [earlier for earlier in after if earlier not in graph]:
                raise InvalidFlowError(f"step {name!r} comes after {unknown[0]!r}, which is not a step")
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            raise InvalidFlowError(
                f"steps wait in a cycle: {' -> '.join(map(repr, error.args[1]))}"
            ) from None


def no_such_flow(flow_id: str) -> NotFoundError:
    return NotFoundError(f"there is no flow {flow_id!r}: it was never committed, or was purged")


def encode_result(result: object) -> str | None:
    if result is None:
        return None
    body = encode_json("the result", result)
    if len(body) > MAX_RESULT_BYTES:
        raise InvalidMessageError(
            f"the result is {len(body):,} bytes, over the limit of 64 KiB: give a reference"
        )
    return body.decode()


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredStep:
    name: str
    task_id: str
    status: Status
    after: tuple[str, ...]
    destination: str
    attempts: int
    last_error: str | None
    reports: bool
    result: Any = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class FlowSummary:
    flow_id: str
    name: str
    step_count: int
    unfinished: int
    cancelled: int
    dead: int
    created_at: datetime
    finished_at: datetime | None

    @property
    def status(self) -> Literal["running", "stuck", "finished", "cancelled"]:
        """A stuck flow has a dead step, which needs an operator."""
        if self.unfinished:
            return "stuck" if self.dead else "running"
        return "cancelled" if self.cancelled else "finished"


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredFlow(FlowSummary):
    steps: Mapping[str, StoredStep] = field(repr=False)

    @property
    def results(self) -> dict[str, Any]:
        """The result of each finished step, by name."""
        return {name: step.result for name, step in self.steps.items() if step.status is Status.DELIVERED}
