"""A transactional outbox: accept a message in your own transaction, and relays deliver it."""

from typing import TYPE_CHECKING

from outbox import aio
from outbox.domain.endpoint import EndpointConfig
from outbox.domain.errors import (
    DatabaseError,
    DuplicateTaskError,
    InvalidFlowError,
    InvalidMessageError,
    InvalidScheduleError,
    MissingExtraError,
    NotFoundError,
    NoTransactionError,
    OutboxError,
    PermanentError,
    SchemaError,
    SettingsError,
    UnsupportedConnectionError,
)
from outbox.domain.flow import Flow, Step, StoredFlow
from outbox.domain.handlers import Handlers, Task
from outbox.domain.house import house_number
from outbox.domain.message import StoredMessage, TaskMessage
from outbox.domain.notify import Endpoint, Handler, Http, Kafka, RabbitMQ, RocketMQ
from outbox.domain.schedule import Schedule
from outbox.domain.status import Status
from outbox.interfaces import api
from outbox.interfaces.calling import blocking
from outbox.interfaces.migrate import migrate

if TYPE_CHECKING:
    from outbox.interfaces.relay import Relay
else:

    def __getattr__(name):
        # Most processes only accept, and should not pay for loading the relay.
        if name != "Relay":
            raise AttributeError(f"module 'outbox' has no attribute {name!r}")
        from outbox.interfaces.relay import Relay

        return Relay


accept_flow = blocking(api.accept_flow)
accept_task_message = blocking(api.accept_task_message)
accept_task_messages = blocking(api.accept_task_messages)
cancel_flow = blocking(api.cancel_flow)
cancel_task_message = blocking(api.cancel_task_message)
complete_task = blocking(api.complete_task)
delete_schedule = blocking(api.delete_schedule)
fail_task = blocking(api.fail_task)
get_flow = blocking(api.get_flow)
get_task_message = blocking(api.get_task_message)
list_task_messages = blocking(api.list_task_messages)
receive_once = blocking(api.receive_once)
reschedule_task_message = blocking(api.reschedule_task_message)
save_schedule = blocking(api.save_schedule)

__all__ = [
    "DatabaseError",
    "DuplicateTaskError",
    "Endpoint",
    "EndpointConfig",
    "Flow",
    "Handler",
    "Handlers",
    "Http",
    "InvalidFlowError",
    "InvalidMessageError",
    "InvalidScheduleError",
    "Kafka",
    "MissingExtraError",
    "NoTransactionError",
    "NotFoundError",
    "OutboxError",
    "PermanentError",
    "RabbitMQ",
    "Relay",
    "RocketMQ",
    "Schedule",
    "SchemaError",
    "SettingsError",
    "Status",
    "Step",
    "StoredFlow",
    "StoredMessage",
    "Task",
    "TaskMessage",
    "UnsupportedConnectionError",
    "accept_flow",
    "accept_task_message",
    "accept_task_messages",
    "aio",
    "cancel_flow",
    "cancel_task_message",
    "complete_task",
    "delete_schedule",
    "fail_task",
    "get_flow",
    "get_task_message",
    "house_number",
    "list_task_messages",
    "migrate",
    "receive_once",
    "reschedule_task_message",
    "save_schedule",
]
