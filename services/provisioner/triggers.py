"""Decides when to plan, between the regular rechecks."""

from collections.abc import Callable
from datetime import timedelta

from services.provisioner.batching import Batch
from shared.capacity.demand import SCHEDULER_BACKLOG
from shared.events import types as ev
from shared.model.cluster import Node
from shared.model.deleted_pools import needs_turn
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.overlays import NodeOverlay
from shared.model.pods import PodRecord
from shared.model.policy import ClusterPolicy
from shared.model.storage import PersistentVolumeClaim
from shared.model.view import ClusterView
from shared.runtime.work_queue import Backoff

_QUIET_SECONDS_PER_POD = 0.1
_BINDING_QUIET_SECONDS, _BINDING_LONGEST_SECONDS = 1, 10
_POOL_QUIET_SECONDS = 0.1  # pools that are applied together should compete for the pods
_FORESEEN_SECONDS = 3  # until the next look, in case a pod that was planned early was planned wrongly
_RETRY = Backoff()


class Triggers:
    """Calls `wake(seconds)` to ask for a pass that much later."""

    def __init__(
        self, view: ClusterView, batch_idle: timedelta, batch_max: timedelta, wake: Callable[[float], None]
    ) -> None:
        self._wake = wake
        # A lone pod hardly waits, and a large burst is planned whole.
        self._arrivals = Batch(
            _quiet_seconds_for, batch_idle.total_seconds(), batch_max.total_seconds(), self._on_arrivals_over
        )
        # kube-scheduler fills new nodes its own way. Only when it has finished do we know which pods it left over.
        self._bindings = Batch(
            lambda _: _quiet_seconds_for(len(view.unbound_pods())) or _BINDING_QUIET_SECONDS,
            _BINDING_QUIET_SECONDS,
            _BINDING_LONGEST_SECONDS,
            lambda: wake(0),
        )
        self._arrivals_unplanned = False
        self._plans_since_launch = 0
        self._queued = {pod.uid for pod in view.unbound_pods() if pod.awaits_scheduler}
        self._foreseen: set[str] = set()  # those of them that have been planned already
        view.on_change(PodRecord, self._on_pod)
        view.on_change(Node, self._on_node)
        view.on_change(NodeClaim, self._on_claim)
        view.on_change(NodePool, self._on_pool)
        view.on_change(NodeOverlay, lambda *_: wake(0))
        view.on_change(ClusterPolicy, lambda *_: wake(0))
        view.on_change(PersistentVolumeClaim, self._on_volume_claim)

    def take_turn(self) -> bool:
        """False in the middle of a burst of pods or bindings, whose end asks for a pass anyway."""
        overdue, self._arrivals_unplanned = self._arrivals_unplanned, False
        return overdue or not (self._arrivals.open or self._bindings.open)

    def on_event(self, event: ev.Event) -> None:
        match event:
            case ev.ProvisioningDecided(nodes=nodes) if nodes:
                self._plans_since_launch += 1
            case ev.ClaimLaunched():
                self._plans_since_launch = 0
            case ev.ClaimClosed(outcome="deleted"):  # one that could not even be created waits for the recheck
                self._retry()

    def _on_pod(self, old: PodRecord | None, new: PodRecord | None) -> None:
        waited, uid = bool(old and old.awaits_node), next(each.uid for each in (new, old) if each)
        foreseen, behind = uid in self._foreseen, len(self._queued) >= SCHEDULER_BACKLOG
        if new and new.awaits_scheduler:
            self._queued.add(uid)
            if behind and self._arrivals.open and not old:
                self._arrivals.add(uid)
            return
        self._queued.discard(uid)
        self._foreseen.discard(uid)
        if new and new.awaits_node and not waited:
            if foreseen:
                self._wake(_FORESEEN_SECONDS)
            elif not (behind and self._arrivals.open):  # a backlog is planned whole, so its verdicts add nothing
                self._arrivals.add(uid)
        elif new and new.node_name and (waited or foreseen):
            self._bindings.add(uid)
        elif old and new and new.node_name and old.do_not_disrupt not in (None, new.do_not_disrupt):
            self._arrivals.add(uid)  # a drain may be waiting for it

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if old and _departs(old, new):
            self._arrivals.add(old.uid)
        elif new and new.initialized and not (old and old.initialized) and not self._bindings.open:
            self._bindings.add(new.uid)

    def _on_claim(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if old and _departs(old, new):
            if old.provider_id:
                self._arrivals.add(old.uid)
            else:
                self._retry()
        elif old and new and old.deleting and needs_turn(old) and not needs_turn(new):
            self._arrivals.add(old.uid)

    def _on_pool(self, old: NodePool | None, new: NodePool | None) -> None:
        if new and not (old and old.status.conditions == new.status.conditions):
            self._wake(_POOL_QUIET_SECONDS)

    def _on_volume_claim(self, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim | None) -> None:
        if new and not (old and old.bound == new.bound):  # a pod may have been refused for want of it
            self._wake(_BINDING_QUIET_SECONDS)

    def _on_arrivals_over(self) -> None:
        self._arrivals_unplanned = True
        self._foreseen = set(self._queued) if len(self._queued) >= SCHEDULER_BACKLOG else set()
        self._wake(0)

    def _retry(self) -> None:
        """A cloud that turns down every claim must not be asked in a tight loop."""
        self._wake(_RETRY.seconds(self._plans_since_launch))


def _quiet_seconds_for(pods: int) -> float:
    return _QUIET_SECONDS_PER_POD * pods


def _departs(old: Node | NodeClaim, new: Node | NodeClaim | None) -> bool:
    return new is None or new.deleting > old.deleting
