"""Throwaway real servers on loopback, for tests and benchmarks."""

from .fault_proxy import FaultProxy
from .kafka import KafkaBroker
from .mariadb import MariaDB
from .nginx import Nginx
from .pgbouncer import PgBouncer
from .postgres import Postgres
from .process import free_port
from .rabbitmq import RabbitBroker
from .rocketmq import RocketBroker
from .supply import Unavailable

__all__ = [
    "FaultProxy",
    "KafkaBroker",
    "MariaDB",
    "Nginx",
    "PgBouncer",
    "Postgres",
    "RabbitBroker",
    "RocketBroker",
    "Unavailable",
    "free_port",
]
