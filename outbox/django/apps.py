from django.apps import AppConfig


class OutboxConfig(AppConfig):  # type: ignore[misc]
    name = "outbox.django"
    label = "outbox"
    verbose_name = "Outbox"
