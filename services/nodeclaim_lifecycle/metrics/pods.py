"""Each pod's state, and how long pods take to get a plan, a node and a start."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from prometheus_client import Histogram

from services.nodeclaim_lifecycle.metrics.quantiles import Quantiles
from shared.events import types as ev
from shared.model import names
from shared.model.cluster import Node
from shared.model.pods import PodRecord
from shared.model.view import ClusterView
from shared.runtime.context import Context
from shared.runtime.exposition import DURATION_BUCKETS, Gauges, Row, flag, labels

_OWNER_APIS = dict.fromkeys(("ReplicaSet", "StatefulSet", "DaemonSet"), "apps/v1") | {"Job": "batch/v1"}
_NODE_LABELS = {
    "nodepool": names.NODEPOOL,
    "zone": names.ZONE,
    "arch": names.ARCH,
    "capacity_type": names.CAPACITY_TYPE,
    "instance_type": names.INSTANCE_TYPE,
}


def _histogram(name: str, meaning: str) -> Histogram:
    return Histogram(f"karpenter_pods_{name}_duration_seconds", meaning, buckets=DURATION_BUCKETS)


_STARTUP = Quantiles("karpenter_pods_startup_duration_seconds", "From creation to Ready")
_BOUND = _histogram("bound", "From creation to binding")
_PLANNED_STARTUP = _histogram("provisioning_startup", "From the first plan with room for it to Ready")
_PLANNED_BOUND = _histogram("provisioning_bound", "From the first plan with room for it to binding")
_DECISION = _histogram("scheduling_decision", "From first sight to the first plan that took it into account")


def pod_states(view: ClusterView) -> Gauges:
    @cache
    def of_node(name: str) -> str:
        node = view.get(Node, name)
        known = {label: node.labels.get(key, "") for label, key in _NODE_LABELS.items()} if node else {}
        return labels(node=name, scheduled=flag(name), managed=flag(known.get("nodepool")), **known)

    @cache
    def of_phase(phase: str, ready: bool) -> str:
        return labels(phase=phase, ready=flag(ready))

    def rows() -> Iterator[Row]:
        for pod in list(view.all(PodRecord)):
            own = labels(name=pod.name, namespace=pod.namespace, owner=_owner(pod))
            yield own + of_node(pod.node_name) + of_phase(pod.phase, pod.ready), 1

    return Gauges("karpenter_pods_state", "Always 1", rows())


def _owner(pod: PodRecord) -> str:
    api = _OWNER_APIS.get(pod.owner_kind, "-")
    return pod.owner_kind and f"/apis/{api}/namespaces/{pod.namespace}/{pod.owner_kind.lower()}s/{pod.owner_name}"


@dataclass(slots=True)
class _Start:
    pod: PodRecord
    seen_at: datetime
    decided: bool = False
    planned_at: datetime | None = None  # while there is room for it

    @property
    def created_at(self) -> datetime:
        return self.pod.created_at or self.seen_at


class PodTimes:
    """Follows pods from Pending to their first Ready, so one that is Ready again later is not counted twice."""

    def __init__(self, context: Context, per_object: bool) -> None:
        self._context, self._per_object = context, per_object
        self._starting: dict[str, _Start] = {}  # by UID

    def listen(self) -> None:
        for pod in self._context.view.all(PodRecord):
            self._on_pod(None, pod)
        self._context.view.on_change(PodRecord, self._on_pod)
        self._context.fold.on_event(self._on_event)

    def gauges(self) -> Iterator[Gauges]:
        now, starts = self._context.now(), list(self._starting.values())
        unbound = [each for each in starts if not each.pod.node_name]

        def since(name: str, meaning: str, moments: Iterable[tuple[_Start, datetime | None]]) -> Gauges:
            rows = (
                (labels(name=each.pod.name, namespace=each.pod.namespace), _seconds(moment, now))
                for each, moment in moments
                if moment
            )
            return Gauges(f"karpenter_pods_{name}_time_seconds", meaning, rows)

        for stage, waiting in (("unstarted", starts), ("unbound", unbound)):
            yield since(stage, "Since its creation", ((each, each.created_at) for each in waiting))
            yield since(f"provisioning_{stage}", "Since a plan had room", ((each, each.planned_at) for each in waiting))
        undecided = ((each, each.seen_at) for each in unbound if each.pod.awaits_node and not each.decided)
        yield since("provisioning_scheduling_undecided", "Since first sight, with no plan yet", undecided)

    def _on_pod(self, old: PodRecord | None, new: PodRecord | None) -> None:
        if new is None or new.finished:
            self._starting.pop(old.uid if old else "", None)
        elif start := self._starting.get(new.uid):
            self._advance(start, new)
        elif new.phase == "Pending" and not new.ready:
            wait = self._context.state.wait_of(new)
            planned_at = wait.at if wait and wait.noted.code != "refused" else None
            self._starting[new.uid] = _Start(new, self._context.now(), wait is not None, planned_at)

    def _advance(self, start: _Start, pod: PodRecord) -> None:
        now, was_bound, start.pod = self._context.now(), start.pod.node_name, pod
        if pod.ready:
            del self._starting[pod.uid]
        reached = ((pod.node_name and not was_bound, _BOUND, _PLANNED_BOUND), (pod.ready, _STARTUP, _PLANNED_STARTUP))
        for just_now, from_creation, from_plan in reached:
            if just_now and self._per_object:
                from_creation.observe(_seconds(start.created_at, now))
                if start.planned_at:
                    from_plan.observe(_seconds(start.planned_at, now))

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.PodsWaiting):
            now = self._context.now()
            for start in filter(None, (self._starting.get(each.uid) for each in event.pods)):
                if not start.decided:
                    _DECISION.observe(_seconds(start.seen_at, now))
                start.decided, start.planned_at = True, None if event.code == "refused" else start.planned_at or now


def _seconds(since: datetime, now: datetime) -> float:
    return max(0.0, (now - since).total_seconds())
