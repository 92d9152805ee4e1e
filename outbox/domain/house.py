"""House numbers: which house a message lives in, and which relay should hold each house."""

import sys
from collections import Counter
from collections.abc import Collection, Mapping
from math import sumprod

from outbox.domain.errors import InvalidMessageError, SettingsError
from outbox.domain.text import MAX_NAME_BYTES

DEFAULT_HOUSE_COUNT = 10
MAX_HOUSE_COUNT = 256

_UTF16 = f"utf-16-{sys.byteorder[0]}e"
# Another service may store 255 characters of two units each.
_POWERS = [pow(31, exponent, 2**32) for exponent in reversed(range(2 * MAX_NAME_BYTES))]


def house_hash(text: str) -> int:
    """`Math.abs((long) text.hashCode())`, as Java computes it."""
    units = text.encode() if text.isascii() else memoryview(text.encode(_UTF16)).cast("H")
    unsigned = int(sumprod(units, _POWERS[len(_POWERS) - len(units) :])) % 2**32
    return min(unsigned, 2**32 - unsigned)


def house_number(text: str, house_count: int = DEFAULT_HOUSE_COUNT) -> int:
    """The house of a message with this ordering key or, if it has none, this task id."""
    if not (isinstance(text, str) and len(text) <= MAX_NAME_BYTES):
        raise InvalidMessageError(f"a key or task id is a str of at most {MAX_NAME_BYTES} characters")
    check_house_count(house_count)
    return house_hash(text) % house_count


def check_house_count(count: object) -> None:
    if not (type(count) is int and 1 <= count <= MAX_HOUSE_COUNT):
        raise SettingsError(f"the house count must be from 1 to {MAX_HOUSE_COUNT}")


def share(owners: Mapping[int, str | None], relays: Mapping[str, Collection[int]]) -> dict[int, str]:
    """Deal the houses evenly among the relays that may hold them, moving few.

    Every relay computes the same answer from the same tables, so none has to lead.
    """
    candidates = {house: sorted(relay for relay in relays if house in relays[relay]) for house in owners}
    houses = sorted(filter(candidates.get, owners), key=lambda house: (len(candidates[house]), house))

    quota = Counter[str]()
    for house in houses:
        quota[min(candidates[house], key=quota.__getitem__)] += 1

    dealt: dict[int, str] = {}
    for house in houses:
        owner = owners[house]
        if owner is not None and owner in candidates[house] and quota[owner] > 0:
            dealt[house] = owner
            quota[owner] -= 1
    for house in houses:
        if house not in dealt:
            dealt[house] = max(candidates[house], key=quota.__getitem__)
            quota[dealt[house]] -= 1
    return dealt
