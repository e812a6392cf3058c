"""Why nothing is being done: pods that wait, and pools that give up no node. Each is recorded when it changes."""

from typing import ClassVar, Literal

from shared.events.types.base import BaseEvent, RemovalReason
from shared.model.meta import Value
from shared.planning.causes import Cause
from shared.planning.problem import Refusal

WaitCode = Literal["launching", "seated", "scheduler_disagrees", "refused"]


class WaitingPod(Value, frozen=True, array_like=True, gc=False):
    key: str
    uid: str
    home: str = ""  # the NodeClaim, or the Node without one, that has room for it


class WaitEvent(BaseEvent, frozen=True):
    note: str

    @property
    def stream(self) -> str:
        return f"waiting/{self.note}"


class PodsWaiting(WaitEvent, frozen=True):
    """It stands for each of its pods until a later one names that pod."""

    OPENS: ClassVar[bool] = True

    code: WaitCode
    pods: tuple[WaitingPod, ...]
    refusals: tuple[Refusal, ...] = ()
    decision: str = ""


class WaitEnded(WaitEvent, frozen=True):
    CLOSES: ClassVar[bool] = True


class RestraintEvent(BaseEvent, frozen=True):
    nodepool: str

    @property
    def stream(self) -> str:
        return f"restraints/{self.nodepool}"


class PoolRestrained(RestraintEvent, frozen=True):
    """What keeps all of a pool's nodes, so that a pause is one event, not one for each node."""

    OPENS: ClassVar[bool] = True
    REPEATS: ClassVar[bool] = True

    causes: dict[RemovalReason, tuple[Cause, ...]]


class RestraintsLifted(RestraintEvent, frozen=True):
    CLOSES: ClassVar[bool] = True


StandingEvents = PodsWaiting | WaitEnded | PoolRestrained | RestraintsLifted
