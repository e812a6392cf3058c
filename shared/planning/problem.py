"""What the planner is asked, and what it answers. A `Problem` and its catalog are all that a replay needs."""

from collections.abc import Iterable
from typing import Literal

from shared.model.catalog import OfferingKey
from shared.model.devices import Device, DeviceAsk, DeviceNeeds, NodeDevices
from shared.model.karpenter import NodePool
from shared.model.meta import Labels, Value
from shared.model.pods import PodShape
from shared.model.policy import POLICY_NAME, ClusterPolicy
from shared.model.quantities import Resources
from shared.model.selectors import NodeSelector, Requirement
from shared.model.taints import Taint
from shared.planning.causes import RefusalCode, Subject


class PoolState(Value, frozen=True):
    pool: NodePool
    usage: Resources = {}  # what counts against its limits already, `nodes` included
    unusable: str = ""  # why it cannot launch, if it cannot
    troubled: bool = False  # its launches have failed lately, so every other pool is tried first
    observed: dict[str, Resources] = {}  # the allocatable that real nodes turned out to have, by instance type


class CapState(Value, frozen=True):
    """The cluster-wide cap, and what counts against it already. Each is by the names in `CAPPED`."""

    limits: Resources
    staying: Resources = {}
    leaving: Resources = {}  # by nodes that are being deleted
    largest: Resources = {}  # the most that any one staying node takes


class Daemon(Value, frozen=True):
    key: str  # namespace/name of the DaemonSet
    shape: PodShape
    devices: tuple[DeviceAsk, ...] = ()


class ExistingNode(Value, frozen=True):
    """A node that will stay, whether it runs already or is still on its way."""

    name: str  # the Node's, or the NodeClaim's while it has no Node
    labels: Labels
    allocatable: Resources
    taints: tuple[Taint, ...] = ()  # without those that a starting node will shed
    residents: dict[str, int] = {}  # pods on it, daemons included, counted by the fingerprint of their shape
    terminating: dict[str, int] = {}  # likewise, those on their way out: affinity and ports still see them
    requested: Resources = {}  # by all that holds room on it, terminating pods too
    daemons: tuple[str, ...] = ()  # keys of the DaemonSets whose pod is there already
    volumes: dict[str, tuple[str, ...]] = {}  # those that its pods use, by CSI driver
    attach_limits: dict[str, int] | None = None  # by CSI driver; None until it has reported them
    in_flight: bool = False
    doubtful: bool = False  # its launch keeps failing, so it is used only for pods that no other pool can take
    promised: dict[str, int] = {}  # the pods that it was launched for, by fingerprint
    devices: NodeDevices | None = None


class VolumeNeeds(Value, frozen=True):
    """What the volume claims of one pod ask of its node."""

    reach: tuple[NodeSelector, ...] = ()  # where they can be attached; all must hold
    own: tuple[tuple[str, int], ...] = ()  # CSI driver, and how many of its volumes no other pod uses
    shared: tuple[tuple[str, str], ...] = ()  # CSI driver and volume, for those that another pod uses too
    error: str = ""  # why no node would help


class PodGroup(Value, frozen=True):
    """Pods that need room and are interchangeable."""

    shape: PodShape
    pods: tuple[str, ...]  # namespace/name
    volumes: VolumeNeeds = VolumeNeeds()
    devices: DeviceNeeds | None = None  # None if its claims, should it have any, were not read


class Problem(Value, frozen=True):
    groups: tuple[PodGroup, ...]
    pools: tuple[PoolState, ...]
    daemons: tuple[Daemon, ...] = ()
    nodes: tuple[ExistingNode, ...] = ()
    resident_shapes: dict[str, PodShape] = {}  # by fingerprint
    sold_out: tuple[OfferingKey, ...] = ()
    reservations_used: dict[str, int] = {}  # claims, by reservation
    namespaces: dict[str, Labels] = {}  # their labels
    # By CSI driver and instance type, for nodes that have not reported theirs. The type "" stands for all others.
    attach_limits: dict[str, dict[str, int]] = {}
    preference_policy: Literal["Respect", "Ignore"] = "Respect"
    min_values_policy: Literal["Strict", "BestEffort"] = "Strict"
    cautious: bool = False  # count on existing room only as far as kube-scheduler would find it, on a bad day
    cap: CapState | None = None  # a cautious plan may use the room that others keep under it for a replacement
    remote_devices: tuple[Device, ...] = ()  # those that belong to no one node
    sketch: bool = False  # only the price matters, and only roughly, so no fleet is rehearsed


class RunnerUp(Value, frozen=True, array_like=True):
    instance_type: str
    zone: str
    capacity_type: str
    usd_per_hour: float


class Choice(Value, frozen=True):
    """Why a new node is of its type, among what its pool could buy for the same pods."""

    offerings: int  # in the catalog
    runners_up: tuple[RunnerUp, ...]
    ruled_out: dict[str, int]  # all the offerings but the chosen one, by the first rule that each failed


class NewNode(Value, frozen=True):
    """A NodeClaim to create, and the offering that it is expected to become."""

    nodepool: str
    instance_type: str
    zone: str
    capacity_type: str
    usd_per_hour: float
    pods: tuple[str, ...]
    requests: Resources  # its pods and daemons
    requirements: tuple[Requirement, ...]  # the claim's, with every instance type that would do
    claim_labels: Labels  # the pool's labels, and a value for each custom key that is required
    node_labels: Labels  # all that the node is expected to have
    allocatable: Resources
    ceiling: Resources  # the largest capacity among the listed types: what limits are charged until the launch
    reservation: str = ""
    min_values_relaxed: bool = False
    choice: Choice | None = None
    device_drivers: tuple[str, ...] = ()  # that must publish their devices before its pods can run


class Refusal(Value, frozen=True):
    """Why one pool cannot take a pod."""

    code: RefusalCode
    message: str
    nodepool: str = ""  # empty if no pool could
    removed: dict[str, int] = {}  # how many offerings each rule ruled out

    @property
    def subject(self) -> Subject | None:
        """None if the cause lies with the pod, or with there being no pool."""
        if self.code == "cap":
            return Subject(ClusterPolicy.KIND, POLICY_NAME)
        return Subject(NodePool.KIND, self.nodepool) if self.nodepool else None

    def __str__(self) -> str:
        return f"NodePool {self.nodepool}: {self.message}" if self.nodepool else self.message


def by_relevance(refusals: Iterable[Refusal]) -> list[Refusal]:
    """The pools that were never meant for the pod come last, as the list is long and may be cut short."""
    return sorted(refusals, key=lambda each: (each.code in ("node_selector", "taint"), each.code == "pool_static"))


def in_words(refusals: Iterable[Refusal]) -> str:
    return "; ".join(map(str, by_relevance(refusals)))


class Unschedulable(Value, frozen=True):
    pods: tuple[str, ...]
    refusals: tuple[Refusal, ...]

    @property
    def reason(self) -> str:
        return in_words(self.refusals)


class Plan(Value, frozen=True):
    nodes: tuple[NewNode, ...] = ()
    seated: dict[str, tuple[str, ...]] = {}  # pods that fit existing nodes, by node
    unschedulable: tuple[Unschedulable, ...] = ()
    floor_usd_per_hour: float = 0  # of the new nodes' pods, if pods and nodes could be cut at will and no rule held

    @property
    def usd_per_hour(self) -> float:
        return round(sum(node.usd_per_hour for node in self.nodes), 6)
