"""A claim's life, and the instances that have none."""

from datetime import datetime
from typing import ClassVar, Literal

from shared.events.types.base import BaseEvent, Purchase, RemovalReason, Revision
from shared.model.karpenter import NodeClaim
from shared.model.meta import Labels, Value
from shared.model.quantities import Resources
from shared.planning.causes import Cause
from shared.planning.problem import Choice

KeptFrom = Literal[RemovalReason, "Draining"]
RebootOutcome = Literal["succeeded", "provider_error", "recovery_timeout", "abandoned"]


class ClaimEvent(BaseEvent, frozen=True):
    claim: str

    @property
    def stream(self) -> str:
        return f"claim/{self.claim}"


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
    choice: Choice | None = None  # as in the decision, which may be pruned while the node still runs
    replica: bool = False  # it brings a static pool up to its replicas


class ClaimAdopted(ClaimEvent, frozen=True):
    """A NodeClaim that the log did not know: someone else made it, or the log was lost."""

    OPENS: ClassVar[bool] = True

    uid: str
    nodepool: str
    running_as: tuple[str, str, str] | None = None  # instance type, zone and capacity type, if it was launched already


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


class HoldReleased(ClaimEvent, frozen=True):
    REPEATS: ClassVar[bool] = True


class ClaimKept(ClaimEvent, frozen=True):
    """Why the node stays, beside what holds for its whole pool. It stands until the next one."""

    REPEATS: ClassVar[bool] = True

    reason: KeptFrom
    causes: tuple[Cause, ...]


class ClaimDeleting(ClaimEvent, frozen=True):
    reason: str
    message: str = ""
    decision: str = ""  # if it is a removal's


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


class RebootPlanned(ClaimEvent, frozen=True):
    GATED: ClassVar[bool] = True
    REPEATS: ClassVar[bool] = True

    operation: str  # the reboot's idempotency key
    message: str
    drain_seconds: int


class RebootIssued(ClaimEvent, frozen=True):
    """The drain is over. The cloud is asked next."""

    REPEATS: ClassVar[bool] = True

    boot_id: str  # from before


class RebootEnded(ClaimEvent, frozen=True):
    REPEATS: ClassVar[bool] = True

    outcome: RebootOutcome
    message: str


class ClaimClosed(ClaimEvent, frozen=True):
    CLOSES: ClassVar[bool] = True

    outcome: Literal["deleted", "never_created"]


class OrphanFound(BaseEvent, frozen=True):
    """An instance that no NodeClaim owns. It is terminated next."""

    OPENS: ClassVar[bool] = True
    CLOSES: ClassVar[bool] = True

    provider_id: str

    @property
    def stream(self) -> str:
        return f"instance/{self.provider_id}"


ClaimEvents = (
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
    | HoldReleased
    | ClaimKept
    | ClaimDeleting
    | ClaimSpared
    | RoomPlanned
    | PodEvicted
    | RemovalFailed
    | RebootPlanned
    | RebootIssued
    | RebootEnded
    | ClaimClosed
    | OrphanFound
)
