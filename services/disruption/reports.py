"""Tells of each removal's course in Karpenter's counters and Events."""

from prometheus_client import Counter

from shared.events import types as ev
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim, NodePool
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice

_PREFIX, _LABELS = "karpenter_voluntary_disruption", ["decision", "reason", "consolidation_type"]
_DECISIONS = Counter(f"{_PREFIX}_decisions_total", "Removals carried out", _LABELS)
_BY_POOL = Counter(f"{_PREFIX}_decisions_by_nodepool_total", "Removals carried out", ["nodepool", *_LABELS])
_FAILED = Counter(f"{_PREFIX}_queue_failures_total", "Removals that failed, and were rolled back", _LABELS)
_CALLED_OFF = Counter(f"{_PREFIX}_failed_validations_total", "Removals that were no longer right", _LABELS[2:])
_BACKOFFS = Counter(f"{_PREFIX}_drift_backoffs_total", "Failures that paused a drift roll", ["nodepool"])


class Reports:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._open: dict[str, ev.RemovalDecided] = {}  # the fold has dropped a removal by the time we hear of its end
        self._failed: set[str] = set()

    async def run(self) -> None:
        self._open = {decision: each.decided for decision, each in self._context.state.removals.items()}
        self._context.fold.on_event(self._on_event)
        self._context.view.on_change(NodeClaim, self._on_claim)

    def _on_event(self, event: ev.Event) -> None:
        match event:
            case ev.RemovalDecided():
                self._open[event.decision] = event
                if event.reason == "Underutilized":
                    self._tell(event, Notice("ConsolidationCandidate", event.message))
            case ev.RemovalStarted() if decided := self._open.get(event.decision):
                self._on_start(decided)
            case ev.RemovalFailed() if decision := self._context.state.removal_of.get(event.claim):
                self._failed.add(decision)
            case ev.RemovalEnded() if decided := self._open.pop(event.decision, None):
                if event.outcome == "called_off":
                    self._on_call_off(decided, event.message)
                self._failed.discard(event.decision)

    def _on_start(self, decided: ev.RemovalDecided) -> None:
        _DECISIONS.labels(*_labels(decided)).inc()
        for name in sorted({each.nodepool for each in decided.targets}):
            _BY_POOL.labels(name, *_labels(decided)).inc()
            pool = self._context.view.get(NodePool, name)
            if pool and decided.reason == "Underutilized" and pool.spec.disruption.consolidation_policy == "Balanced":
                self._tell(decided, Notice("ConsolidationApproved", decided.message))

    def _on_call_off(self, decided: ev.RemovalDecided, why: str) -> None:
        labels = _labels(decided)
        if decided.decision in self._failed:
            _FAILED.labels(*labels).inc()
            if decided.reason == "Drifted":  # no such move spans pools
                _BACKOFFS.labels(decided.targets[0].nodepool).inc()
        elif consolidation_type := labels[2]:
            _CALLED_OFF.labels(consolidation_type).inc()
            self._tell(decided, Notice("ConsolidationRejected", why))

    def _on_claim(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        decided = self._open.get(self._context.state.replacement_of.get(new.name, "")) if new else None
        if new and decided and not (new.initialized or new.deleting):
            reason = "DisruptionWaitingReadiness" if new.provider_id else "DisruptionLaunching"
            message = f"pods move here once it is initialised; {decided.reason}: {decided.message}"
            self._context.effects.notify(new, Notice(reason, message))

    def _tell(self, decided: ev.RemovalDecided, notice: Notice) -> None:
        view = self._context.view
        for each in decided.targets:
            for about in filter(None, (view.get(Node, each.node), view.get(NodeClaim, each.claim))):
                self._context.effects.notify(about, notice)


def _labels(decided: ev.RemovalDecided) -> tuple[str, str, str]:
    kinds = {"Empty": "empty", "Underutilized": "multi" if len(decided.targets) > 1 else "single"}
    return "replace" if decided.replacements else "delete", decided.reason.lower(), kinds.get(decided.reason, "")
