"""Counts and times the comings and goings of claims and Nodes, from the log and the view."""

from collections.abc import Callable
from datetime import datetime, timedelta

from prometheus_client import Counter, Histogram
from pydantic.alias_generators import to_snake

from services.nodeclaim_lifecycle.metrics.quantiles import Quantiles
from shared.events import types as ev
from shared.model import conditions, names
from shared.model.cluster import Node
from shared.model.durations import parse_duration
from shared.model.karpenter import NodeClaim, NodePool
from shared.runtime.context import Context

_BY_OTHERS = ("deleted", "node_deleted")
_DISRUPTION_LABELS = ["reason", "nodepool", "capacity_type", "consolidation_policy", "termination_mode"]
_LIFETIME_HOURS = (0.25, 0.5, 0.75, 1, 2, 4, 6, 8, 10, 12, 16, 20, 24, 48, 72, 120, 240, 360, 480, 600, 720)

_CREATED = Counter("karpenter_nodeclaims_created_total", "NodeClaims", ["reason", "nodepool", "min_values_relaxed"])
_DISRUPTED = Counter("karpenter_nodeclaims_disrupted_total", "NodeClaims that Joiner deleted", _DISRUPTION_LABELS)
_PODS_DISRUPTED = Counter("karpenter_pods_disruption_initiated_total", "Pods that then had to move", _DISRUPTION_LABELS)
_PODS_DRAINED = Counter("karpenter_pods_drained_total", "Pods that a drain evicted or deleted", ["reason"])
_REGISTERED = Counter("karpenter_nodes_created_total", "Nodes that registered", ["nodepool", "zone"])
_DRAINED = Counter("karpenter_nodes_drained_total", "Nodes whose drain ended", ["nodepool"])
_CLAIM_TERMINATION = Histogram(
    "karpenter_nodeclaims_termination_duration_seconds",
    "From its deletion until it was gone",
    ["nodepool"],
    buckets=[2**power for power in range(12)],
)
_INSTANCE_TERMINATION = Histogram(
    "karpenter_nodeclaims_instance_termination_duration_seconds",
    "From the call to the cloud until the claim was gone",
    ["nodepool"],
    buckets=[2**power for power in range(11)],
)
_NODE_TERMINATION = Quantiles("karpenter_nodes_termination_duration_seconds", "From deletion to gone", ["nodepool"])
_LIFETIME = Histogram(
    "karpenter_nodes_lifetime_duration_seconds",
    "From its creation until it was gone",
    ["nodepool"],
    buckets=[hours * 3600 for hours in _LIFETIME_HOURS],
)


class ClaimCounts:
    def __init__(self, context: Context) -> None:
        self._context = context

    def listen(self) -> None:
        self._context.fold.on_event(self._on_event)
        self._context.view.on_change(NodeClaim, self._on_claim)
        self._context.view.on_change(Node, self._on_node)

    def _on_event(self, event: ev.Event) -> None:
        state = self._context.state
        if not (isinstance(event, ev.ClaimEvent) and (history := state.claims.get(event.claim))):
            return
        match event:
            case ev.ClaimCreated() if history.manifest:
                removal = state.removals.get(history.decision)
                reason = removal.decided.reason.lower() if removal else "provisioned"
                relaxed = history.manifest.annotations.get(names.MIN_VALUES_RELAXED, "false")
                _CREATED.labels(reason, history.nodepool, relaxed).inc()
            case ev.ClaimDeleting(reason=reason) if reason not in _BY_OTHERS:
                self._count_disruption(reason, history.nodepool, event.claim)
            case ev.PodEvicted():
                removal = state.removals.get(history.deletion.decision) if history.deletion else None
                _PODS_DRAINED.labels(removal.decided.reason if removal else "Forceful Termination").inc()

    def _count_disruption(self, reason: str, pool_name: str, claim_name: str) -> None:
        view = self._context.view
        claim, pool = view.get(NodeClaim, claim_name), view.get(NodePool, pool_name)
        policy = pool.spec.disruption.consolidation_policy if pool and reason in ("empty", "underutilized") else ""
        capacity_type = claim.labels.get(names.CAPACITY_TYPE, "") if claim else ""
        labels = reason, pool_name, capacity_type, to_snake(policy), _termination_mode(claim)
        _DISRUPTED.labels(*labels).inc()
        pods = view.pods_on(claim.status.node_name) if claim else ()
        _PODS_DISRUPTED.labels(*labels).inc(sum(pod.reschedulable for pod in pods))

    def _on_claim(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if not (old and self._context.view.owns(old.node_class_ref)):
            return
        if new is None:
            asked = old.status.condition(conditions.INSTANCE_TERMINATING)
            self._time(_CLAIM_TERMINATION.labels(old.pool_name).observe, old.metadata.deletion_timestamp)
            self._time(
                _INSTANCE_TERMINATION.labels(old.pool_name).observe, asked.last_transition_time if asked else None
            )
            return
        if new.status.is_true(conditions.REGISTERED) and not old.status.is_true(conditions.REGISTERED):
            _REGISTERED.labels(new.pool_name, new.labels.get(names.ZONE, "")).inc()
        if new.status.is_true(conditions.DRAINED) and not old.status.is_true(conditions.DRAINED):
            _DRAINED.labels(new.pool_name).inc()

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if old and not new and self._context.view.class_label in old.labels:
            pool = old.labels.get(names.NODEPOOL, "")
            self._time(_LIFETIME.labels(pool).observe, old.metadata.creation_timestamp)
            self._time(lambda seconds: _NODE_TERMINATION.observe(seconds, pool), old.metadata.deletion_timestamp)

    def _time(self, observe: Callable[[float], None], since: datetime | None) -> None:
        if since:
            observe(max(0.0, (self._context.now() - since).total_seconds()))


def _termination_mode(claim: NodeClaim | None) -> str:
    if not (claim and (grace := claim.spec.termination_grace_period)):
        return "graceful"
    try:
        return "eventual" if parse_duration(grace) > timedelta() else "forceful"
    except ValueError:  # centuries
        return "eventual"
