"""Lets decoded objects share their strings. Labels, conditions and sizes repeat from one node to the next."""

from functools import cache, lru_cache
from typing import Any

import msgspec
from msgspec.structs import fields, force_setattr


# Not `sys.intern`: in Python 3.12 that keeps every name, UID and version for ever.
@lru_cache(maxsize=4096)
def _recent(text: str | tuple[str, ...]) -> str | tuple[str, ...]:
    return text


def share_strings(fresh: msgspec.Struct) -> None:
    """Swaps strings for equal ones that were seen lately. It works in place, so nobody else may hold the object yet."""
    for name, default in _defaults(type(fresh)):
        # msgspec leaves a default out by identity, so swapping one could change an encoding, and with it a hash.
        if (value := getattr(fresh, name)) and value != default:
            force_setattr(fresh, name, _shared(value))


@cache
def _defaults(kind: type[msgspec.Struct]) -> list[tuple[str, Any]]:
    return [(each.name, each.default) for each in fields(kind)]


def _shared(value: Any) -> Any:
    kind = type(value)
    if kind is str:
        return _recent(value)
    if kind is dict:
        # Free-form JSON may be nested deeper than the stack allows.
        return {_shared(key): each if type(each) is dict else _shared(each) for key, each in value.items()}
    if kind is tuple:
        return _recent(value) if all(type(each) is str for each in value) else tuple(map(_shared, value))
    if isinstance(value, msgspec.Struct):
        share_strings(value)
    return value
