"""The notation of the files in `sql/`, and its rendering for a driver.

-- name: hold          starts a statement. `;` and a blank line divide one into several
:name                  a parameter. A list is passed as JSON
IN :name               a list of texts, or of integers, which become literals
{name}, {name text}    another statement, with `text` in place of its `{}`
{if name}…{end}        only where the parameter is given, and is not None, False or empty
{each name by ,}…{end} once for each item, a mapping of the parameters inside
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import chain, count
from operator import itemgetter
from typing import Any

import orjson

type Parameters = Mapping[str, Any]
type Part = str | Value | Among | Block

_MARK = "\0"
_TOKEN = re.compile(r"IN :(\w+)|(?<!:):([a-z_]+)|\{(if|each) (\w+)(?: by ([^}]+))?\}|\{end\}")
_INCLUDE = re.compile(r"\{(?!if |each |end\})(\w+)(?: ([^{}]+))?\}")


class Style(Enum):
    """How a driver spells a placeholder."""

    QMARK = "?"
    FORMAT = "%s"
    NUMERIC = "$1"

    def spell(self, sql: str) -> str:
        if self is Style.NUMERIC:
            numbers = count(1)
            return re.sub(_MARK, lambda _: f"${next(numbers)}", sql)
        if self is Style.FORMAT and _MARK in sql:
            sql = sql.replace("%", "%%")
        return sql.replace(_MARK, self.value)


@dataclass(frozen=True, slots=True)
class Value:
    name: str


@dataclass(frozen=True, slots=True)
class Among:
    name: str


@dataclass(frozen=True, slots=True)
class Block:
    repeats: bool
    name: str
    separator: str
    parts: list[Part]


def split_file(text: str) -> dict[str, str]:
    _, *sections = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return {name: _uncommented(body) for name, body in zip(sections[::2], sections[1::2], strict=True)}


def split_script(text: str) -> list[str]:
    return [sql for part in _uncommented(text).split(";\n\n") if (sql := part.strip().removesuffix(";"))]


def expand(text: str, sources: Mapping[str, str]) -> str:
    while _INCLUDE.search(text):
        text = _INCLUDE.sub(lambda use: sources[use[1]].replace("{}", use[2] or ""), text)
    return text


def _uncommented(text: str) -> str:
    return re.sub(r"^ *--.*\n", "", text, flags=re.MULTILINE).strip()


class Statement:
    """One SQL statement. `in_texts` is how its database tests a column against a JSON list, if it can."""

    def __init__(self, text: str, style: Style, in_texts: str | None) -> None:
        self._style = style
        self._in_texts = in_texts and in_texts.replace("{}", _MARK)
        self._parts = _parse(text, _TOKEN.finditer(text), 0)[0]
        # Most statements have one text for all parameters, and accept is timed in microseconds.
        fixed = _fixed(self._parts)
        self._fixed = fixed and (style.spell(fixed[0]), fixed[1])

    def render(self, parameters: Parameters) -> tuple[str, list[Any]]:
        if self._fixed:
            sql, names = self._fixed
            return sql, [_json(value) if type(value := parameters[name]) is list else value for name in names]
        arguments: list[Any] = []
        return self._style.spell(self._render(self._parts, parameters.get, arguments)), arguments

    def _render(self, parts: list[Part], find: Callable[[str], Any], arguments: list[Any]) -> str:
        sql = []
        for part in parts:
            if isinstance(part, str):
                sql.append(part)
                continue
            value = find(part.name)
            if isinstance(part, Value):
                sql.append(_MARK)
                arguments.append(_json(value) if type(value) is list else value)
            elif isinstance(part, Among):
                sql.append(self._among(list(value), arguments))
            elif part.repeats:
                sql.append(self._each(part, value, find, arguments))
            elif value:
                sql.append(self._render(part.parts, find, arguments))
        return "".join(sql)

    def _among(self, values: list[Any], arguments: list[Any]) -> str:
        if not values:
            return "IN (NULL)"
        if isinstance(values[0], int):
            # SQLite matches a partial index to `=`, and not to a list of one.
            literals = ",".join(map(int.__repr__, values))
            return f"= {literals}" if len(values) == 1 else f"IN ({literals})"
        if len(values) == 1:
            arguments += values
            return f"= {_MARK}"
        if self._in_texts:
            arguments.append(_json(values))
            return self._in_texts
        arguments += values
        return f"IN ({','.join(_MARK * len(values))})"

    def _each(
        self, block: Block, items: Sequence[Parameters], find: Callable[[str], Any], arguments: list[Any]
    ) -> str:
        fixed = _fixed(block.parts)
        if fixed and len(fixed[1]) > 1 and items[0].keys() >= set(fixed[1]):
            arguments += chain.from_iterable(map(itemgetter(*fixed[1]), items))
            return block.separator.join([fixed[0]] * len(items))

        def within(item: Parameters) -> Callable[[str], Any]:
            return lambda name: item[name] if name in item else find(name)

        return block.separator.join(self._render(block.parts, within(item), arguments) for item in items)


def _parse(text: str, tokens: Iterator[re.Match[str]], start: int) -> tuple[list[Part], int]:
    parts: list[Part] = []
    for token in tokens:
        parts.append(text[start : token.start()])
        start = token.end()
        among, value, kind, name, separator = token.groups()
        if among or value:
            parts.append(Among(among) if among else Value(value))
        elif kind:
            inner, start = _parse(text, tokens, start)
            parts.append(Block(kind == "each", name, f" {separator or ''} ", inner))
        else:
            return parts, start
    return [*parts, text[start:]], len(text)


def _fixed(parts: list[Part]) -> tuple[str, list[str]] | None:
    if any(isinstance(part, Among | Block) for part in parts):
        return None
    sql = "".join(part if isinstance(part, str) else _MARK for part in parts)
    return sql, [part.name for part in parts if isinstance(part, Value)]


def _json(value: list[Any]) -> str:
    return orjson.dumps(value).decode()
