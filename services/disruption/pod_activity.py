"""When a pod last came to, or left, each node. It is kept on the NodeClaim, so a restart does not reset the clocks."""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta

from shared.events.fleet import Machine
from shared.model import conditions
from shared.model.calm import consolidate_after
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.pods import PodRecord
from shared.model.view import ClusterView


class PodActivity:
    def __init__(self, view: ClusterView, now: Callable[[], datetime]) -> None:
        self._view, self._now = view, now
        self.on_event: Callable[[NodeClaim], None] = lambda claim: None
        self._last_event: dict[str, datetime] = {}  # by node name
        self.buffered: Mapping[str, str] = {}  # by node: a CapacityBuffer that has virtual pods on it
        self._unready = {pod.uid: pod for pod in view.all(PodRecord) if _is_unready(pod)}
        self._timed = {pod.uid: pod for pod in view.all(PodRecord) if _has_timed_protection(pod)}
        for claim in view.all(NodeClaim):
            # It emptied while nobody watched, and that may have been a moment ago.
            if claim.initialized and self.is_empty(claim) and not claim.status.is_true(conditions.EMPTY):
                self._last_event[claim.status.node_name] = now()
        view.on_change(PodRecord, self._on_pod)
        view.on_change(Node, self._on_node)

    @property
    def unready_pods(self) -> Collection[PodRecord]:
        return self._unready.values()

    def protected_for_a_time(self) -> int:
        """How many pods have a `do-not-disrupt` duration that is still running."""
        now = self._now()
        return sum(now - (pod.started_at or now) < (pod.protected_for or timedelta()) for pod in self._timed.values())

    def is_empty(self, claim: NodeClaim) -> bool:
        return not any(pod.reschedulable for pod in self._view.pods_on(claim.status.node_name))

    def note_buffered(self, buffered: Mapping[str, str]) -> None:
        """An empty node's `consolidateAfter` counts from when its last virtual pod left."""
        released, self.buffered = self.buffered.keys() - buffered.keys(), buffered
        for name in released:
            node = self._view.get(Node, name)
            if node and (claim := self._view.claim_of(node)) and self.is_empty(claim):
                self._last_event[name] = self._now()
                self.on_event(claim)

    def last_event(self, claim: NodeClaim) -> datetime | None:
        known = (self._last_event.get(claim.status.node_name), claim.status.last_pod_event_time)
        return max(filter(None, known), default=None)

    def consolidatable_at(self, member: Machine, pool: NodePool) -> datetime | None:
        wait, since = consolidate_after(pool), member.initialized_at
        if wait is None or since is None:
            return None
        return (self.last_event(member.claim) or since) + wait

    def _on_pod(self, old: PodRecord | None, new: PodRecord | None) -> None:
        if old:
            self._unready.pop(old.uid, None)
            self._timed.pop(old.uid, None)
        if new and _has_timed_protection(new):
            self._timed[new.uid] = new
        if new and _is_unready(new):
            self._unready[new.uid] = new
        pod = new or old
        if pod and pod.node_name and not (pod.daemon or pod.static) and _presence(old) != _presence(new):
            node = self._view.get(Node, pod.node_name)
            if node and (claim := self._view.claim_of(node)):
                self._last_event[node.name] = self._now()
                self.on_event(claim)

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if old and not new:
            self._last_event.pop(old.name, None)


def _is_unready(pod: PodRecord) -> bool:
    return pod.active and not pod.ready


def _has_timed_protection(pod: PodRecord) -> bool:
    return bool(pod.annotations and pod.protected_for)


def _presence(pod: PodRecord | None) -> tuple[bool, bool]:
    """It changes when a pod is bound, starts to end, or ends. A StatefulSet's pod counts until it has gone."""
    return (pod.active, pod.reschedulable) if pod and pod.node_name else (False, False)
