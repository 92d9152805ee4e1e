"""How a payload becomes the bytes that are sent."""

import json
from dataclasses import fields, is_dataclass
from decimal import Decimal
from enum import Enum
from math import isfinite
from typing import Any

import orjson

from outbox.domain.errors import InvalidMessageError
from outbox.domain.text import utf8

MAX_PAYLOAD_BYTES = 8 * 2**20


def encode_payload(payload: object) -> bytes:
    if isinstance(payload, str):
        body = utf8("the payload", payload)
    elif isinstance(payload, bytes | bytearray | memoryview):
        body = bytes(payload)
    else:
        body = encode_json("the payload", payload)
    check_payload_size(len(body))
    return body


def check_payload_size(size: int) -> None:
    if size > MAX_PAYLOAD_BYTES:
        raise InvalidMessageError(
            f"the payload is {size:,} bytes, over the limit of 8 MiB: store it elsewhere and send a reference"
        )


def encode_json(what: str, value: object) -> bytes:
    try:
        body = orjson.dumps(value, default=_plain, option=orjson.OPT_PASSTHROUGH_DATACLASS)
    except orjson.JSONEncodeError as error:
        raise InvalidMessageError(f"{what} cannot be written as JSON: {error.__cause__ or error}") from None
    # orjson writes NaN and infinity as null, so only such output needs a closer look.
    if b"null" in body and not _all_finite(value):
        raise InvalidMessageError(f"{what} holds NaN or infinity, which JSON cannot carry")
    return body


def decode_json(body: bytes) -> Any:
    # orjson would round an integer of over 64 bits, which a payload given as text may hold.
    return json.loads(body)


def same_payload(payload: object, body: bytes, other: bytes) -> bool:
    """`body` is `payload` encoded. Where that made JSON of it, the order of keys does not count."""
    is_json = not isinstance(payload, str | bytes | bytearray | memoryview)
    return body == other or (is_json and canonical(body) == canonical(other))


def canonical(body: bytes) -> bytes:
    """JSON with its keys sorted. Other bytes are returned as they are."""
    try:
        return orjson.dumps(orjson.loads(body), option=orjson.OPT_SORT_KEYS)
    except orjson.JSONDecodeError, orjson.JSONEncodeError:
        return body


def _plain(value: object) -> object:
    # orjson would drop a field such as `_id`, and add attributes that are no fields.
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if not isinstance(value, Decimal):
        raise TypeError(f"{type(value).__name__} has no JSON form")
    if not value.is_finite():
        raise TypeError("a Decimal is NaN or infinite")
    return str(value)


def _all_finite(value: object) -> bool:
    unseen = [value]
    while unseen:
        match item := unseen.pop():
            case str() | int() | None:
                pass
            case float() if not isfinite(item):
                return False
            case dict():
                unseen += item.values()
            case list() | tuple():
                unseen += item
            case Enum():
                unseen.append(item.value)
            case _ if is_dataclass(item):
                unseen += (getattr(item, field.name) for field in fields(item))
    return True
