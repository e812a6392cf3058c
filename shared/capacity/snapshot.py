"""Reads the view and the fold into one immutable question for the planner."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from shared.capacity.add_ons import feature_kinds
from shared.capacity.census import Census
from shared.capacity.charges import Charges
from shared.capacity.demand import Demand, demand_of
from shared.capacity.pools import why_foreign, why_unusable
from shared.capacity.predictions import Predictions
from shared.capacity.settings import PlannerSettings
from shared.capacity.sizes import Sizes, capped, known_sizes
from shared.catalogs.kwok import reservation_of
from shared.events.fleet import Machine, by_pool, fleet, pool_usage
from shared.events.revisions import current_revision
from shared.events.setbacks import standing_of
from shared.events.state import State
from shared.model import names
from shared.model.catalog import Catalog, OfferingKey
from shared.model.cluster import Node, PodDisruptionBudget
from shared.model.deleted_pools import awaits_turn
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.pods import PodRecord, PodShape
from shared.model.policy import ClusterPolicy, policy_of
from shared.model.quantities import Resources
from shared.model.surge import SURGE_KINDS, lingering_shapes
from shared.model.taints import CORDONED, Taint, is_ephemeral
from shared.model.view import ClusterView, Fact
from shared.planning.device_inputs import device_needs, with_devices
from shared.planning.inputs import (
    DEFAULT_SPREAD_KINDS,
    INPUT_KINDS,
    departing_node,
    problem_of,
    running_node,
    with_residents,
)
from shared.planning.problem import ExistingNode, PoolState, Problem

_PROMISE_TIME = timedelta(minutes=1)  # how long kube-scheduler may take to fill a new node


@dataclass(frozen=True)
class Snapshot:
    position: int
    demand: Demand
    problem: Problem
    machines: dict[str, Machine]  # those that stay, by the name that the problem gives their node
    taken_names: frozenset[str]


def kinds_for(settings: PlannerSettings) -> list[type[Fact]]:
    """What a view must hold, beside its node classes, for snapshots to be taken of it."""
    selectors = DEFAULT_SPREAD_KINDS if settings.scheduler_config else ()
    return [
        NodePool,
        NodeClaim,
        ClusterPolicy,
        PodDisruptionBudget,
        PodRecord,
        *INPUT_KINDS,
        *SURGE_KINDS,
        *selectors,
        *feature_kinds(settings),
    ]


class Snapshots:
    def __init__(
        self, view: ClusterView, state: State, settings: PlannerSettings, count_removals: bool = False
    ) -> None:
        """With `count_removals`, pods need room from the moment that their node is chosen to go."""
        self._view, self._state, self._settings, self._count_removals = view, state, settings, count_removals
        self._census = Census(view)

    def take(self, sold_out: tuple[OfferingKey, ...], now: datetime, catalog: Catalog | None = None) -> Snapshot:
        """The catalog prices the fleet, if there is a cap."""
        view, settings = self._view, self._settings
        machines = fleet(view, self._state)
        staying = {(each.node or each.claim).name: each for each in machines if not each.going}
        demand, sizes = demand_of(view, machines, now, self._count_removals), known_sizes(view, self._state, machines)
        predictions = Predictions(view, settings)
        demand = Demand({key: predictions.moved(pod) for key, pod in demand.pods.items()}, demand.departing)
        nodes, shapes = self._nodes(machines, staying, sizes, now)
        pools, limits = self._pools(machines, demand, sizes, now), policy_of(view).cap.limits
        devices = None if settings.ignore_dra_requests else device_needs(view, demand.pods.values())
        problem = replace(
            problem_of(
                view, demand.pods.values(), (), pools, settings.scheduler_config, self._census.daemon_pods, devices
            ),
            nodes=nodes,
            resident_shapes=shapes,
            sold_out=sold_out,
            reservations_used=dict(Counter(filter(None, map(_reservation, machines)))),
            preference_policy=settings.preference_policy,
            min_values_policy=settings.min_values_policy,
            cap=Charges(catalog).against(limits, machines) if limits else None,
        )
        problem = replace(problem, daemons=predictions.daemons(problem.daemons, self._census.daemon_pods))
        if devices or (devices is not None and self._count_removals):  # a search for moves brings pods of its own
            problem = with_devices(problem, view)
        return Snapshot(self._state.position, demand, problem, staying, frozenset(each.name for each in machines))

    def _pools(self, machines: Sequence[Machine], demand: Demand, sizes: Sizes, now: datetime) -> Iterator[PoolState]:
        members, pools = by_pool(machines), self._view.own_pools()
        if foreign := [pool for pool in self._view.all(NodePool) if not self._view.owns(pool.node_class_ref)]:
            selected = {pod.shape.node_selector.get(names.NODEPOOL) for pod in demand.pods.values()}
            for pool in sorted(foreign, key=lambda pool: pool.name):
                # With none of our own, CLOUD_PROVIDER is most likely wrong, which "there is no NodePool" would hide.
                if pool.name in selected or not pools:
                    inert = replace(pool, spec=replace(pool.spec, replicas=None))  # not ours to keep, nor to blame
                    yield PoolState(inert, unusable=why_foreign(pool, self._view.provider))
        for pool in pools:
            standing = standing_of(pool, self._view, self._state, now)
            observed = sizes.get(current_revision(self._view, pool).node_class, {})
            used, unusable = pool_usage(pool, members[pool.name]), why_unusable(pool, standing)
            yield PoolState(pool, used, unusable, bool(standing.trouble), observed)

    def _nodes(
        self, machines: Sequence[Machine], staying: Mapping[str, Machine], sizes: Sizes, now: datetime
    ) -> tuple[tuple[ExistingNode, ...], dict[str, PodShape]]:
        managed = {each.node.name for each in machines if each.node}
        running = [node for node in self._view.all(Node) if node.name not in managed and not node.deleting]
        starting = []
        for name, each in staying.items():
            # The Node's own label decides: the claim's status reaches the view on another watch, perhaps sooner.
            if each.node and each.node.initialized:
                running.append(each.node)
            else:
                starting.append(_starting_node(name, each, sizes))
        counted, shapes = self._census.count(running, starting)
        counted += self._departing(machines, shapes)
        promises = {name: promised for name, each in staying.items() if (promised := _promise(each, now))}
        nodes = (replace(each, promised=promises[each.name]) if each.name in promises else each for each in counted)
        return tuple(sorted(nodes, key=lambda node: node.name)), shapes

    def _departing(self, machines: Iterable[Machine], shapes: dict[str, PodShape]) -> Iterator[ExistingNode]:
        """Those whose pods will still be there when others are placed. Their shapes are added to `shapes`."""
        view = self._view
        for each in machines:
            if not (each.going and each.node):
                continue
            pods = view.pods_on(each.node.name)
            if awaits_turn(each.claim, view):
                yield replace(with_residents(running_node(each.node), pods, shapes), allocatable={})
            elif self._settings.surge and (lingering := lingering_shapes(pods, view)):
                shapes.update((shape.fingerprint, shape) for shape in lingering)
                yield departing_node(running_node(each.node), lingering)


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
    if node and node.registered:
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
