"""Maintenance windows. They go by the wall clock, so 22:00 for 8h ends at 06:00 even when the clocks change."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from shared.model.durations import parse_duration
from shared.model.policy import Window
from shared.model.schedules import next_hit

MOST_WINDOWS = 50


class _TypedByHand(Window, frozen=True, forbid_unknown_fields=True):
    """No schema checks an annotation, and a misspelt `timeZone` would move the window unnoticed."""


@lru_cache(maxsize=1024)
def parse_windows(text: str) -> tuple[Window, ...]:
    """From a JSON list. Raises ValueError."""
    try:
        windows = msgspec.json.decode(text, type=tuple[_TypedByHand, ...])
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from error
    if len(windows) > MOST_WINDOWS:
        raise ValueError(f"there are {len(windows)} windows; at most {MOST_WINDOWS} are allowed")
    return windows


def next_opening(windows: Sequence[Window], reason: str, now: datetime) -> datetime | None:
    """None if the reason may go ahead now: one of its windows is open, or none is for it.

    Raises ValueError if any window cannot be read, whatever its reasons.
    """
    openings = []
    for index, window in enumerate(windows):
        try:
            opening = _opening(window, now)
        except ValueError as error:
            raise ValueError(f"window {index + 1}: {error}") from error
        if window.reasons is None or reason in window.reasons:
            openings.append(opening)
    return min(filter(None, openings)) if openings and all(openings) else None


def _opening(window: Window, now: datetime) -> datetime | None:
    """None while it is open."""
    zone, duration = _zone(window.time_zone), parse_duration(window.duration)
    if not duration:
        raise ValueError("its duration is zero")
    if window.reasons == ():
        raise ValueError("its reasons are empty; leave them out to mean all")
    wall_clock = now.astimezone(zone).replace(tzinfo=UTC)  # whose days all have 24 hours
    start = next_hit(window.schedule, after=wall_clock - duration)
    if start is None:
        raise ValueError(f"{window.schedule!r} names a day that never comes")
    return start.replace(tzinfo=zone) if start > wall_clock else None


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise ValueError(f"{name[:100]!r} is not a time zone, such as Europe/Berlin") from error
