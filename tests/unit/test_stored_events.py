"""Events as databases hold them. Add lines to the sample file; never change one."""

import json
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from shared.events import types as ev

SAMPLES = Path(__file__).with_name("stored_events_v1.jsonl").read_text().splitlines()


def within(stored, current):
    """Whether `current` has all of `stored`. It may have gained fields."""
    if isinstance(stored, dict):
        return all(key in current and within(value, current[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(current) and all(map(within, stored, current))
    return stored == current


@pytest.mark.parametrize("line", SAMPLES, ids=lambda line: json.loads(line)["type"])
def test_a_stored_event_is_read_without_loss(line):
    event = msgspec.json.decode(line, type=ev.Event)
    assert within(json.loads(line), json.loads(msgspec.json.encode(event)))


def test_every_type_has_a_sample():
    assert {json.loads(line)["type"] for line in SAMPLES} == {kind.__name__ for kind in get_args(ev.Event)}
