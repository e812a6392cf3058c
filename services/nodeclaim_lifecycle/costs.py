"""Writes the fleet's cost to the log, when it has changed and no more often than is set."""

from datetime import timedelta

from msgspec.structs import replace

from shared.capacity.costs import Meter, changes_load
from shared.capacity.market import MarketReader
from shared.events import types as ev
from shared.events.fleet import fleet
from shared.model.cluster import DaemonSet, Node
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.overlays import NodeOverlay
from shared.model.pods import PodRecord
from shared.runtime.context import Context
from shared.runtime.work_queue import periodic

MOST_NAMESPACES, OTHER_NAMESPACES = 200, "(other)"
_PRICE_CHECK_SECONDS = 600  # nothing tells us when the catalog changes
_RETRY_SECONDS = 10
_GRACE = timedelta(minutes=5)  # for a restart, or a view that is briefly stale


class CostRecorder:
    """The context's view must hold NodePools, NodeClaims, Nodes, DaemonSets and pods. It writes only to the log."""

    def __init__(self, context: Context, interval: timedelta) -> None:
        self._context, self._interval = context, interval
        self._meter, self._market = Meter(context.view), MarketReader(context.cloud, context.view)
        self._queue = periodic("costs", self._sample)
        self._not_before = context.now()
        self.latest: ev.Costs | None = None

    async def run(self) -> None:
        view = self._context.view
        for kind in (NodePool, NodeOverlay, NodeClaim, Node, DaemonSet):
            view.on_change(kind, lambda *_: self._wake())
        view.on_change(PodRecord, lambda old, new: self._wake() if changes_load(old, new) else None)
        await self._queue.run()

    def _wake(self) -> None:
        self._queue.add(after=self._context.seconds_until(self._not_before))

    async def _sample(self) -> float:
        context = self._context
        if wait := context.seconds_until(self._not_before):
            return wait
        market = await self._market.read()
        if not (market and context.feed.is_fresh()):
            self._not_before = context.now() + timedelta(seconds=_RETRY_SECONDS)
            return _RETRY_SECONDS
        self._not_before = context.now() + self._interval
        self.latest = costs = _bounded(await self._meter.costs(fleet(context.view, context.state), market.catalog))
        # The log is asked, since it also knows of a predecessor's sample, and of one whose reply was lost.
        latest = await context.fold.log.find(type_name=ev.CostSampled.__name__, newest_first=True, limit=1)
        before = latest[0].event if latest else None
        changed = costs != before.costs if isinstance(before, ev.CostSampled) else costs.total.nodes > 0
        vouched_until = await context.fold.log.vouched_until(ev.CostSampled)
        lapsed_at = vouched_until if latest and vouched_until and vouched_until < context.now() else None
        if changed or lapsed_at:
            if latest and context.now() < (due := latest[0].at + self._interval) < self._not_before:
                self._not_before = due
                return context.seconds_until(due)
            await context.gate.record(ev.CostSampled(f"{context.now():%Y%m%dT%H%M%S.%fZ}", costs, lapsed_at))
            self._not_before = context.now() + self._interval
        elif not costs.total.nodes:  # a look at no nodes is cheap, and the first one should show soon
            self._not_before = context.now() + timedelta(seconds=1)
        next_look = context.now() + max(self._interval, timedelta(seconds=_PRICE_CHECK_SECONDS))
        await context.fold.log.vouch(ev.CostSampled, next_look + _GRACE)
        return _PRICE_CHECK_SECONDS


def _bounded(costs: ev.Costs) -> ev.Costs:
    ranked = sorted(costs.namespaces.items(), key=lambda each: (-each[1], each[0]))
    if rest := ranked[MOST_NAMESPACES:]:
        other = {OTHER_NAMESPACES: round(sum(usd for _, usd in rest), 6)}
        return replace(costs, namespaces=dict(ranked[:MOST_NAMESPACES]) | other)
    return costs
