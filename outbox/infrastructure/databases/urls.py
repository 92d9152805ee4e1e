"""From a database URL to a pool. No error here quotes the URL, which may hold a password."""

import re
from importlib import import_module
from typing import Any

from outbox.domain.errors import SettingsError
from outbox.infrastructure.databases.database import Database, Pool
from outbox.infrastructure.databases.dialects import DIALECTS, Dialect

_URL = re.compile(r"([a-z]+)(?:\+\w+)?://(.*)", re.IGNORECASE | re.DOTALL)


def split_url(url: str) -> tuple[Dialect, str]:
    """The URL's database, and what follows its `://`."""
    found = _URL.fullmatch(url.strip())
    if not found or found[1].lower() not in DIALECTS:
        raise SettingsError("the database URL must start with postgresql://, mysql:// or sqlite:///")
    return DIALECTS[found[1].lower()], found[2]


def open_database(url: str, *, size: int = 4, timeout: float = 30.0, create: bool = False) -> Database:
    """Connects on first use. `create` allows a SQLite file that does not exist yet."""
    dialect, address = split_url(url)
    driver: Any = import_module(f"outbox.infrastructure.databases.{dialect.name}")
    return Database(Pool(dialect, driver.STYLE, driver.connector(address, create), size, timeout))
