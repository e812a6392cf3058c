"""Durations in Go's syntax, which Karpenter's fields, annotations and settings use."""

import re
from datetime import timedelta
from fractions import Fraction
from functools import lru_cache

NEVER = "Never"

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_NANOSECONDS |= {"\N{MICRO SIGN}s": 10**3, "\N{GREEK SMALL LETTER MU}s": 10**3}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_NANOSECONDS)})")
_WHOLE = re.compile(rf"\+?(?:{_PART.pattern})+")
_LONGEST_NS = 2**63 - 1  # about 292 years


@lru_cache(maxsize=1024)
def parse_nanoseconds(text: str) -> int:
    if text == "0":
        return 0
    if not _WHOLE.fullmatch(text):
        raise ValueError(f"{text!r} is not a duration, such as 30s or 1h30m")
    nanoseconds = int(sum(Fraction(number) * _NANOSECONDS[unit] for number, unit in _PART.findall(text)))
    if nanoseconds > _LONGEST_NS:
        raise ValueError(f"{text!r} is longer than the longest duration, 292 years")
    return nanoseconds


def parse_duration(text: str) -> timedelta:
    return timedelta(microseconds=parse_nanoseconds(text) // 1000)
