"""Turns a plan into the events that would carry it out. Pure."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from services.provisioner.snapshot import Snapshot
from shared.events import types as ev
from shared.events.fleet import HOLD_TIME
from shared.events.state import State
from shared.model import names
from shared.model.karpenter import ClaimResources, NodeClaim, NodeClaimSpec, NodePool
from shared.model.meta import ObjectMeta
from shared.model.pool_hash import hash_annotations
from shared.model.quantities import format_resources
from shared.planning.problem import NewNode, Plan

_LONGEST_PREFIX = 54  # a claim's name may become a hostname label, of 63 characters at most


def name_claims(plan: Plan, snapshot: Snapshot, new_suffix: Callable[[], str]) -> list[str]:
    """Names are chosen before the commit, so that creating a claim can be repeated safely."""
    taken, chosen = set(snapshot.taken_names), []
    for node in plan.nodes:
        while (name := f"{node.nodepool[:_LONGEST_PREFIX].rstrip('.-')}-{new_suffix()}") in taken:
            pass
        taken.add(name)
        chosen.append(name)
    return chosen


def chosen_nodes(plan: Plan, claim_names: Sequence[str]) -> tuple[ev.ChosenNode, ...]:
    return tuple(
        ev.ChosenNode(name, node.nodepool, _purchase(node), node.pods)
        for name, node in zip(claim_names, plan.nodes, strict=True)
    )


def planned_claims(plan: Plan, claim_names: Sequence[str], snapshot: Snapshot, decision: str) -> Iterator[ev.Event]:
    pools = {each.pool.name: each.pool for each in snapshot.problem.pools}
    hashes = {name: hash_annotations(pools[name]) for name in {node.nodepool for node in plan.nodes}}
    for name, node in zip(claim_names, plan.nodes, strict=True):
        promised = Counter(snapshot.demand.pods[key].shape.fingerprint for key in node.pods)
        expected = ev.Expectation(_purchase(node), node.node_labels, node.allocatable, node.ceiling, dict(promised))
        annotations = hashes[node.nodepool] | {names.DECISION: decision, names.MIN_VALUES_RELAXED: relaxed(node)}
        yield ev.ClaimPlanned(name, decision, _manifest(name, node, pools[node.nodepool], annotations), expected)


def relaxed(node: NewNode) -> str:
    return "true" if node.min_values_relaxed else "false"


def forsaken_claims(plan: Plan, snapshot: Snapshot) -> Iterator[NodeClaim]:
    """Claims of ours that keep failing to launch, and that no pod waits for any more.

    Room on a claim that is yet to be tried does not count: two failing claims would swap their pods for ever.
    """
    doubtful = {node.name: node for node in snapshot.problem.nodes if node.doubtful}
    untried = (name for name, each in snapshot.machines.items() if not (each.launched or name in doubtful))
    unsettled = {snapshot.demand.pods[key].shape.fingerprint for name in untried for key in plan.seated.get(name, ())}
    for name, node in doubtful.items():
        if node.promised and name not in plan.seated and unsettled.isdisjoint(node.promised):
            yield snapshot.machines[name].claim


def holds(plan: Plan, snapshot: Snapshot, state: State, now: datetime) -> Iterator[ev.Event]:
    """Running nodes that pods were seated on. Disruption itself spares starting and, for pending pods, young ones."""
    renew_by = now + HOLD_TIME * 0.6
    for node_name, pods in plan.seated.items():
        machine = snapshot.machines.get(node_name)
        if not (machine and machine.initialized_at and machine.name in state.claims) or machine.held(renew_by):
            continue
        young = renew_by < machine.initialized_at + HOLD_TIME
        if not (young and all(snapshot.demand.pods[key].awaits_node for key in pods)):
            yield ev.ClaimHeld(machine.name, now + HOLD_TIME)


def room_for_departures(plan: Plan, claim_names: Sequence[str], snapshot: Snapshot, state: State) -> Iterator[ev.Event]:
    """Tells termination which claims to wait for before it evicts a node's pods."""
    starting = {name: each.name for name, each in snapshot.machines.items() if not each.claim.initialized}
    running = {each.name for each in snapshot.machines.values() if each.claim.initialized}
    destination = {pod: starting[node] for node, pods in plan.seated.items() if node in starting for pod in pods}
    destination |= {pod: name for name, node in zip(claim_names, plan.nodes, strict=True) for pod in node.pods}
    for claim, pods in snapshot.demand.departing.items():
        awaited, history = {destination[pod] for pod in pods if pod in destination}, state.claims.get(claim)
        if history and (history.awaited is None or set(history.awaited) - running != awaited):
            yield ev.RoomPlanned(claim, tuple(sorted(awaited)))


def _purchase(node: NewNode) -> ev.Purchase:
    return ev.Purchase(node.instance_type, node.zone, node.capacity_type, node.usd_per_hour)


def _manifest(name: str, node: NewNode, pool: NodePool, annotations: dict[str, str]) -> NodeClaim:
    template = pool.spec.template
    return NodeClaim(
        metadata=ObjectMeta(
            name=name,
            labels={**node.claim_labels, **pool.node_labels},
            annotations=(template.metadata.annotations or {}) | annotations,
            owner_references=(pool.as_owner(),),
        ),
        spec=NodeClaimSpec(
            node_class_ref=pool.node_class_ref,
            requirements=node.requirements,
            taints=template.spec.taints,
            startup_taints=template.spec.startup_taints,
            expire_after=template.spec.expire_after,
            termination_grace_period=template.spec.termination_grace_period,
            resources=ClaimResources(format_resources(node.requests)),
        ),
    )
