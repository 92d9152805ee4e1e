"""Throwaway real servers on loopback, for tests and benchmarks."""

from .fault_proxy import FaultProxy
from .kafka import KafkaBroker
from .mariadb import MariaDB
from .pgbouncer import PgBouncer
from .postgres import Postgres
from .process import free_port
from .supply import Unavailable

__all__ = ["FaultProxy", "KafkaBroker", "MariaDB", "PgBouncer", "Postgres", "Unavailable", "free_port"]
