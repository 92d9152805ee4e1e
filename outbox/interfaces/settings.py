"""Settings: from flags or keywords, then `OUTBOX_*` variables, then `outbox.toml`."""

import os
import re
import tomllib
from collections.abc import Collection, Mapping
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from outbox.domain import typed
from outbox.domain.destination import KINDS, read_destination
from outbox.domain.errors import SettingsError
from outbox.domain.notify import kind_of
from outbox.domain.policy import Policy
from outbox.domain.retry import RetryPolicy
from outbox.domain.text import redact

DEFAULT_FILE = Path("outbox.toml")
_VARIABLE = re.compile(r"\$\{(\w+)\}")

type Duration = str | float
type Count = Annotated[int, Meta(ge=1, le=1_000_000)]


class Section(Struct, forbid_unknown_fields=True, frozen=True):
    def __repr__(self) -> str:
        # Nearly any value may be a secret.
        return f"{type(self).__name__}(…)"


class EndpointSettings(Section, frozen=True):
    url: str
    secrets: list[str] = []
    method: str = "POST"
    content_type: str = "application/json"
    authorization: str | None = None


class DestinationSettings(Section, frozen=True):
    concurrency: Count | None = None
    rate_limit: str | float | None = None
    timeout: Duration | None = None
    max_attempts: Count | None = None
    first_wait: Duration | None = None
    longest_wait: Duration | None = None


class Settings(Section, frozen=True):
    database: str = ""
    houses: str | int | list[int | str] | None = None
    retention: Duration = "7d"
    kafka: str | dict[str, Any] | None = None
    rabbitmq: str | None = None
    rocketmq: str | None = None
    rocketmq_access_key: str | None = None
    rocketmq_secret_key: str | None = None
    app: str | None = None
    endpoints: dict[str, EndpointSettings] = {}
    allow_private_endpoints: bool = False
    ca_file: str | None = None
    destinations: dict[str, DestinationSettings] = {}
    listen: str | None = None
    token: str | None = None
    log_format: Literal["text", "json"] = "text"

    def retention_period(self) -> timedelta:
        if isinstance(self.retention, int | float) and self.retention:
            raise SettingsError('retention needs a unit, as in "7d"')
        return typed.duration(self.retention)

    def house_list(self) -> frozenset[int] | None:
        return None if self.houses is None or self.houses == "all" else typed.house_list(self.houses)


class Policies:
    """`[destinations."*"]` applies to all, `"kafka:*"` to one kind, and the most exact setting wins."""

    def __init__(self, sections: Mapping[str, DestinationSettings]) -> None:
        wildcards = {"*", *(f"{kind}:*" for kind in KINDS)}
        self._given = {
            name if name in wildcards else read_destination(name): _read_section(name, section)
            for name, section in sections.items()
        }

    def __call__(self, destination: str) -> Policy:
        given: dict[str, Any] = {}
        for name in "*", f"{kind_of(destination)}:*", destination:
            given |= self._given.get(name, {})
        retry = {name: given.pop(name) for name in RetryPolicy.__match_args__ if name in given}
        return Policy(**given, retry=RetryPolicy(**retry))


def _read_section(name: str, section: DestinationSettings) -> dict[str, Any]:
    given = {key: value for key, value in msgspec.structs.asdict(section).items() if value is not None}
    try:
        if "rate_limit" in given:
            given["rate"] = typed.rate(given.pop("rate_limit"))
        for key in given.keys() & {"timeout", "first_wait", "longest_wait"}:
            if not (seconds := typed.duration(given[key]).total_seconds()):
                raise SettingsError(f"{key} must be above zero")
            given[key] = seconds
    except SettingsError as error:
        raise SettingsError(f"destination {redact(name)!r}: {error}") from None
    return given


def from_keywords(given: Mapping[str, Any]) -> Settings:
    try:
        plain = msgspec.to_builtins(given, builtin_types=[timedelta], enc_hook=_builtin)
        settings = msgspec.convert(_map_leaves(plain, timedelta, _seconds), Settings, strict=False)
    except (msgspec.ValidationError, TypeError) as error:
        raise SettingsError(_explain(str(error))) from None
    if not settings.database:
        raise SettingsError(
            "no database is set: give --database URL, OUTBOX_DATABASE, or `database` in outbox.toml"
        )
    return settings


def load(flags: Mapping[str, Any], config: Path | None, needed: Collection[str] | None = None) -> Settings:
    """Only the `needed` settings have their ${VARIABLES} filled in: `status` needs no endpoint's secret."""
    layers = _from_environment(), {name: value for name, value in flags.items() if value is not None}
    overridden = {name for layer in layers for name in layer} - {"kafka"}
    merged = {
        name: _map_leaves(value, str, _fill_in) if needed is None or name in needed else value
        for name, value in _from_file(config).items()
        if name not in overridden
    }
    for layer in layers:
        # An address alone keeps the rest of a [kafka] table.
        if "kafka" in layer and isinstance(merged.get("kafka"), dict):
            layer["kafka"] = merged["kafka"] | {"bootstrap.servers": layer["kafka"]}
        merged |= layer
    return from_keywords(merged)


def _from_file(config: Path | None) -> dict[str, Any]:
    if config is None and not DEFAULT_FILE.exists():
        return {}
    path = config or DEFAULT_FILE
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8: save it with that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None


def _from_environment() -> dict[str, Any]:
    known = {f"OUTBOX_{name.upper()}": name for name in Settings.__struct_fields__}
    for variable in os.environ.keys() - known.keys() - {"OUTBOX_CONFIG"}:
        # Only a near miss is an error: Kubernetes sets OUTBOX_PORT and the like for a service of that name.
        if variable.startswith("OUTBOX_") and (near := _nearest(variable[7:].lower(), Settings, 0.8)):
            raise SettingsError(f"unknown variable {variable}: did you mean OUTBOX_{near.upper()}?")
    return {name: os.environ[variable] for variable, name in known.items() if os.environ.get(variable)}


def _fill_in(text: str) -> str:
    if shell := re.search(r"\$\{(\w+):?[-=?+].*\}", text):
        raise SettingsError(f"a variable takes no default or other option: write ${{{shell[1]}}}")
    try:
        return _VARIABLE.sub(lambda use: os.environ[use[1]], text)
    except KeyError as error:
        raise SettingsError(f"the settings use the variable {error.args[0]}, which is not set") from None


def _map_leaves(value: Any, kind: type, change: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_leaves(item, kind, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_leaves(item, kind, change) for item in value]
    return change(value) if isinstance(value, kind) else value


def _seconds(span: timedelta) -> str:
    return f"{span.total_seconds():f}s"


def _builtin(value: object) -> object:
    if isinstance(value, range | Mapping):
        return list(value) if isinstance(value, range) else dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a setting cannot be a {type(value).__name__}")


def _nearest(name: str, section: Any, cutoff: float = 0.6) -> str | None:
    return next(iter(get_close_matches(name, section.__struct_fields__, 1, cutoff)), None)


def _explain(error: str) -> str:
    error = error.replace("`$.", "`").replace("Object ", "")
    if unknown := re.match(r"contains unknown field `(.*?)`(?: - at `(\w+))?", error, re.DOTALL):
        name, table = unknown.groups()
        section = {"endpoints": EndpointSettings, "destinations": DestinationSettings}.get(table, Settings)
        near = _nearest(name, section)
        advice = f"did you mean {near}?" if near else f"use {', '.join(section.__struct_fields__)}"
        return f"unknown setting {name!r}{f' under [{table}]' if table else ''}: {advice}"
    return f"a setting is wrong: {error}"
