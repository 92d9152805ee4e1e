"""What the use cases need from the tables. Each port works inside one transaction."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from outbox.domain.flow import Flow
from outbox.domain.message import StoredMessage, TaskMessage
from outbox.domain.status import Role, Status


class Entry(NamedTuple):
    """A message as it enters the table. Flows, schedules and traces give it an id or headers of their own."""

    message: TaskMessage
    task_id: str
    headers: Mapping[str, str] | None
    role: Role = Role.PLAIN
    waits: bool = False


class MessageRepository(Protocol):
    async def insert_one(self, entry: Entry) -> bool:
        """False if the task id is taken."""

    async def insert(self, entries: Sequence[Entry]) -> list[str]:
        """Insert in order, skipping task ids that are taken. Returns the ids that were stored."""

    async def remove(self, ids: Collection[str]) -> None:
        """Take back rows that this transaction inserted."""

    async def rivals(self, ids: Collection[str]) -> list[StoredMessage]:
        """The rows that hold these task ids, even those committed since this transaction began."""

    async def state(self, task_id: str) -> tuple[Status, Role] | None: ...

    async def withdraw(self, task_id: str) -> bool: ...

    async def reschedule(
        self, task_id: str, deliver_at: datetime | None, delay: timedelta | None
    ) -> bool: ...


class StepLink(NamedTuple):
    task_id: str
    flow_id: str
    reports: bool


class FlowRepository(Protocol):
    async def insert_flow(self, flow: Flow, role: Role) -> str | None:
        """None if it was stored, else the fingerprint of the flow that has its id."""

    async def remove_flow(self, flow_id: str) -> None: ...

    async def insert_steps(self, flow: Flow) -> None: ...

    async def step_ids(self, flow_id: str) -> list[str]: ...

    async def find_steps(self, ids: Collection[str]) -> list[StepLink]: ...

    async def lock_flows(self, flow_ids: Collection[str], *, wait: bool) -> set[str]:
        """The flows now locked. Without `wait`, those that another transaction has are left out."""

    async def lock_steps(self, ids: Collection[str]) -> dict[str, Status]: ...

    async def children(self, ids: Collection[str]) -> dict[str, int]:
        """Each step that comes after any of these, and after how many of them."""

    async def await_reports(self, ids: Collection[str]) -> None: ...

    async def complete(self, results: Mapping[str, str | None]) -> None: ...

    async def fail(self, task_id: str, reason: str) -> None: ...

    async def cancel(self, ids: Collection[str]) -> None: ...

    async def count_down_steps(self, finished: Mapping[str, int]) -> None:
        """Each step waits for that many fewer. One that waits for none is released."""

    async def count_down_flows(self, finished: Mapping[str, int], *, cancelled: bool) -> None: ...
