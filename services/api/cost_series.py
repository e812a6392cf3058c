"""Turns cost samples, each of which holds until the next, into means over equal steps. Pure."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from services.api.history_schemas import CostGrouping, CostPoint
from shared.events.types import Costs


@dataclass
class _Step:
    """Sums of rates times seconds."""

    seconds: float = 0
    floor_seconds: float = 0  # those for which the floor is known
    floor: float = 0
    totals: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    groups: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))


class Series:
    def __init__(self, since: datetime, until: datetime, step: timedelta, by: CostGrouping) -> None:
        self._since, self._until, self._step, self._by = since, until, step, by
        self._steps: defaultdict[int, _Step] = defaultdict(_Step)
        self._held: Costs | None = None
        self._reached = since

    def add(self, at: datetime, costs: Costs | None) -> None:
        """Samples come in the order of the log. None ends the record for now."""
        end = min(at, self._until)
        while self._held and self._reached < end:
            index = (self._reached - self._since) // self._step
            reached = min(end, self._since + (index + 1) * self._step)
            self._count(self._steps[index], self._held, (reached - self._reached).total_seconds())
            self._reached = reached
        self._held, self._reached = costs, max(self._reached, end)

    def _count(self, step: _Step, costs: Costs, seconds: float) -> None:
        step.seconds += seconds
        for name in costs.total.__struct_fields__:
            step.totals[name] += getattr(costs.total, name) * seconds
        if costs.floor_usd_per_hour is not None:
            step.floor_seconds += seconds
            step.floor += costs.floor_usd_per_hour * seconds
        by_pool = self._by == "pool"
        groups = {name: each.usd_per_hour for name, each in costs.pools.items()} if by_pool else costs.namespaces
        for name, usd_per_hour in groups.items():
            step.groups[name] += usd_per_hour * seconds

    def points(self) -> list[CostPoint]:
        return [
            CostPoint(
                at=self._since + index * self._step,
                seconds=round(step.seconds, 6),
                usd=round(step.totals["usd_per_hour"] / 3600, 6),
                floor_usd_per_hour=round(step.floor / step.floor_seconds, 6) if step.floor_seconds else None,
                groups={name: round(value / step.seconds, 6) for name, value in sorted(step.groups.items())},
                **{name: round(value / step.seconds, 6) for name, value in step.totals.items()},
            )
            for index, step in self._steps.items()
        ]
