"""Turns cost samples, each of which holds until the next, into means over equal steps. Pure."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from msgspec.structs import asdict

from services.api.history_schemas import CostGrouping, CostPoint
from shared.events.types import Costs


@dataclass
class Sums:
    """Of rates times seconds."""

    seconds: float = 0
    floor_seconds: float = 0  # those for which the floor is known
    floor: float = 0
    totals: dict[str, float] = field(default_factory=dict)
    pools: dict[str, float] = field(default_factory=dict)
    namespaces: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of_one_second(cls, costs: Costs) -> "Sums":
        floor, pools = costs.floor_usd_per_hour, {name: each.usd_per_hour for name, each in costs.pools.items()}
        return cls(1, 0 if floor is None else 1, floor or 0, asdict(costs.total), pools, costs.namespaces)

    def add(self, other: "Sums", times: float = 1) -> None:
        self.seconds += other.seconds * times
        self.floor_seconds += other.floor_seconds * times
        self.floor += other.floor * times
        for own, more in ((self.totals, other.totals), (self.pools, other.pools), (self.namespaces, other.namespaces)):
            for name, value in more.items():
                own[name] = own.get(name, 0) + value * times


@dataclass(frozen=True)
class Stretch:
    """Samples in a row, or just one."""

    first_at: datetime
    last_at: datetime
    last: Costs
    unwatched_since: datetime | None = None  # of the first
    sums: Sums = field(default_factory=Sums)  # from the first to the last


class Series:
    def __init__(self, since: datetime, until: datetime, step: timedelta) -> None:
        self._since, self._until, self._step = since, until, step
        self.steps: defaultdict[int, Sums] = defaultdict(Sums)
        self._held: Sums | None = None
        self._reached = since

    def add(self, stretch: Stretch) -> None:
        """They come in the order of the log. One of several samples must lie within one step."""
        self.hold_until(min(stretch.first_at, stretch.unwatched_since or stretch.first_at))
        if stretch.sums.seconds:
            self.steps[(stretch.first_at - self._since) // self._step].add(stretch.sums)
        self._held, self._reached = Sums.of_one_second(stretch.last), max(self._reached, stretch.last_at)

    def hold_until(self, moment: datetime) -> None:
        end = min(moment, self._until)
        while self._held and self._reached < end:
            index = (self._reached - self._since) // self._step
            reached = min(end, self._since + (index + 1) * self._step)
            self.steps[index].add(self._held, (reached - self._reached).total_seconds())
            self._reached = reached

    def points(self, by: CostGrouping) -> list[CostPoint]:
        return [
            CostPoint(
                at=self._since + index * self._step,
                seconds=round(step.seconds, 6),
                usd=round(step.totals["usd_per_hour"] / 3600, 6),
                floor_usd_per_hour=round(step.floor / step.floor_seconds, 6) if step.floor_seconds else None,
                groups=_means(step.pools if by == "pool" else step.namespaces, step.seconds),
                **_means(step.totals, step.seconds),
            )
            for index, step in self.steps.items()
        ]


def _means(sums: Mapping[str, float], seconds: float) -> dict[str, float]:
    return {name: round(value / seconds, 6) for name, value in sorted(sums.items())}
