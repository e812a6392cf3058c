"""Objects become the planner's problem, with a note on each thing that had to be assumed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from services.cli.plan.objects import Objects
from services.cli.plan.pods import pods_of
from shared.model import names
from shared.model.catalog import Catalog
from shared.model.cluster import DaemonSet, Node
from shared.model.karpenter import NodeClaimTemplate, NodeClassRef, NodePool, NodePoolSpec, TemplateSpec
from shared.model.meta import ObjectMeta
from shared.model.pods import PodRecord, PodShape
from shared.model.quantities import parse_resources, total
from shared.model.selectors import Requirement
from shared.model.taints import Taint
from shared.planning.columns import columns_of
from shared.planning.inputs import daemon_key, daemons_of, group_pods, with_residents
from shared.planning.problem import ExistingNode, PoolState, Problem
from shared.planning.rules import unaliased

_DEFAULT_REQUIREMENTS = (
    Requirement(names.CAPACITY_TYPE, "In", (names.ON_DEMAND,)),
    Requirement(names.OS, "In", ("linux",)),
    Requirement(names.ARCH, "In", ("amd64",)),
    Requirement("karpenter.k8s.aws/instance-category", "NotIn", ("t",)),
    Requirement("karpenter.k8s.aws/instance-family", "NotIn", ("c1", "m1", "m2")),
)
_DEFAULT_CLASS = NodeClassRef("karpenter.kwok.sh", "KWOKNodeClass", "default")
DEFAULT_POOL = NodePool(
    metadata=ObjectMeta("default"),
    spec=NodePoolSpec(NodeClaimTemplate(TemplateSpec(_DEFAULT_CLASS, _DEFAULT_REQUIREMENTS))),
)
_DEFAULT_POOL_NOTE = "With no NodePool given, the default is on-demand, linux, amd64, no burstable or c1/m1/m2 types."

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_CLOUD_LABELS = (
    "karpenter.k8s.aws/",
    "karpenter.kwok.sh/instance-",
    "karpenter.azure.com/",
    "eks.amazonaws.com/instance-",
)


def scenario_of(objects: Objects, catalog: Catalog) -> tuple[Problem, list[str]]:
    nodes = {node.name: node for node in objects.of(Node) if not node.deleting}
    pods = pods_of(objects)
    residents: defaultdict[str, list[PodRecord]] = defaultdict(list)
    waiting = []
    for pod in pods:
        if pod.node_name in nodes:
            residents[pod.node_name].append(pod)
        elif pod.reschedulable and pod.active:
            waiting.append(pod)

    shapes: dict[str, PodShape] = {}
    existing = tuple(with_residents(_existing(node), residents[name], shapes) for name, node in nodes.items())
    live_requests = {daemon_key(pod): pod.shape.requests for pod in pods if pod.daemon and pod.active}
    pools = objects.of(NodePool)
    problem = Problem(
        groups=group_pods(waiting),
        pools=tuple(_pool_state(pool, list(nodes.values())) for pool in pools or [DEFAULT_POOL]),
        daemons=daemons_of(objects.of(DaemonSet), live_requests),
        nodes=existing,
        resident_shapes=shapes,
    )
    return problem, list(_notes(objects, pools, waiting, catalog))


def _existing(node: Node) -> ExistingNode:
    return ExistingNode(
        name=node.name,
        labels=dict(node.labels),
        allocatable=parse_resources(node.status.allocatable or node.status.capacity),
        taints=(*node.spec.taints, _CORDON) if node.spec.unschedulable else node.spec.taints,
    )


def _pool_state(pool: NodePool, nodes: Sequence[Node]) -> PoolState:
    own = (node.status for node in nodes if node.labels.get(names.NODEPOOL) == pool.name)
    return PoolState(pool, total(parse_resources(each.capacity or each.allocatable) | {"nodes": 1} for each in own))


def _notes(
    objects: Objects, pools: Sequence[NodePool], waiting: Sequence[PodRecord], catalog: Catalog
) -> Iterator[str]:
    if not pools:
        yield _DEFAULT_POOL_NOTE
    for pool in pools:
        keys = {unaliased(each).key for each in pool.spec.template.spec.requirements if not each.allows(None)}
        if unknown := sorted(key for key in keys - columns_of(catalog).keys if key.startswith(_CLOUD_LABELS)):
            yield f"NodePool {pool.name}: the catalog lacks {', '.join(unknown)}, so every type is taken to qualify."
    if moved := sum(bool(pod.node_name) for pod in waiting):
        yield f"Pods on nodes that are being deleted or are not in the input were planned anew: {moved:,}."
    if objects.repeated:
        yield f"Given more than once, and the last one counts: {', '.join(dict.fromkeys(objects.repeated))}."
    if objects.passed_over:
        yield f"Passed over: {', '.join(f'{count} {kind}' for kind, count in sorted(objects.passed_over.items()))}."
