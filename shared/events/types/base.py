"""What all events have in common."""

from typing import ClassVar, Literal

from shared.model.karpenter import DisruptionReason
from shared.model.meta import Value

RemovalReason = Literal[DisruptionReason, "Expired"]


class BaseEvent(Value, frozen=True, tag=True, omit_defaults=False):
    OPENS: ClassVar[bool] = False  # begins its stream
    CLOSES: ClassVar[bool] = False  # ends it: only closed streams may be pruned
    GATED: ClassVar[bool] = False  # uses up a limit, a budget or a node, so it needs admission
    REPEATS: ClassVar[bool] = False  # may stand in its stream more than once, even if it is the one that opens it

    @property
    def stream(self) -> str:
        raise NotImplementedError


class Purchase(Value, frozen=True):
    instance_type: str
    zone: str
    capacity_type: str
    usd_per_hour: float


class Revision(Value, frozen=True):
    """A pool and its node class as they stood, each by UID and generation. Empty for one that does not exist."""

    pool: str
    node_class: str
