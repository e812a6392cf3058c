"""What a plan means for nodes that exist already: holds, drains that wait for room, claims to give up. Pure."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from shared.capacity.snapshot import Snapshot
from shared.events import types as ev
from shared.events.fleet import HOLD_TIME, UNTIL_RELEASED
from shared.events.state import State
from shared.model.buffers import is_virtual
from shared.model.karpenter import NodeClaim
from shared.planning.problem import ExistingNode, Plan


def forsaken_claims(plan: Plan, snapshot: Snapshot) -> Iterator[NodeClaim]:
    """Claims of ours that keep failing to launch, and that no pod waits for any more.

    Room on a claim that is yet to be tried does not count: two failing claims would swap their pods for ever.
    """
    doubtful = {node.name: node for node in snapshot.problem.nodes if node.doubtful}
    untried = (name for name, each in snapshot.machines.items() if not (each.launched or name in doubtful))
    unsettled = {snapshot.demand.pods[key].shape.fingerprint for name in untried for key in plan.seated.get(name, ())}
    for name, node in doubtful.items():
        if node.promised and name not in plan.seated and unsettled.isdisjoint(node.promised) and not _for_buffers(node):
            yield snapshot.machines[name].claim


def forsaken_buffer_claims(plan: Plan, snapshot: Snapshot) -> Iterator[NodeClaim]:
    """Likewise, by the plan for virtual pods. They are given up only once every other claim has been tried."""
    if all(each.launched or each.doubtful for each in snapshot.machines.values()) and not plan.nodes:
        for node in snapshot.problem.nodes:
            if node.doubtful and _for_buffers(node) and node.name not in plan.seated:
                yield snapshot.machines[node.name].claim


def _for_buffers(node: ExistingNode) -> bool:
    return bool(node.promised) and all(map(is_virtual, node.promised))


def holds(plan: Plan, snapshot: Snapshot, state: State, now: datetime, holdouts: Collection[str]) -> Iterator[ev.Event]:
    """Running nodes that pods were seated on. Disruption itself spares starting and, for pending pods, young ones.

    `holdouts` do not keep a node that has to be replaced. They keep any other, or it would only be bought again.
    They may wait for ever, so their hold is not renewed but stands until it is released.
    """
    renew_by = now + HOLD_TIME * 0.6
    needed = set()
    for node_name, pods in plan.seated.items():
        machine = snapshot.machines.get(node_name)
        if not (machine and machine.initialized_at and machine.name in state.claims):
            continue
        if machine.outdated and all(key in holdouts for key in pods):
            continue
        needed.add(machine.name)
        if machine.held(renew_by):
            continue
        young = renew_by < machine.initialized_at + HOLD_TIME
        if not (young and all(snapshot.demand.pods[key].awaits_node for key in pods)):
            lasting = any(key in holdouts for key in pods)
            yield ev.ClaimHeld(machine.name, UNTIL_RELEASED if lasting else now + HOLD_TIME)
    yield from releases(state, needed)


def releases(state: State, needed: Collection[str] = ()) -> Iterator[ev.HoldReleased]:
    lasting = (name for name, each in state.claims.items() if each.held_until == UNTIL_RELEASED)
    return (ev.HoldReleased(name) for name in lasting if name not in needed)


def room_for_departures(plan: Plan, claim_names: Sequence[str], snapshot: Snapshot, state: State) -> Iterator[ev.Event]:
    """Tells termination which claims to wait for before it evicts a node's pods."""
    starting = {name: each.name for name, each in snapshot.machines.items() if not each.claim.initialized}
    running = {each.name for each in snapshot.machines.values() if each.claim.initialized}
    destination = {pod: starting[node] for node, pods in plan.seated.items() if node in starting for pod in pods}
    destination |= {pod: name for name, node in zip(claim_names, plan.nodes, strict=True) for pod in node.pods}
    for claim, pods in snapshot.demand.departing.items():
        awaited, history = {destination[pod] for pod in pods if pod in destination}, state.claims.get(claim)
        if history and not (history.room_for.issuperset(pods) and set(history.awaited or ()) - running == awaited):
            yield ev.RoomPlanned(claim, tuple(sorted(awaited)), tuple(sorted(pods)))
