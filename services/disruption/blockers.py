"""What keeps a node from being removed as empty."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from services.disruption.pod_activity import PodActivity
from shared.events.fleet import HOLD_TIME, Machine
from shared.model import names
from shared.model.cluster import PodDisruptionBudget
from shared.model.karpenter import NodePool
from shared.model.pods import PodRecord
from shared.model.view import ClusterView


@dataclass(frozen=True)
class Blocker:
    message: str
    until: datetime | None = None  # if it passes by itself
    by_user: bool = False  # a protection that someone asked for, and would like to see working


def blocker_of(
    member: Machine, pods: Collection[PodRecord], view: ClusterView, activity: PodActivity, now: datetime
) -> Blocker | None:
    """`pods` are those on the node, and those nominated for it."""
    pool, node, initialized_at = view.get(NodePool, member.claim.pool_name), member.node, member.initialized_at
    if not (pool and node and initialized_at):
        return Blocker("it has no NodePool, or no initialised Node")
    if occupant := next((pod for pod in pods if pod.reschedulable), None):
        return Blocker(f"pod {occupant.key} is on it")
    if (due := activity.consolidatable_at(member, pool)) is None:
        return Blocker(f"NodePool {pool.name} is never consolidated")
    if now < due:
        return Blocker("its consolidateAfter has not passed", due)
    if now < initialized_at + HOLD_TIME and (activity.last_event(member.claim) is None or _pods_wait(view)):
        return Blocker("it is new, and its pods may be in kube-scheduler's back-off", initialized_at + HOLD_TIME)
    if member.history and member.held(now):
        return Blocker("pending pods are counting on it", member.history.held_until)
    for holder in (node, member.claim):
        if holder.annotations.get(names.DO_NOT_DISRUPT) == "true":
            return Blocker(f"its {holder.KIND} has {names.DO_NOT_DISRUPT}", by_user=True)
    return next((found for pod in pods if (found := _pod_blocker(pod, view, now))), None)


def nominees(view: ClusterView) -> defaultdict[str, list[PodRecord]]:
    """By node, the pods that kube-scheduler is about to bind. One that waits for a volume ignores a late taint."""
    found: defaultdict[str, list[PodRecord]] = defaultdict(list)
    for pod in view.unbound_pods():
        found[pod.nominated_node_name].append(pod)
    return found


def _pods_wait(view: ClusterView) -> bool:
    return any(pod.awaits_node for pod in view.unbound_pods())


def _pod_blocker(pod: PodRecord, view: ClusterView, now: datetime) -> Blocker | None:
    if pod.protected(now):
        return Blocker(f"pod {pod.key} has {names.DO_NOT_DISRUPT}", by_user=True)
    if not (pod.active and pod.evictable):
        return None
    budgets = [each for each in view.all(PodDisruptionBudget) if each.covers(pod)]
    if len(budgets) > 1:
        return Blocker(f"pod {pod.key} is under several PDBs, so it cannot be evicted", by_user=True)
    if budgets and budgets[0].blocks_now(pod):
        return Blocker(f"PDB {budgets[0].key} does not let pod {pod.key} go", by_user=True)
    return None
