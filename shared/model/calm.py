"""How soon, and for how much, a pool's nodes may be consolidated."""

from dataclasses import dataclass
from datetime import timedelta

from shared.model.durations import NEVER, parse_duration
from shared.model.karpenter import NodePool

MIN_NODE_AGE = "joiner.sh/min-node-age"
MIN_SAVING = "joiner.sh/min-saving"
CALM_AFTER_GROWTH = "joiner.sh/calm-after-growth"

_BALANCED_SAVING = 0.5


@dataclass(frozen=True)
class Calm:
    """How eager a pool is to consolidate nodes that have pods."""

    min_node_age: timedelta = timedelta(minutes=2)
    min_saving: float = 0.2  # the share of the pool's cost that a move saves, over the share of its pods that it evicts
    after_growth: timedelta = timedelta(minutes=5)  # room that was only just needed is soon needed again


class AnnotationError(ValueError):
    def __init__(self, annotation: str, fault: str) -> None:
        super().__init__(f"{annotation}{fault}")
        self.annotation = annotation


def calm_of(pool: NodePool) -> Calm:
    """Raises AnnotationError."""
    saving, default = pool.annotations.get(MIN_SAVING), Calm()
    least = _BALANCED_SAVING if pool.spec.disruption.consolidation_policy == "Balanced" else default.min_saving
    if saving is not None and not (saving.endswith("%") and saving[:-1].isdecimal() and len(saving) <= 4):
        raise AnnotationError(MIN_SAVING, f" is {saving!r}, not a percentage such as 20%")
    return Calm(
        _duration_of(pool, MIN_NODE_AGE, default.min_node_age),
        least if saving is None else int(saving[:-1]) / 100,
        _duration_of(pool, CALM_AFTER_GROWTH, default.after_growth),
    )


def _duration_of(pool: NodePool, annotation: str, default: timedelta) -> timedelta:
    try:
        return parse_duration(pool.annotations[annotation]) if annotation in pool.annotations else default
    except ValueError as error:
        raise AnnotationError(annotation, f": {error}") from error


def consolidate_after(pool: NodePool) -> timedelta | None:
    """None if the pool's nodes are never consolidated."""
    setting = pool.spec.disruption.consolidate_after
    try:
        return None if pool.static or setting == NEVER else parse_duration(setting)
    except ValueError:  # centuries: as good as never
        return None
