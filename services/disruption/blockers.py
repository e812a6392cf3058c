"""What keeps a node from being disrupted."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from services.disruption.pod_activity import PodActivity
from services.disruption.settings import calm_of
from shared.capacity.pdbs import PdbIndex
from shared.events.fleet import HOLD_TIME, Machine
from shared.events.state import State
from shared.events.types import RemovalReason
from shared.model import conditions, names
from shared.model.cluster import PersistentVolume, PersistentVolumeClaim, PodDisruptionBudget
from shared.model.karpenter import NodePool
from shared.model.pods import PodRecord
from shared.model.surge import can_surge
from shared.model.view import ClusterView

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_FIRST_RETRY, _LONGEST_RETRY = timedelta(minutes=10), timedelta(hours=6)


@dataclass(frozen=True)
class Blocker:
    message: str
    until: datetime | None = None  # if it passes by itself
    by_user: bool = False  # a protection that someone asked for, and would like to see working
    brief: bool = False  # it usually passes within moments, as a PDB that another drain is using up


class Blockers:
    """For one look at the cluster."""

    def __init__(self, view: ClusterView, state: State, activity: PodActivity, now: datetime, surge: bool) -> None:
        self._view, self._state, self._activity, self._now, self._surge = view, state, activity, now, surge
        self._pdbs = PdbIndex(view)
        self._pods_wait = any(pod.awaits_node for pod in view.unbound_pods())
        # kube-scheduler is about to bind these. One that waits for a volume ignores a late taint.
        self.nominees: defaultdict[str, list[PodRecord]] = defaultdict(list)
        for pod in view.unbound_pods():
            self.nominees[pod.nominated_node_name].append(pod)

    def of(self, member: Machine, reason: RemovalReason, pods: Collection[PodRecord] | None = None) -> Blocker | None:
        """The weightiest. `pods` are those on its node, if they were read live."""
        pool = self._view.get(NodePool, member.claim.pool_name)
        if not (pool and member.node and member.initialized_at):
            return Blocker("it has no NodePool, or no initialised Node")
        pods = [*(self._view.pods_on(member.node.name) if pods is None else pods), *self.nominees[member.node.name]]
        if reason == "Empty" and (occupant := next((pod for pod in pods if pod.reschedulable), None)):
            return Blocker(f"pod {occupant.key} is on it")
        found = [*self._of_node(member, pool, reason), *self._of_pods(member, pods, reason)]
        return min(
            found, key=lambda each: (each.brief, bool(each.until), -(each.until or self._now).timestamp()), default=None
        )

    def _of_node(self, member: Machine, pool: NodePool, reason: RemovalReason) -> Iterator[Blocker]:
        now, history = self._now, member.history
        for holder in filter(None, (member.node, member.claim)):
            if holder.annotations.get(names.DO_NOT_DISRUPT, "false") != "false":
                yield Blocker(f"its {holder.KIND} has {names.DO_NOT_DISRUPT}", by_user=True)
        if member.name in self._state.replacement_of:
            yield Blocker("pods are being moved to it")
        if history and member.held(now):
            yield Blocker("pending pods are counting on it", history.held_until)
        if reason in ("Empty", "Underutilized"):
            yield from self._too_soon(member, pool, reason)
        roll = pool.status.condition(conditions.DRIFT_ROLL_HEALTHY)
        if reason == "Underutilized" and roll and roll.status == "False" and member.outdated:
            yield Blocker("its pool's drift roll has stopped, so the old nodes may be the only good ones")
        failure = history.failure if history and reason != "Empty" else None
        # A saving that did not hold is no reason to keep a node that has to go.
        if failure and (reason == "Underutilized" or failure.reason != "Underutilized"):
            retry = retry_at(member, pool)
            if retry and now < retry:
                yield Blocker(f"the last try failed: {failure.message}", retry)

    def _too_soon(self, member: Machine, pool: NodePool, reason: RemovalReason) -> Iterator[Blocker]:
        now, born = self._now, member.initialized_at or self._now
        if (due := self._activity.consolidatable_at(member, pool)) is None:
            yield Blocker(f"NodePool {pool.name} is never consolidated")
        elif now < due and (reason == "Empty" or not member.in_removal):
            yield Blocker("its consolidateAfter has not passed", due)
        if now < born + HOLD_TIME and (self._activity.last_event(member.claim) is None or self._pods_wait):
            yield Blocker("it is new, and its pods may be in kube-scheduler's back-off", born + HOLD_TIME)
        if reason == "Empty":
            return
        if pool.spec.disruption.consolidation_policy == "WhenEmpty":
            yield Blocker(f"NodePool {pool.name} consolidates only empty nodes")
        try:
            if now < (grown := born + calm_of(pool).min_node_age):
                yield Blocker("it is younger than the pool's minimum node age", grown)
        except ValueError as error:
            yield Blocker(f"NodePool {pool.name}: {error}", by_user=True)

    def _of_pods(self, member: Machine, pods: Collection[PodRecord], reason: RemovalReason) -> Iterator[Blocker]:
        if reason == "Drifted" and member.claim.spec.termination_grace_period:
            return  # its owner has put a bound on how long any pod may hold a node
        for pod in pods:
            if not pod.active:
                continue
            if pod.annotations and pod.protected(self._now):
                yield Blocker(f"pod {pod.key} has {names.DO_NOT_DISRUPT}", by_user=True)
            if reason == "Underutilized" and pod.reschedulable and (loss := self._would_lose(pod)):
                yield Blocker(f"pod {pod.key} {loss}", by_user=True)
            budgets = self._pdbs.covering(pod)
            if not (budgets and pod.evictable):
                continue
            if len(budgets) > 1:
                yield Blocker(f"pod {pod.key} is under several PDBs, so it cannot be evicted", by_user=True)
            elif budgets[0].blocks_now(pod) and not (self._surge and can_surge(pod, self._view, budgets)):
                message = f"PDB {budgets[0].key} does not let pod {pod.key} go"
                yield Blocker(message, by_user=True, brief=self._may_recover(budgets[0]))

    def _may_recover(self, pdb: PodDisruptionBudget) -> bool:
        """One that allows nothing while all its pods are well, and no drain is using it, never will."""
        in_use = bool(self._state.removals) or pdb.status.current_healthy < pdb.status.expected_pods
        return in_use and not pdb.blocks_always

    def _would_lose(self, pod: PodRecord) -> str:
        """What a mere saving is not worth. `safe-to-evict: "true"` says that the pod's owner does not mind."""
        safe = pod.annotations.get(SAFE_TO_EVICT) if pod.annotations else None
        if safe in ("true", "false"):
            return f'has {SAFE_TO_EVICT}: "false"' if safe == "false" else ""
        if pod.owner_kind == "Job":
            return "belongs to a Job, and would lose its work"
        if not pod.controlled:
            return "has no controller that would recreate it"
        if not pod.evictable:
            return "tolerates the drain's taint, so it would go down with the node, whatever its PDB says"
        for name in pod.volume_claims:
            claim = self._view.get(PersistentVolumeClaim, f"{pod.namespace}/{name}")
            volume = self._view.get(PersistentVolume, claim.spec.volume_name) if claim else None
            if volume and volume.node_local:
                return f"keeps data on this node, in volume {volume.name}"
        return ""


def retry_at(member: Machine, pool: NodePool) -> datetime | None:
    """After a failed move. An edit of the pool may have mended it, so that ends the wait."""
    history = member.history
    if (
        not (history and history.failure and history.failed_at)
        or history.failure.pool_generation != pool.metadata.generation
    ):
        return None
    return history.failed_at + min(_FIRST_RETRY * 2.0 ** min(history.failure.strikes - 1, 10), _LONGEST_RETRY)
