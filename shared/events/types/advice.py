"""What Joiner would do, were it not only observing. The latest advice is the one whose stream is open."""

from typing import ClassVar

from shared.events.types.base import BaseEvent, Purchase, RemovalReason
from shared.model.meta import Value

ADVICE_STREAMS = "advice/"


class AdvisedNode(Value, frozen=True):
    node: str  # `new/1` and so on for one that does not exist
    nodepool: str
    purchase: Purchase
    pods: int


class AdvisedStep(Value, frozen=True):
    reason: RemovalReason
    message: str
    removed: tuple[AdvisedNode, ...]
    launched: tuple[AdvisedNode, ...]


class Obstacle(Value, frozen=True):
    """One cause that keeps nodes, or keeps pods pending."""

    message: str
    count: int
    examples: tuple[str, ...]
    usd_per_hour: float = 0


class Advice(Value, frozen=True):
    usd_per_hour_now: float
    usd_per_hour_after_launches: float
    usd_per_hour_settled: float
    settled: bool
    launches: tuple[AdvisedNode, ...]
    unschedulable: tuple[Obstacle, ...]
    steps: tuple[AdvisedStep, ...]
    kept: tuple[Obstacle, ...]
    unpriced_nodes: int


class AdviceEvent(BaseEvent, frozen=True):
    id: str

    @property
    def stream(self) -> str:
        return ADVICE_STREAMS + self.id


class AdviceGiven(AdviceEvent, frozen=True):
    OPENS: ClassVar[bool] = True

    advice: Advice


class AdviceWithdrawn(AdviceEvent, frozen=True):
    CLOSES: ClassVar[bool] = True


AdviceEvents = AdviceGiven | AdviceWithdrawn
