"""What the fleet costs."""

from datetime import datetime
from typing import ClassVar

from shared.events.types.base import BaseEvent
from shared.model.meta import Value


class Spend(Value, frozen=True):
    nodes: int
    usd_per_hour: float
    idle_usd_per_hour: float
    daemon_usd_per_hour: float


class Costs(Value, frozen=True):
    total: Spend
    unpriced_nodes: int
    floor_usd_per_hour: float | None
    pools: dict[str, Spend]
    namespaces: dict[str, float]  # USD per hour


class CostSampled(BaseEvent, frozen=True):
    """It holds until the next. Each has a stream of its own, so that no fold has to load it."""

    OPENS: ClassVar[bool] = True
    CLOSES: ClassVar[bool] = True

    sample: str
    costs: Costs
    unwatched_since: datetime | None = None  # after a break: the sample before held only until then

    @property
    def stream(self) -> str:
        return f"cost/{self.sample}"
