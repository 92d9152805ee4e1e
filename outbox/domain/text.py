"""Which text may be stored, and how other people's text is made safe to store and show."""

import re
from pathlib import PurePath
from traceback import walk_tb

from outbox.domain.errors import InvalidMessageError

MAX_NAME_BYTES = 255
MAX_ERROR_LENGTH = 500

# Userinfo runs to the last @ before the path. The rest of a URL may hold a token.
_URL = re.compile(r"""(?<![\w+.-])([a-z][\w+.-]*://)(?:[^\s/]*@)?([^\s/?#"'<>]*)([/?#][^\s"<>]*)?""", re.I)
# HTTP clients also quote a request's target alone: after "url:" or a method, or known by its query.
_TARGET = re.compile(
    r"""\b((?:(?i:url|path)[:=]|GET|POST|PUT|PATCH|DELETE) ?['"]?)/[^\s'"]*"""
    r"""|(?<![^\s'"(=])/[^\s'"?]*\?[^\s'"]+"""
)


def check_name(what: str, value: object, limit: int = MAX_NAME_BYTES) -> None:
    """Refuse an id, name or key that some database could not store and compare exactly."""
    if not isinstance(value, str):
        raise InvalidMessageError(f"{what} must be a str, not {type(value).__name__}")
    size = len(value) if value.isascii() else len(utf8(what, value))
    if not 0 < size <= limit:
        raise InvalidMessageError(f"{what} must be 1 to {limit} bytes long, not {size}")
    if "\0" in value:
        raise InvalidMessageError(f"{what} must not contain NUL")


def utf8(what: str, value: str) -> bytes:
    try:
        return value.encode()
    except UnicodeEncodeError as error:
        raise InvalidMessageError(
            f"{what} has a lone surrogate at index {error.start}, which UTF-8 cannot carry"
        ) from None


def printable(text: str) -> str:
    """Spell out line breaks, terminal escapes and whatever else would not show as itself."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def redact(text: str) -> str:
    """Cut each URL in the text down to its origin."""
    return _TARGET.sub(r"\1/…", _URL.sub(lambda url: url[1] + url[2] + ("/…" if url[3] else ""), text))


def error_text(text: str) -> str:
    """One short line without URL secrets, fit for a column or a log."""
    return printable(" ".join(redact(text[: 8 * MAX_ERROR_LENGTH]).split()))[:MAX_ERROR_LENGTH]


def describe(error: BaseException) -> str:
    return error_text(f"{type(error).__name__}: {error}".removesuffix(": "))


def raised_at(error: BaseException) -> str:
    """The line that raised. A whole traceback would repeat the text of errors unredacted."""
    *_, (frame, line) = walk_tb(error.__traceback__)
    return f" ({PurePath(frame.f_code.co_filename).name}:{line})"
