"""Karpenter's metrics of repairs and reboots."""

from collections import Counter as Tally
from collections.abc import Iterable
from datetime import datetime

from prometheus_client import Counter, Histogram
from pydantic.alias_generators import to_snake

from services.disruption.health import Health
from shared.events import types as ev
from shared.events.fleet import machine
from shared.model import names
from shared.runtime.context import Context
from shared.runtime.exposition import Gauges, expose, labels

_BUCKETS = [10 * 2**power for power in range(8)]
_DISRUPTED = Counter(
    "karpenter_nodeclaims_unhealthy_disrupted_total",
    "NodeClaims that were deleted as unhealthy",
    ["condition", "nodepool", "capacity_type", "image_id"],
)
_REBOOTS = Counter("karpenter_nodes_reboots_total", "Reboots that ended", ["result"])
_DURATION = Histogram("karpenter_nodes_reboot_duration_seconds", "With its drain", ["result"], buckets=_BUCKETS)
_RECOVERY = Histogram("karpenter_nodes_reboot_recovery_duration_seconds", "From the call to Ready", buckets=_BUCKETS)


class RepairMetrics:
    def __init__(self, context: Context, health: Health) -> None:
        self._context, self._health = context, health
        self._steps: dict[str, list[datetime]] = {}  # by claim: when its reboot was planned, and issued

    async def run(self) -> None:
        self._context.fold.on_recorded(self._on_recorded)
        await expose(self._gauges)

    async def _gauges(self) -> Iterable[Gauges]:
        blocked = Tally(
            labels(nodepool=each.nodepool, reason=each.kept.causes[0].code)
            for each in self._context.state.claims.values()
            if each.kept and each.kept.reason == "Unhealthy" and each.kept.causes
            if each.kept.causes[0].code != "fault_tolerated"
        )
        return [Gauges("karpenter_nodeclaims_unhealthy_blocked", "Due for repair, but kept", blocked.items())]

    def _on_recorded(self, recorded: ev.Recorded) -> None:
        match recorded.event:
            case ev.ClaimDeleting(claim=name, reason="unhealthy"):
                self._count_deletion(name)
            case ev.RebootPlanned(claim=name):
                self._steps[name] = [recorded.at]
            case ev.RebootIssued(claim=name) if name in self._steps:
                self._steps[name].append(recorded.at)
            case ev.RebootEnded(claim=name, outcome=outcome):
                _REBOOTS.labels(outcome).inc()
                if steps := self._steps.pop(name, None):  # else it began under another leader
                    _DURATION.labels(outcome).observe((recorded.at - steps[0]).total_seconds())
                    if outcome == "succeeded":
                        _RECOVERY.observe((recorded.at - steps[-1]).total_seconds())
            case ev.ClaimClosed(claim=name):
                self._steps.pop(name, None)

    def _count_deletion(self, name: str) -> None:
        if member := machine(self._context.view, self._context.state, name):
            claim, condition = member.claim, next((each.type for _, each in self._health.faults(member.node)), "")
            capacity_type = claim.labels.get(names.CAPACITY_TYPE, "")
            _DISRUPTED.labels(to_snake(condition), claim.pool_name, capacity_type, claim.status.image_id).inc()
