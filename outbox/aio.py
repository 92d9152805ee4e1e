"""The functions of `outbox`, for async connections."""

from outbox.interfaces import api
from outbox.interfaces.calling import awaitable
from outbox.interfaces.migrate import migrate_async as migrate

accept_flow = awaitable(api.accept_flow)
accept_task_message = awaitable(api.accept_task_message)
accept_task_messages = awaitable(api.accept_task_messages)
cancel_flow = awaitable(api.cancel_flow)
cancel_task_message = awaitable(api.cancel_task_message)
complete_task = awaitable(api.complete_task)
delete_schedule = awaitable(api.delete_schedule)
fail_task = awaitable(api.fail_task)
get_flow = awaitable(api.get_flow)
get_task_message = awaitable(api.get_task_message)
list_task_messages = awaitable(api.list_task_messages)
receive_once = awaitable(api.receive_once)
reschedule_task_message = awaitable(api.reschedule_task_message)
save_schedule = awaitable(api.save_schedule)

__all__ = [
    "accept_flow",
    "accept_task_message",
    "accept_task_messages",
    "cancel_flow",
    "cancel_task_message",
    "complete_task",
    "delete_schedule",
    "fail_task",
    "get_flow",
    "get_task_message",
    "list_task_messages",
    "migrate",
    "receive_once",
    "reschedule_task_message",
    "save_schedule",
]
