from django.apps import AppConfig
from django.db import connections

from outbox.domain.calls import after_each_call


class OutboxConfig(AppConfig):  # type: ignore[misc]
    name = "outbox.django"
    label = "outbox"
    verbose_name = "Outbox"

    def ready(self) -> None:
        # Each sync call has a new thread, whose connections would otherwise wait for the garbage collector.
        after_each_call.append(connections.close_all)
