"""Puts the metrics together."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from services.nodeclaim_lifecycle.metrics.claims import ClaimCounts
from services.nodeclaim_lifecycle.metrics.nodes import node_gauges
from services.nodeclaim_lifecycle.metrics.pods import PodTimes, pod_states
from services.nodeclaim_lifecycle.metrics.pools import budget_gauges, cost_gauges, pool_gauges
from services.nodeclaim_lifecycle.metrics.statuses import Statuses, Tracked
from shared.events.fleet import by_pool, fleet
from shared.events.types import Costs
from shared.model.cluster import Node
from shared.runtime.context import Context
from shared.runtime.exposition import Gauges, expose, labels
from shared.runtime.vitals import VERSION


class Reporter:
    def __init__(
        self, context: Context, costs: Callable[[], Costs | None], gated: Iterable[type[Tracked]], *, per_object: bool
    ) -> None:
        self._context, self._costs, self._per_object = context, costs, per_object
        self._pod_times, self._statuses = PodTimes(context, per_object), Statuses(context, gated)

    async def run(self) -> None:
        ClaimCounts(self._context).listen()
        self._pod_times.listen()
        if self._per_object:
            self._statuses.listen()
        await expose(self.gauges)

    async def gauges(self) -> Iterable[Gauges]:
        view, now = self._context.view, self._context.now()
        members = by_pool(fleet(view, self._context.state))
        always = chain(self._overall(), budget_gauges(view, members, now))
        if not self._per_object:
            return always
        return chain(
            always,
            pool_gauges(view, members),
            cost_gauges(view, self._costs()),
            node_gauges(view, now),
            self._statuses.gauges(),
            self._pod_times.gauges(),
            [pod_states(view)],
        )

    def _overall(self) -> Iterator[Gauges]:
        view, now = self._context.view, self._context.now()
        stale_for = max(0, (now - (view.fresh_until or now)).total_seconds())
        yield Gauges("karpenter_build_info", "Always 1", [(labels(version=f"joiner-{VERSION}"), 1)])
        yield Gauges("karpenter_cluster_state_node_count", "Nodes in the view", [("", len(view.all(Node)))])
        yield Gauges("karpenter_cluster_state_synced", "1 while the view is fresh", [("", int(view.is_fresh(now)))])
        yield Gauges("karpenter_cluster_state_unsynced_time_seconds", "Since the view went stale", [("", stale_for)])
