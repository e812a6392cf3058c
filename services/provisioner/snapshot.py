"""Reads the view and the fold into one immutable question for the planner."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from services.provisioner.census import Census
from services.provisioner.demand import Demand, demand_of
from services.provisioner.pools import why_unusable
from services.provisioner.settings import ProvisionerSettings
from services.provisioner.sizes import Sizes, capped, known_sizes
from shared.catalogs.kwok import reservation_of
from shared.events.fleet import Machine, by_pool, fleet, usage
from shared.events.revisions import current_revision
from shared.events.setbacks import standing_of
from shared.events.state import State
from shared.model import names
from shared.model.catalog import OfferingKey
from shared.model.cluster import Node
from shared.model.karpenter import NodePool
from shared.model.pods import PodShape
from shared.model.quantities import Resources
from shared.model.taints import CORDONED, Taint, is_ephemeral
from shared.model.view import ClusterView
from shared.planning.inputs import problem_of, running_node
from shared.planning.problem import ExistingNode, PoolState, Problem

_PROMISE_TIME = timedelta(minutes=1)  # how long kube-scheduler may take to fill a new node


@dataclass(frozen=True)
class Snapshot:
    position: int
    demand: Demand
    problem: Problem
    machines: dict[str, Machine]  # those that stay, by the name that the problem gives their node
    taken_names: frozenset[str]


class Snapshots:
    def __init__(self, view: ClusterView, state: State, settings: ProvisionerSettings) -> None:
        self._view, self._state, self._settings = view, state, settings
        self._census = Census(view)

    def take(self, sold_out: tuple[OfferingKey, ...], now: datetime) -> Snapshot:
        view, settings = self._view, self._settings
        machines = fleet(view, self._state)
        staying = {(each.node or each.claim).name: each for each in machines if not each.going}
        demand, sizes = demand_of(view, machines, now), known_sizes(view, self._state, machines)
        nodes, shapes = self._nodes(machines, staying, sizes, now)
        pools = self._pools(machines, sizes, now)
        problem = replace(
            problem_of(view, demand.pods.values(), (), pools, settings.scheduler_config, self._census.daemon_pods),
            nodes=nodes,
            resident_shapes=shapes,
            sold_out=sold_out,
            reservations_used=dict(Counter(filter(None, map(_reservation, machines)))),
            preference_policy=settings.preference_policy,
            min_values_policy=settings.min_values_policy,
        )
        return Snapshot(self._state.position, demand, problem, staying, frozenset(each.name for each in machines))

    def _pools(self, machines: Sequence[Machine], sizes: Sizes, now: datetime) -> Iterator[PoolState]:
        members = by_pool(machines)
        for pool in sorted(self._view.all(NodePool), key=lambda pool: pool.name):
            if pool.node_class_ref.ours:
                standing = standing_of(pool, self._view, self._state, now)
                observed = sizes.get(current_revision(self._view, pool).node_class, {})
                used, unusable = usage(members[pool.name]), why_unusable(pool, standing)
                yield PoolState(pool, used, unusable, bool(standing.trouble), observed)

    def _nodes(
        self, machines: Sequence[Machine], staying: Mapping[str, Machine], sizes: Sizes, now: datetime
    ) -> tuple[tuple[ExistingNode, ...], dict[str, PodShape]]:
        managed = {each.node.name for each in machines if each.node}
        running = [node for node in self._view.all(Node) if node.name not in managed and not node.deleting]
        starting = []
        for name, each in staying.items():
            # The Node's own label decides: the claim's status reaches the view on another watch, perhaps sooner.
            if each.node and each.node.labels.get(names.INITIALIZED) == "true":
                running.append(each.node)
            else:
                starting.append(_starting_node(name, each, sizes))
        counted, shapes = self._census.count(running, starting)
        promises = {name: promised for name, each in staying.items() if (promised := _promise(each, now))}
        nodes = (replace(each, promised=promises[each.name]) if each.name in promises else each for each in counted)
        return tuple(sorted(nodes, key=lambda node: node.name)), shapes


def _promise(machine: Machine, now: datetime) -> dict[str, int]:
    expected, since = machine.history.expected if machine.history else None, machine.initialized_at
    return expected.promised if expected and (since is None or now < since + _PROMISE_TIME) else {}


def _reservation(machine: Machine) -> str:
    """A claim holds its slot from its planning until its instance has gone."""
    claim = machine.claim
    labels = claim.labels if machine.launched else claim.single_valued_requirements
    return reservation_of(labels) if labels.get(names.CAPACITY_TYPE) == names.RESERVED else ""


def _starting_node(name: str, machine: Machine, sizes: Sizes) -> ExistingNode:
    claim, node = machine.claim, machine.node
    if node and node.labels.get(names.REGISTERED) == "true":
        labels, taints = dict(node.labels), tuple(_lasting_taints(machine, running_node(node).taints))
    else:
        expected = machine.history.expected if machine.history else None
        pinned = claim.single_valued_requirements
        planned = expected.node_labels if expected and not machine.launched else {}
        labels, taints = {names.HOSTNAME: claim.name, **planned, **pinned, **claim.labels}, claim.spec.taints or ()
    return ExistingNode(name, labels, _allocatable(machine, sizes), taints, in_flight=True, doubtful=machine.doubtful)


def _allocatable(machine: Machine, sizes: Sizes) -> Resources:
    """From its launch until its Node speaks, a claim goes by the catalog, which may be known to be wrong."""
    history = machine.history
    if machine.node or not (history and history.revision and history.purchase):
        return machine.allocatable
    learned = sizes.get(history.revision.node_class, {})
    return capped(machine.allocatable, learned.get(history.purchase.instance_type, {}))


def _lasting_taints(machine: Machine, taints: Iterable[Taint]) -> Iterator[Taint]:
    held_closed = machine.node and names.OPENS_WITH in machine.node.annotations
    startup = [*(machine.claim.spec.startup_taints or ()), *([CORDONED] if held_closed else ())]
    return (taint for taint in taints if not (is_ephemeral(taint) or taint.among(startup)))
