"""Which pods need room."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from shared.capacity.pdbs import PdbIndex
from shared.events.fleet import Machine
from shared.model.deleted_pools import awaits_turn
from shared.model.pods import PodRecord
from shared.model.surge import is_surged, successor_of
from shared.model.view import ClusterView

# kube-scheduler refuses only a few hundred pods a second. Once it has refused one and is this far behind, the pods in
# its queue are planned too: those that fit are seated on existing nodes, and the rest would be refused in their turn.
SCHEDULER_BACKLOG = 10


@dataclass(frozen=True)
class Demand:
    pods: dict[str, PodRecord]  # all that need room, by key
    departing: dict[str, list[str]]  # deleted claim -> those of them that are still on its node

    def __bool__(self) -> bool:
        return bool(self.pods or self.departing)


def demand_of(view: ClusterView, machines: Iterable[Machine], now: datetime, count_removals: bool = False) -> Demand:
    pods = {pod.key: pod for pod in view.unbound_pods() if pod.awaits_node}
    queued = {pod.key: pod for pod in view.unbound_pods() if pod.awaits_scheduler}
    if pods and len(queued) >= SCHEDULER_BACKLOG:
        pods |= queued
    departing: dict[str, list[str]] = {}
    successors: list[tuple[str, PodRecord]] = []
    pdbs = PdbIndex(view)
    for each in machines:
        # Until its node is deleted a removal may be called off, so the provisioner buys nothing for it.
        if not ((each.going if count_removals else each.deleting) and each.node) or awaits_turn(each.claim, view):
            continue
        if residents := [pod for pod in view.pods_on(each.node.name) if pod.reschedulable]:
            leaving = {pod.key: pod for pod in residents if needs_room(pod, pdbs, now)}
            departing[each.name] = list(leaving)
            pods |= leaving
            successors += ((each.name, successor_of(pod)) for pod in residents if is_surged(pod) and pod.active)
    # A quota may keep a successor from being created. Its room would be given up, and bought again for each try.
    created = _owners_with_pods(view, {pod.owner_name for _, pod in successors})
    for claim, pod in successors:
        if (pod.namespace, pod.owner_name) not in created:
            departing[claim].append(pod.key)
            pods[pod.key] = pod
    return Demand(pods, departing)


def _owners_with_pods(view: ClusterView, names: set[str]) -> set[tuple[str, str]]:
    """Those of these names, each with its namespace."""
    owned = (pod for pod in (view.all(PodRecord) if names else ()) if pod.owner_name in names)
    return {(pod.namespace, pod.owner_name) for pod in owned if pod.active and not is_surged(pod)}


def needs_room(pod: PodRecord, pdbs: PdbIndex, now: datetime) -> bool:
    """For a pod on a departing node. A node bought for one that no drain will evict would stand idle."""
    if not pod.reschedulable or is_surged(pod):  # a surged pod's successor asks for itself
        return False
    if not pod.active:
        return True
    budgets = pdbs.covering(pod)
    return pod.evictable and not (pod.protected(now) or len(budgets) > 1 or any(each.blocks_always for each in budgets))
