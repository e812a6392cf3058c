"""Follows each workload's replicas, and says whether the next may leave. It does no I/O."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from shared.model.cluster import ReplicaSet, ReplicationController, StatefulSet
from shared.model.deployments import Deployment
from shared.model.pods import PodRecord
from shared.model.surge import deployment_key, is_surged
from shared.model.view import ClusterView

Workload = tuple[str, str]  # kind and key

_REPLICATING = (ReplicaSet.KIND, ReplicationController.KIND, StatefulSet.KIND)
_SHUT_OUT_AFTER = timedelta(seconds=5)  # for the provisioner to answer a successor that found no node


def workload_of(pod: PodRecord) -> Workload | None:
    """None for a pod that is not replaced by a like one."""
    if key := deployment_key(pod):
        return Deployment.KIND, key
    return (pod.owner_kind, f"{pod.namespace}/{pod.owner_name}") if pod.owner_kind in _REPLICATING else None


def is_serving(pod: PodRecord) -> bool:
    return pod.ready and pod.active


@dataclass
class Departure:
    """A replica that was evicted or surged. The next new pod of its workload is taken for its successor."""

    pod: PodRecord
    at: datetime
    successor: str = ""  # UID


@dataclass
class _Replicas:
    pods: dict[str, PodRecord] = field(default_factory=dict)
    departures: list[Departure] = field(default_factory=list)  # until their successors are Ready
    unplaced_since: dict[str, datetime] = field(default_factory=dict)  # by UID


class Workloads:
    def __init__(
        self,
        view: ClusterView,
        now: Callable[[], datetime],
        patience: timedelta,
        node_is_coming: Callable[[PodRecord], bool],
    ) -> None:
        self._view, self._now, self._patience, self._node_is_coming = view, now, patience, node_is_coming
        # With the node whose turn has come, or "" if it may be any node's.
        self.on_ready: Callable[[Workload, str], None] = lambda workload, node_name: None
        self._started_at = now()
        self._all: dict[Workload, _Replicas] = {}
        for pod in view.all(PodRecord):
            self._on_pod(None, pod)
        view.on_change(PodRecord, self._on_pod)

    def pods_of(self, workload: Workload) -> Collection[PodRecord]:
        return self._all.get(workload, _Replicas()).pods.values()

    def note_departure(self, workload: Workload, pod: PodRecord) -> Departure:
        """Call it before the write, since the successor may show before the answer does."""
        replicas = self._all.setdefault(workload, _Replicas())
        replicas.departures = [*self._recent(replicas, but=pod), departure := Departure(pod, self._now())]
        return departure

    def call_off(self, workload: Workload, departure: Departure) -> None:
        if replicas := self._all.get(workload):
            replicas.departures = [each for each in replicas.departures if each is not departure]

    def must_wait(self, workload: Workload, pod: PodRecord, draining_since: datetime) -> bool:
        """Whether an earlier replica's successor is still to become Ready, and worth waiting for."""
        replicas, stateful = self._all.get(workload, _Replicas()), workload[0] == StatefulSet.KIND
        recent = self._recent(replicas, but=pod)
        if self._is_whole(workload, replicas, recent) or self._is_shut_out(replicas, pod):
            return False
        if any(stateful or each.pod.node_name == pod.node_name for each in recent):
            return True
        # What left before a restart is not known, and a StatefulSet's quorum does not care why a member is down.
        unaccounted = stateful or draining_since < self._started_at
        if unaccounted and self._now() < max(draining_since, self._started_at) + self._patience:
            return any(not is_serving(each) and (stateful or each.active) for each in replicas.pods.values())
        return False

    def _recent(self, replicas: _Replicas, but: PodRecord) -> list[Departure]:
        """A pod whose surge was undone does not wait for itself."""
        return [
            each for each in replicas.departures if self._now() < each.at + self._patience and each.pod.uid != but.uid
        ]

    def _is_whole(self, workload: Workload, replicas: _Replicas, departures: list[Departure]) -> bool:
        """A Deployment that was scaled down meanwhile makes no successor."""
        deployment = self._view.get(Deployment, workload[1]) if workload[0] == Deployment.KIND else None
        left = {each.pod.uid for each in departures}
        staying = (pod for pod in replicas.pods.values() if not (pod.uid in left or is_surged(pod)))
        return deployment is not None and sum(map(is_serving, staying)) >= deployment.spec.replicas

    def _is_shut_out(self, replicas: _Replicas, pod: PodRecord) -> bool:
        """A spread counts the departing node and its pods, so a successor may fit nowhere until they have gone."""
        return any(each.when_unsatisfiable == "DoNotSchedule" for each in pod.shape.spread) and any(
            self._now() >= since + _SHUT_OUT_AFTER and not self._node_is_coming(replicas.pods[uid])
            for uid, since in replicas.unplaced_since.items()
        )

    def _on_pod(self, old: PodRecord | None, new: PodRecord | None) -> None:
        was, workload = workload_of(old) if old else None, workload_of(new) if new and not new.finished else None
        if old and was and was != workload:
            self._remove(was, old)
        if not (new and workload):
            return
        replicas = self._all.setdefault(workload, _Replicas())
        replicas.pods[new.uid] = new
        if new.awaits_node:
            replicas.unplaced_since.setdefault(new.uid, self._now())
        else:
            replicas.unplaced_since.pop(new.uid, None)
        if not old and (unanswered := [each for each in self._recent(replicas, but=new) if not each.successor]):
            unanswered[0].successor = new.uid
        if is_serving(new) and not (old and is_serving(old)):
            origin = next((each.pod.node_name for each in replicas.departures if each.successor == new.uid), "")
            replicas.departures = [each for each in replicas.departures if each.successor != new.uid]
            self.on_ready(workload, "" if workload[0] == StatefulSet.KIND else origin)
        elif not new.active:
            self._disown(replicas, new)

    def _remove(self, workload: Workload, pod: PodRecord) -> None:
        if replicas := self._all.get(workload):
            replicas.pods.pop(pod.uid, None)
            replicas.unplaced_since.pop(pod.uid, None)
            self._disown(replicas, pod)
            if not replicas.pods:
                del self._all[workload]

    def _disown(self, replicas: _Replicas, pod: PodRecord) -> None:
        """A successor that ends is followed by another."""
        for each in replicas.departures:
            if each.successor == pod.uid:
                each.successor = ""
