"""The events of the log. They are stored for good: a field may be added with a default, never changed or reused."""

from datetime import datetime
from typing import ClassVar, Literal

from shared.model.karpenter import DisruptionReason, NodeClaim
from shared.model.meta import Labels, Value
from shared.model.quantities import Resources
from shared.planning.problem import Unschedulable

FORMAT_VERSION = 1

RemovalReason = Literal[DisruptionReason, "Expired"]
RemovalOutcome = Literal["completed", "called_off"]


class BaseEvent(Value, frozen=True, tag=True, omit_defaults=False):
    OPENS: ClassVar[bool] = False  # begins its stream
    CLOSES: ClassVar[bool] = False  # ends it: only closed streams may be pruned
    GATED: ClassVar[bool] = False  # uses up a limit, a budget or a node, so it needs admission
    REPEATS: ClassVar[bool] = False  # may stand in its stream more than once, even if it is the one that opens it

    @property
    def stream(self) -> str:
        raise NotImplementedError


class ClaimEvent(BaseEvent, frozen=True):
    claim: str

    @property
    def stream(self) -> str:
        return f"claim/{self.claim}"


class Purchase(Value, frozen=True):
    instance_type: str
    zone: str
    capacity_type: str
    usd_per_hour: float


class Revision(Value, frozen=True):
    """A pool and its node class as they stood, each by UID and generation. Empty for one that does not exist."""

    pool: str
    node_class: str


class Expectation(Value, frozen=True):
    """What a planned claim stands for until its instance and its pods are there."""

    purchase: Purchase
    node_labels: Labels
    allocatable: Resources
    ceiling: Resources  # charged to the pool's limits until the launch
    promised: dict[str, int]  # its pods, by the fingerprint of their shape


class ClaimPlanned(ClaimEvent, frozen=True):
    OPENS: ClassVar[bool] = True
    GATED: ClassVar[bool] = True

    decision: str
    manifest: NodeClaim
    expected: Expectation
    replaces: bool = False  # it is launched for pods that a removal moves


class ClaimAdopted(ClaimEvent, frozen=True):
    """A NodeClaim that the log did not know: someone else made it, or the log was lost."""

    OPENS: ClassVar[bool] = True

    uid: str
    nodepool: str


class ClaimCreated(ClaimEvent, frozen=True):
    uid: str


class LaunchRequested(ClaimEvent, frozen=True):
    uid: str  # the launch's idempotency key


class LaunchFailed(ClaimEvent, frozen=True):
    REPEATS: ClassVar[bool] = True

    reason: str
    message: str


class LaunchDoubted(ClaimEvent, frozen=True):
    """The cloud has turned it down more than once, so its pods had better look elsewhere."""


class ClaimLaunched(ClaimEvent, frozen=True):
    provider_id: str
    purchase: Purchase
    revision: Revision | None = None


class ClaimRegistered(ClaimEvent, frozen=True):
    node: str


class ClaimInitialized(ClaimEvent, frozen=True):
    pass


class ClaimHeld(ClaimEvent, frozen=True):
    """The provisioner counts on this node's free room, so disruption must leave it alone."""

    GATED: ClassVar[bool] = True
    REPEATS: ClassVar[bool] = True

    until: datetime


class ClaimDeleting(ClaimEvent, frozen=True):
    reason: str
    message: str = ""


class ClaimSpared(ClaimEvent, frozen=True):
    """Takes back its `ClaimDeleting`: the removal was called off before the deletion was sent."""

    REPEATS: ClassVar[bool] = True


class RoomPlanned(ClaimEvent, frozen=True):
    """The pods of this departing node will fit elsewhere once these claims are initialised."""

    REPEATS: ClassVar[bool] = True

    awaited: tuple[str, ...]
    pods: tuple[str, ...] = ()  # those that were planned for


class PodEvicted(ClaimEvent, frozen=True):
    REPEATS: ClassVar[bool] = True

    pod: str
    forced: bool  # deleted to meet the drain's deadline


class RemovalFailed(ClaimEvent, frozen=True):
    """Moving this node's pods went wrong, so it is left alone for a time that doubles with each strike."""

    REPEATS: ClassVar[bool] = True

    reason: RemovalReason
    message: str
    strikes: int
    pool_generation: int


class ClaimClosed(ClaimEvent, frozen=True):
    CLOSES: ClassVar[bool] = True

    outcome: Literal["deleted", "never_created"]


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


class OrphanFound(BaseEvent, frozen=True):
    """An instance that no NodeClaim owns. It is terminated next."""

    OPENS: ClassVar[bool] = True
    CLOSES: ClassVar[bool] = True

    provider_id: str

    @property
    def stream(self) -> str:
        return f"instance/{self.provider_id}"


# The launch failed; it failed for a shortage that the sold-out list does not show; the node timed out.
SetbackKind = Literal["launch", "capacity", "join"]


class SetbackEvent(BaseEvent, frozen=True):
    nodepool: str
    revision: Revision
    kind: SetbackKind

    @property
    def stream(self) -> str:
        return f"setbacks/{self.kind}/{self.revision.pool}/{self.revision.node_class}"


class PoolSetBack(SetbackEvent, frozen=True):
    OPENS: ClassVar[bool] = True
    REPEATS: ClassVar[bool] = True

    claim: str
    message: str


class SetbacksEnded(SetbackEvent, frozen=True):
    CLOSES: ClassVar[bool] = True

    cause: Literal["success", "edit", "time"]


class SizeEvent(BaseEvent, frozen=True):
    class_revision: str

    @property
    def stream(self) -> str:
        return f"sizes/{self.class_revision}"


class SizeLearned(SizeEvent, frozen=True):
    """The least that Nodes of this type and class have had."""

    OPENS: ClassVar[bool] = True
    REPEATS: ClassVar[bool] = True

    instance_type: str
    allocatable: Resources


class SizesForgotten(SizeEvent, frozen=True):
    """The class has changed or gone."""

    CLOSES: ClassVar[bool] = True


Event = (
    ClaimPlanned
    | ClaimAdopted
    | ClaimCreated
    | LaunchRequested
    | LaunchFailed
    | LaunchDoubted
    | ClaimLaunched
    | ClaimRegistered
    | ClaimInitialized
    | ClaimHeld
    | ClaimDeleting
    | ClaimSpared
    | RoomPlanned
    | PodEvicted
    | RemovalFailed
    | ClaimClosed
    | ProvisioningDecided
    | RemovalDecided
    | RemovalStarted
    | RemovalEnded
    | OrphanFound
    | PoolSetBack
    | SetbacksEnded
    | SizeLearned
    | SizesForgotten
)


class Recorded(Value, frozen=True):
    position: int  # grows in commit order, with gaps
    stream: str
    version: int  # within its stream
    at: datetime
    writer: str
    closes: bool
    event: Event | None  # None if this release cannot read it
