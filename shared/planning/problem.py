"""What the planner is asked, and what it answers. A `Problem` and its catalog are all that a replay needs."""

from shared.model.catalog import OfferingKey
from shared.model.karpenter import NodePool
from shared.model.meta import Labels, Value
from shared.model.pods import PodShape
from shared.model.quantities import Resources
from shared.model.selectors import Requirement
from shared.model.taints import Taint


class PoolState(Value, frozen=True):
    pool: NodePool
    usage: Resources = {}  # what counts against its limits already, `nodes` included
    unusable: str = ""  # why it cannot launch, if it cannot


class Daemon(Value, frozen=True):
    key: str  # namespace/name of the DaemonSet
    shape: PodShape


class ExistingNode(Value, frozen=True):
    """A node that will stay, whether it runs already or is still on its way."""

    name: str  # the Node's, or the NodeClaim's while it has no Node
    labels: Labels
    allocatable: Resources
    taints: tuple[Taint, ...] = ()  # without those that a starting node will shed
    residents: dict[str, int] = {}  # pods on it, daemons included, counted by the fingerprint of their shape
    requested: Resources = {}  # by all that holds room on it, terminating pods too
    daemons: tuple[str, ...] = ()  # keys of the DaemonSets whose pod is there already
    in_flight: bool = False
    promised: dict[str, int] = {}  # the pods that it was launched for, by fingerprint


class PodGroup(Value, frozen=True):
    """Pods that need room and are interchangeable."""

    shape: PodShape
    pods: tuple[str, ...]  # namespace/name
    volume_claims: tuple[str, ...] = ()


class Problem(Value, frozen=True):
    groups: tuple[PodGroup, ...]
    pools: tuple[PoolState, ...]
    daemons: tuple[Daemon, ...] = ()
    nodes: tuple[ExistingNode, ...] = ()
    resident_shapes: dict[str, PodShape] = {}  # by fingerprint
    sold_out: tuple[OfferingKey, ...] = ()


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


class Refusal(Value, frozen=True):
    """Why one pool cannot take a pod."""

    code: str
    message: str
    nodepool: str = ""  # empty if no pool could
    removed: dict[str, int] = {}  # how many offerings each rule ruled out

    def __str__(self) -> str:
        return f"NodePool {self.nodepool}: {self.message}" if self.nodepool else self.message


class Unschedulable(Value, frozen=True):
    pods: tuple[str, ...]
    refusals: tuple[Refusal, ...]

    @property
    def reason(self) -> str:
        return "; ".join(map(str, self.refusals))


class Plan(Value, frozen=True):
    nodes: tuple[NewNode, ...] = ()
    seated: dict[str, tuple[str, ...]] = {}  # pods that fit existing nodes, by node
    unschedulable: tuple[Unschedulable, ...] = ()

    @property
    def usd_per_hour(self) -> float:
        return round(sum(node.usd_per_hour for node in self.nodes), 6)
