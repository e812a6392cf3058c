"""Which of the empty nodes go now. Pure, so that the choice can be replayed."""

from collections import Counter
from datetime import datetime

from shared.events import types as ev
from shared.model.meta import Value

EMPTINESS_VERSION = "emptiness-1"


class EmptyNodes(Value, frozen=True):
    """The inputs of the choice, kept with each decision."""

    at: datetime
    candidates: tuple[ev.Target, ...]  # empty for long enough, and not protected
    budget_left: dict[str, int]  # by pool


def choose(found: EmptyNodes) -> list[ev.Target]:
    """The dearest first."""
    left, chosen = Counter(found.budget_left), []
    for target in sorted(found.candidates, key=lambda each: (-(each.usd_per_hour or 0), each.claim)):
        if left[target.nodepool] > 0:
            left[target.nodepool] -= 1
            chosen.append(target)
    return chosen
