"""The conditions of claims, pools, Nodes, node classes and buffers: `operator_<kind>_*`, and an Event per change."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import cache, partial
from typing import NamedTuple

from prometheus_client import Counter, Histogram

from shared.model import conditions, names
from shared.model.buffers import CapacityBuffer
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.meta import Condition
from shared.model.providers import NodeClass
from shared.runtime.context import Context
from shared.runtime.exposition import Gauges, labels
from shared.runtime.kube_events import Notice

Tracked = NodeClaim | NodePool | Node | NodeClass | CapacityBuffer

_BUCKETS = [2.0**power for power in range(-1, 14)]


class _Meters(NamedTuple):
    transitions: Counter
    stays: Histogram
    terminations: Histogram


def _prefix(kind: type[Tracked]) -> str:
    return f"operator_{kind.KIND.lower()}"


@cache
def _meters(prefix: str) -> _Meters:
    condition = f"{prefix}_status_condition"
    return _Meters(
        Counter(f"{condition}_transitions_total", "Changes of status", ["type", "status", "reason"]),
        Histogram(
            f"{condition}_transition_seconds", "How long a status had lasted", ["type", "status"], buckets=_BUCKETS
        ),
        Histogram(f"{prefix}_termination_duration_seconds", "From its deletion until it was gone", buckets=_BUCKETS),
    )


class Statuses:
    def __init__(self, context: Context, gated: Iterable[type[Tracked]]) -> None:
        self._context = context
        self._kinds: tuple[type[Tracked], ...] = (NodeClaim, NodePool, Node, context.view.class_kind, *gated)

    def listen(self) -> None:
        for kind in self._kinds:
            self._context.view.on_change(kind, partial(self._on_change, _meters(_prefix(kind))))

    def gauges(self) -> Iterator[Gauges]:
        for kind in self._kinds:
            prefix, ours = _prefix(kind), list(filter(self._is_ours, self._context.view.all(kind)))
            present = ((text, 1) for text, _ in _conditions(ours))
            yield Gauges(f"{prefix}_status_condition_count", "Always 1", present)
            ages = ((text, self._since(each.last_transition_time)) for text, each in _conditions(ours))
            yield Gauges(f"{prefix}_status_condition_current_status_seconds", "How long the status has lasted", ages)
            going = ((_labels(each), self._since(each.metadata.deletion_timestamp)) for each in ours if each.deleting)
            yield Gauges(f"{prefix}_termination_current_time_seconds", "Since its deletion", going)

    def _is_ours(self, found: Tracked) -> bool:
        view = self._context.view
        if isinstance(found, Node):
            return view.class_label in found.labels
        return not isinstance(found, NodeClaim | NodePool) or view.owns(found.node_class_ref)

    def _since(self, moment: datetime | None) -> float:
        return max(0.0, (self._context.now() - moment).total_seconds()) if moment else 0

    def _on_change(self, meters: _Meters, old: Tracked | None, new: Tracked | None) -> None:
        if not (old and self._is_ours(new or old)):
            return
        if new is None:
            if old.deleting:
                meters.terminations.observe(self._since(old.metadata.deletion_timestamp))
            return
        for after in new.status.conditions:
            before = old.status.condition(after.type)
            if before and before.status == after.status:
                continue
            meters.transitions.labels(after.type, after.status, after.reason).inc()
            if before:
                meters.stays.labels(before.type, before.status).observe(self._since(before.last_transition_time))
                change = f"{after.type} went from {before.status} to {after.status}"
                message = ": ".join(filter(None, (change, after.message or after.reason)))
                routine = after.status == "True" and (before.status == "Unknown" or after.type == conditions.READY)
                self._context.effects.notify(new, Notice(after.type, message, quiet_for=timedelta(), routine=routine))


def _labels(found: Tracked) -> str:
    pool = found.labels.get(names.NODEPOOL, "")
    return labels(namespace=found.metadata.namespace, name=found.name, karpenter_sh_nodepool=pool)


def _conditions(objects: list[Tracked]) -> Iterator[tuple[str, Condition]]:
    for found in objects:
        own = _labels(found)
        for each in found.status.conditions:
            yield own + labels(type=each.type, status=each.status, reason=each.reason), each
