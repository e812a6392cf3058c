"""What was decided, and what came of it."""

from typing import ClassVar, Literal

from shared.events.types.base import BaseEvent, Purchase, RemovalReason
from shared.model.meta import Value
from shared.planning.problem import Choice, Unschedulable

RemovalOutcome = Literal["completed", "called_off"]


class DecisionEvent(BaseEvent, frozen=True):
    decision: str

    @property
    def stream(self) -> str:
        return f"decision/{self.decision}"


class Provenance(Value, frozen=True):
    """What a replay needs: the version of the deciding code, and its inputs by content hash."""

    planner: str
    inputs: dict[str, str]


class ChosenNode(Value, frozen=True):
    claim: str
    nodepool: str
    purchase: Purchase
    pods: tuple[str, ...]
    choice: Choice | None = None


class ProvisioningDecided(DecisionEvent, frozen=True):
    OPENS: ClassVar[bool] = True
    CLOSES: ClassVar[bool] = True

    provenance: Provenance
    nodes: tuple[ChosenNode, ...]
    unschedulable: tuple[Unschedulable, ...]
    solve_seconds: float
    floor_usd_per_hour: float | None = None


class Target(Value, frozen=True):
    claim: str
    claim_uid: str
    node: str
    nodepool: str
    usd_per_hour: float | None  # unknown for an adopted claim
    pool_generation: int = 0
    pods: tuple[str, ...] = ()  # namespace/name of those that have to move
    drain_seconds: int | None = None  # a repair's bound on the drain


class RemovalDecided(DecisionEvent, frozen=True):
    OPENS: ClassVar[bool] = True
    GATED: ClassVar[bool] = True

    provenance: Provenance
    reason: RemovalReason
    message: str
    targets: tuple[Target, ...]
    replacements: tuple[ChosenNode, ...] = ()  # they must be usable before any pod is evicted
    workloads: tuple[str, ...] = ()  # namespace/kind/name of those that must be Ready again before it ends


class RemovalStarted(DecisionEvent, frozen=True):
    """The targets were tainted and then checked live. They are deleted next."""


class RemovalEnded(DecisionEvent, frozen=True):
    CLOSES: ClassVar[bool] = True

    outcome: RemovalOutcome
    message: str = ""


DecisionEvents = ProvisioningDecided | RemovalDecided | RemovalStarted | RemovalEnded
