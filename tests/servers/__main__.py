"""Installs and resolves every server ahead of the tests, and says which cannot be had."""

from . import KafkaBroker, MariaDB, Nginx, PgBouncer, Postgres, RabbitBroker, RocketBroker, Unavailable
from .supply import program

INSTALLERS = {
    "PostgreSQL": Postgres().install,
    "PgBouncer": PgBouncer(Postgres()).install,
    "MariaDB": MariaDB().install,
    "Kafka": KafkaBroker().install,
    "RabbitMQ": RabbitBroker().install,
    "RocketMQ": RocketBroker().install,
    "nginx": Nginx().install,
    "Chromium": lambda: program("chromium", "chromium"),
    "promtool": lambda: program("promtool", "prometheus"),
}

for name, install in INSTALLERS.items():
    try:
        install()
    except Unavailable as reason:
        print(f"{name}: {reason}", flush=True)
    else:
        print(f"{name}: ready", flush=True)
