"""What keeps a node from being disrupted."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import get_args

from services.disruption.health import Health
from services.disruption.pod_activity import PodActivity
from services.disruption.restraints import settings_against, stopped_roll
from shared.capacity.pdbs import PdbIndex
from shared.events.fleet import HOLD_TIME, UNTIL_RELEASED, Machine
from shared.events.state import State
from shared.events.types import KeptFrom, RemovalReason
from shared.model import names
from shared.model.buffers import CapacityBuffer, Resolved, resolve_all
from shared.model.calm import AnnotationError, calm_of
from shared.model.cluster import PodDisruptionBudget
from shared.model.karpenter import NodePool
from shared.model.pod_spec import Pod
from shared.model.pods import PodRecord
from shared.model.storage import PersistentVolume, PersistentVolumeClaim
from shared.model.surge import can_surge
from shared.model.view import ClusterView
from shared.planning.causes import BlockerCode, Cause, ProtectionCode, Subject

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_PROTECTIONS = frozenset(get_args(ProtectionCode))
_FIRST_RETRY, _LONGEST_RETRY = timedelta(minutes=10), timedelta(hours=6)


@dataclass(frozen=True)
class Blocker:
    code: BlockerCode
    message: str
    subject: Subject
    until: datetime | None = None  # if it passes by itself
    brief: bool = False  # it usually passes within moments, as a PDB that another drain is using up

    @property
    def by_user(self) -> bool:
        """A protection that someone asked for, and would like to see working."""
        return self.code in _PROTECTIONS

    @property
    def cause(self) -> Cause:
        """For the record, which leaves out the times that each pod event or plan puts off."""
        until = None if self.code in ("consolidate_after", "held") else self.until
        return Cause(self.code, self.message, self.subject, until)


def weight(blocker: Blocker) -> tuple[bool, bool, float]:
    """A sort key: the one that lasts longest comes first."""
    return blocker.brief, bool(blocker.until), -blocker.until.timestamp() if blocker.until else 0


class Blockers:
    """For one look at the cluster."""

    def __init__(
        self,
        view: ClusterView,
        state: State,
        activity: PodActivity,
        now: datetime,
        surge: bool,
        health: Health | None = None,
    ) -> None:
        self._health = health or Health()
        self._view, self._state, self._activity, self._now, self._surge = view, state, activity, now, surge
        self._pdbs = PdbIndex(view)
        self._pods_wait = any(pod.awaits_node for pod in view.unbound_pods())
        # kube-scheduler is about to bind these. One that waits for a volume ignores a late taint.
        self.nominees: defaultdict[str, list[PodRecord]] = defaultdict(list)
        for pod in view.unbound_pods():
            self.nominees[pod.nominated_node_name].append(pod)

    def of(self, member: Machine, reason: RemovalReason, pods: Collection[PodRecord] | None = None) -> Blocker | None:
        """The weightiest. `pods` are those on its node, if they were read live."""
        return min(self.all(member, reason, pods), key=weight, default=None)

    def all(self, member: Machine, reason: KeptFrom, pods: Collection[PodRecord] | None = None) -> list[Blocker]:
        pods = self._view.pods_on(member.node.name if member.node else "") if pods is None else pods
        if reason == "Draining":
            return list(self._of_pods(member, pods, reason))
        pool = self._view.get(NodePool, pool_name := member.claim.pool_name)
        if not (pool and member.node and member.initialized_at):
            return [Blocker("no_pool", "it has no NodePool, or no initialised Node", Subject(NodePool.KIND, pool_name))]
        if reason == "Unhealthy":  # its drain has a bound, so no pod keeps it
            return [*self.of_repair(member), *self._of_node(member, pool, reason)]
        pods = [*pods, *self.nominees[member.node.name]]
        if reason == "Empty" and (occupant := next((pod for pod in pods if pod.reschedulable), None)):
            return [Blocker("receiving_pods", f"pod {occupant.key} is on it", Subject(Pod.KIND, occupant.key))]
        if reason == "Empty" and (buffer := self._activity.buffered.get(member.node.name)):
            message = f"it keeps room for CapacityBuffer {buffer}"
            return [Blocker("capacity_buffer", message, Subject(CapacityBuffer.KIND, buffer))]
        return [*self._of_node(member, pool, reason), *self._of_pods(member, pods, reason)]

    def of_repair(self, member: Machine) -> Iterator[Blocker]:
        yield from _vetoes(member, "do_not_repair", names.DO_NOT_REPAIR)
        ailment = self._health.ailment(member, self._now)
        if ailment and self._now < ailment.due_at and not member.rebooting:
            message = f"{ailment.message}, which may yet pass by itself"
            yield Blocker("fault_tolerated", message, Subject.of(member.claim), ailment.due_at)

    def _of_node(self, member: Machine, pool: NodePool, reason: RemovalReason) -> Iterator[Blocker]:
        now, history, itself = self._now, member.history, Subject.of(member.claim)
        if reason != "Unhealthy":
            yield from _vetoes(member, "do_not_disrupt", names.DO_NOT_DISRUPT)
        if member.rebooting:
            yield Blocker("rebooting", "it is being rebooted", itself)
        if member.name in self._state.replacement_of:
            yield Blocker("receiving_pods", "pods are being moved to it", itself)
        if history and member.held(now):
            until = None if history.held_until == UNTIL_RELEASED else history.held_until
            yield Blocker("held", "pending pods are counting on it", itself, until)
        if reason in ("Empty", "Underutilized"):
            yield from (Blocker(each.code, each.message, each.subject) for each in settings_against(pool, reason))
            yield from self._too_soon(member, pool, reason)
        if reason == "Underutilized" and (roll := stopped_roll(pool)) and member.outdated:
            yield Blocker(roll.code, roll.message, roll.subject)  # the old nodes may be the only good ones
        failure = history.failure if history and reason != "Empty" else None
        # A saving that did not hold is no reason to keep a node that has to go.
        if failure and (reason == "Underutilized" or failure.reason != "Underutilized"):
            retry = retry_at(member, pool)
            if retry and now < retry:
                yield Blocker("last_try_failed", f"the last try failed: {failure.message}", itself, retry)

    def _too_soon(self, member: Machine, pool: NodePool, reason: RemovalReason) -> Iterator[Blocker]:
        now, born, itself = self._now, member.initialized_at or self._now, Subject.of(member.claim)
        due = self._activity.consolidatable_at(member, pool)
        if due and now < due and (reason == "Empty" or not member.in_removal):
            yield Blocker("consolidate_after", "its consolidateAfter has not passed", itself, due)
        if now < born + HOLD_TIME and (self._activity.last_event(member.claim) is None or self._pods_wait):
            message = "it is new, and its pods may be in kube-scheduler's back-off"
            yield Blocker("new_node", message, itself, born + HOLD_TIME)
        try:
            if reason != "Empty" and now < (grown := born + calm_of(pool).min_node_age):
                yield Blocker("min_node_age", "it is younger than the pool's minimum node age", itself, grown)
        except AnnotationError:  # a blocker in its own right
            return

    def _of_pods(self, member: Machine, pods: Collection[PodRecord], reason: KeptFrom) -> Iterator[Blocker]:
        if reason == "Drifted" and member.claim.spec.termination_grace_period:
            return  # its owner has put a bound on how long any pod may hold a node
        for pod in pods:
            if not pod.active:
                continue
            if pod.annotations and pod.protected(self._now):
                yield _of_pod(pod, "do_not_disrupt", f"has {names.DO_NOT_DISRUPT}", names.DO_NOT_DISRUPT)
            if reason == "Underutilized" and pod.reschedulable and (loss := self._would_lose(pod)):
                yield loss
            if reason == "Underutilized" and pod.shape.affinity.pod_affinity.required and pod.reschedulable:
                yield from self._misled_by_buffers(pod)
            budgets = self._pdbs.covering(pod)
            if not (budgets and pod.evictable):
                continue
            if len(budgets) > 1:
                named = ", ".join(sorted(each.key for each in budgets))
                yield _of_pod(pod, "several_pdbs", f"is under several PDBs ({named}), so it cannot be evicted")
            elif budgets[0].blocks_now(pod) and not (self._surge and can_surge(pod, self._view, budgets)):
                message = f"PDB {budgets[0].key} does not let pod {pod.key} go"
                yield Blocker("pdb", message, Subject.of(budgets[0]), brief=self._may_recover(budgets[0]))

    @cached_property
    def _buffers(self) -> list[Resolved]:
        return [each for each in resolve_all(self._view) if each.count]

    def _misled_by_buffers(self, pod: PodRecord) -> Iterator[Blocker]:
        """The search would take a virtual pod for the neighbour that this one needs."""
        selectors = [each.label_selector for each in pod.shape.affinity.pod_affinity.required if each.label_selector]
        for each in self._buffers:
            if each.shape and any(selector.matches(each.shape.labels) for selector in selectors):
                message = f"pod {pod.key} must run near pods like those of CapacityBuffer {each.buffer.key}"
                yield Blocker("capacity_buffer", message, Subject.of(each.buffer))

    def _may_recover(self, pdb: PodDisruptionBudget) -> bool:
        """One that allows nothing while all its pods are well, and no drain is using it, never will."""
        in_use = bool(self._state.removals) or pdb.status.current_healthy < pdb.status.expected_pods
        return in_use and not pdb.blocks_always

    def _would_lose(self, pod: PodRecord) -> Blocker | None:
        """What a mere saving is not worth. `safe-to-evict: "true"` says that the pod's owner does not mind."""
        safe = pod.annotations.get(SAFE_TO_EVICT) if pod.annotations else None
        if safe in ("true", "false"):
            refusal = _of_pod(pod, "not_safe_to_evict", f'has {SAFE_TO_EVICT}: "false"', SAFE_TO_EVICT)
            return refusal if safe == "false" else None
        if pod.owner_kind == "Job":
            return _of_pod(pod, "job_pod", "belongs to a Job, and would lose its work")
        if not pod.controlled:
            return _of_pod(pod, "bare_pod", "has no controller that would recreate it")
        if not pod.evictable:
            fate = "tolerates the drain's taint, so it would go down with the node, whatever its PDB says"
            return _of_pod(pod, "tolerates_drain", fate)
        for name in pod.volume_claims:
            claim = self._view.get(PersistentVolumeClaim, f"{pod.namespace}/{name}")
            volume = self._view.get(PersistentVolume, claim.spec.volume_name) if claim else None
            if volume and volume.node_local:
                return _of_pod(pod, "local_volume", f"keeps data on this node, in volume {volume.name}")
        return None


def _vetoes(member: Machine, code: BlockerCode, annotation: str) -> Iterator[Blocker]:
    for holder in member.vetoing(annotation):
        yield Blocker(code, f"its {holder.KIND} has {annotation}", Subject.of(holder, annotation))


def _of_pod(pod: PodRecord, code: BlockerCode, predicate: str, annotation: str = "") -> Blocker:
    return Blocker(code, f"pod {pod.key} {predicate}", Subject(Pod.KIND, pod.key, annotation))


def retry_at(member: Machine, pool: NodePool) -> datetime | None:
    """After a failed move. An edit of the pool may have mended it, so that ends the wait."""
    history = member.history
    if (
        not (history and history.failure and history.failed_at)
        or history.failure.pool_generation != pool.metadata.generation
    ):
        return None
    return history.failed_at + min(_FIRST_RETRY * 2.0 ** min(history.failure.strikes - 1, 10), _LONGEST_RETRY)
