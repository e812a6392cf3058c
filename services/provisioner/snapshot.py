"""Reads the view and the fold into one immutable question for the planner."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from services.provisioner.demand import Demand, demand_of
from shared.events.fleet import Machine, by_pool, fleet, usage
from shared.events.state import State
from shared.model import conditions, names
from shared.model.catalog import OfferingKey
from shared.model.cluster import DaemonSet, Node
from shared.model.karpenter import NodePool
from shared.model.pods import PodRecord, PodShape
from shared.model.quantities import Resources, parse_resources
from shared.model.taints import Taint, is_ephemeral
from shared.model.view import ClusterView
from shared.planning.inputs import daemon_key, daemons_of, group_pods, with_residents
from shared.planning.problem import ExistingNode, PoolState, Problem

_CORDONED = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_PROMISE_TIME = timedelta(minutes=1)  # how long kube-scheduler may take to fill a new node
_NOT_STARTED = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Snapshot:
    position: int
    demand: Demand
    problem: Problem
    machines: dict[str, Machine]  # those that stay, by the name that the problem gives their node
    taken_names: frozenset[str]


def take_snapshot(view: ClusterView, state: State, sold_out: tuple[OfferingKey, ...], now: datetime) -> Snapshot:
    machines = fleet(view, state)
    shapes: dict[str, PodShape] = {}
    nodes: list[ExistingNode] = []
    staying: dict[str, Machine] = {}
    for each in machines:
        if not each.going:
            pods = view.pods_on(each.node.name) if each.node else ()
            nodes.append(with_residents(_managed_node(each, now), pods, shapes))
            staying[nodes[-1].name] = each
    managed = {each.node.name for each in machines if each.node}
    for node in view.all(Node):
        if node.name not in managed and not node.deleting:
            nodes.append(with_residents(_running_node(node), view.pods_on(node.name), shapes))

    demand, members = demand_of(view, machines, now), by_pool(machines)
    problem = Problem(
        groups=group_pods(demand.pods.values()),
        pools=tuple(
            PoolState(pool, usage(members[pool.name]), _why_unusable(pool))
            for pool in sorted(view.all(NodePool), key=lambda pool: pool.name)
            if pool.node_class_ref.ours
        ),
        daemons=daemons_of(view.all(DaemonSet), _newest_daemon_requests(view)),
        nodes=tuple(sorted(nodes, key=lambda node: node.name)),
        resident_shapes=shapes,
        sold_out=sold_out,
    )
    return Snapshot(state.position, demand, problem, staying, frozenset(each.name for each in machines))


def _why_unusable(pool: NodePool) -> str:
    ready = pool.status.condition(conditions.READY)
    if pool.deleting:
        return "it is being deleted"
    if pool.static:
        return "it is static, so it launches nothing for pending pods"
    if ready is None or ready.observed_generation != pool.metadata.generation:
        return "its latest change has not been checked yet"
    if ready.status != "True":
        inputs = (
            pool.status.condition(each) for each in (conditions.VALIDATION_SUCCEEDED, conditions.NODE_CLASS_READY)
        )
        causes = [each.message or each.reason for each in inputs if each and each.status != "True"]
        return f"it is not Ready: {'; '.join(causes)}"
    return ""


def _running_node(node: Node) -> ExistingNode:
    cordon = (_CORDONED,) if node.spec.unschedulable and not _CORDONED.among(node.spec.taints) else ()
    return ExistingNode(
        node.name, dict(node.labels), parse_resources(node.status.allocatable), node.spec.taints + cordon
    )


def _managed_node(machine: Machine, now: datetime) -> ExistingNode:
    claim, node = machine.claim, machine.node
    expected = machine.history.expected if machine.history else None
    since = machine.initialized_at
    promised = expected.promised if expected and (since is None or now < since + _PROMISE_TIME) else {}

    # The Node's own label decides: the claim's status reaches the view on another watch, perhaps sooner.
    if node and node.labels.get(names.INITIALIZED) == "true":
        running = _running_node(node)
        return ExistingNode(node.name, running.labels, running.allocatable, running.taints, promised=promised)
    if node and node.labels.get(names.REGISTERED) == "true":
        labels, taints = dict(node.labels), tuple(_lasting_taints(machine, _running_node(node).taints))
    else:
        pinned = claim.single_valued_requirements
        planned = expected.node_labels if expected and not machine.launched else {}
        labels, taints = {names.HOSTNAME: claim.name, **planned, **pinned, **claim.labels}, claim.spec.taints or ()
    name = node.name if node else claim.name
    return ExistingNode(name, labels, machine.allocatable, taints, in_flight=True, promised=promised)


def _lasting_taints(machine: Machine, taints: Iterable[Taint]) -> Iterator[Taint]:
    startup = machine.claim.spec.startup_taints or ()
    return (taint for taint in taints if not (is_ephemeral(taint) or taint.among(startup)))


def _newest_daemon_requests(view: ClusterView) -> dict[str, Resources]:
    pods = sorted((pod for pod in view.all(PodRecord) if pod.daemon), key=lambda pod: pod.started_at or _NOT_STARTED)
    return {daemon_key(pod): pod.shape.requests for pod in pods}
