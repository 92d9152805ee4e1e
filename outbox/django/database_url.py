"""The URL by which the relay reaches one of Django's databases."""

from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from outbox.domain.errors import SettingsError
from outbox.infrastructure.connections.caller import dialect_named


def database_url(connection: Any) -> str:
    """For `django.db.connection`, or one of `connections`. The URL holds the password."""
    build = {"postgresql": _postgresql, "mysql": _mysql, "sqlite": _sqlite}
    return build[dialect_named(connection.vendor).name](connection)


def _postgresql(connection: Any) -> str:
    from psycopg.pq import Conninfo

    # OPTIONS mixes libpq's keywords with psycopg's and Django's own.
    known = {option.keyword.decode() for option in Conninfo.get_defaults()}
    options = {key: value for key, value in connection.get_connection_params().items() if key in known}
    if role := connection.settings_dict["OPTIONS"].get("assume_role"):
        options["options"] = f"{options.get('options', '')} -c role={role.replace(' ', r'\ ')}".lstrip()
    return f"postgresql:///{_query(options)}"


def _mysql(connection: Any) -> str:
    given = connection.get_connection_params()
    if "read_default_file" in given:
        raise SettingsError("the relay does not read MySQL option files: pass --database URL")
    tls = given.get("ssl") or {}
    options = {f"ssl_{part}": tls.get(part) for part in ("ca", "cert", "key")}
    options["unix_socket"] = given.get("unix_socket")
    if tls or given.get("ssl_mode") in ("REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"):
        options["ssl"] = "true"
    user, password, name = (quote(given.get(key, ""), safe="") for key in ("user", "password", "database"))
    host = given.get("host", "localhost")
    host = f"[{host}]" if ":" in host else host
    return f"mysql://{user}:{password}@{host}:{given.get('port', 3306)}/{name}{_query(options)}"


def _sqlite(connection: Any) -> str:
    if connection.is_in_memory_db():
        raise SettingsError("a relay cannot reach an in-memory SQLite database: give it a file's NAME")
    return f"sqlite:///{Path(connection.settings_dict['NAME']).absolute()}"


def _query(options: dict[str, Any]) -> str:
    given = {key: value for key, value in options.items() if value is not None}
    return f"?{urlencode(given, quote_via=quote)}" if given else ""
