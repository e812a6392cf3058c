"""Deletes the claims that a static pool has beyond its replicas. Budgets and windows do not apply; a pause does."""

from collections.abc import Sequence
from datetime import datetime

from services.disruption.reviews import eviction_cost
from shared.events import types as ev
from shared.events.fleet import Machine, by_pool, fleet
from shared.model import names
from shared.model.halts import why_paused
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.view import ClusterView
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice
from shared.runtime.static_pools import StaticPoolQueue

SCALED_DOWN = "scaled_down"
_RECHECK_SECONDS = 60


class ScaleDown:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = StaticPoolQueue("scale-down", context.view, self._scale_down, workers=4)

    async def run(self) -> None:
        view, queue = self._context.view, self._queue
        view.on_change(NodeClaim, lambda old, new: queue.wake(new.pool_name) if new and not old else None)
        self._context.fold.on_event(self._on_event)
        await queue.run()

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.RemovalEnded | ev.ClaimPlanned | ev.ClaimAdopted):  # the log may lag the view
            self._queue.wake_all()

    async def _scale_down(self, name: str) -> float | None:
        context = self._context
        if not context.view.get(NodePool, name):
            return None
        if not (context.feed.is_fresh() and context.fold.log.reachable):
            return 2
        if self._surplus(name):
            if not await context.feed.confirm():
                return 2
            await context.fold.catch_up()
            if surplus := self._surplus(name):
                # Recorded first, so that a lagging view or a restart cannot choose others as well.
                message = f"NodePool {name} has more nodes than replicas"
                await context.gate.record(*(ev.ClaimDeleting(each.name, SCALED_DOWN, message) for each in surplus))
        for each in self._members(name):
            deletion = each.history.deletion if each.history else None
            if deletion and deletion.reason == SCALED_DOWN and not each.deleting:
                await context.effects.delete(each.claim)
                context.effects.notify(each.claim, Notice("ScaledDown", deletion.message))
        return _RECHECK_SECONDS

    def _members(self, name: str) -> list[Machine]:
        return by_pool(fleet(self._context.view, self._context.state))[name]

    def _surplus(self, name: str) -> list[Machine]:
        """Those of them that can go now. A claim that is yet to be created or logged keeps its place in the order."""
        context, pool = self._context, self._context.view.get(NodePool, name)
        if not pool or pool.deleting:
            return []
        chosen = surplus_of(pool, self._members(name), context.view, context.now())
        if (pause := why_paused(context.view, pool)) and any(each.node for each in chosen):
            context.effects.notify(pool, Notice("DisruptionBlocked", f"its scale-down waits: {pause}", cause=pause))
        return [each for each in chosen if each.claim.uid and each.history and not (pause and each.node)]


def surplus_of(pool: NodePool, members: Sequence[Machine], view: ClusterView, now: datetime) -> list[Machine]:
    staying = [each for each in members if not (each.going or (each.history and each.history.deletion))]
    if pool.spec.replicas is None or len(staying) <= pool.spec.replicas:
        return []
    return sorted(staying, key=lambda each: _stake(each, view, now))[: len(staying) - pool.spec.replicas]


def _stake(member: Machine, view: ClusterView, now: datetime) -> tuple[bool, bool, bool, bool, float, str]:
    """The least goes first."""
    claim, pods = member.claim, view.pods_on(member.node.name if member.node else "")
    protected = any(pod.active and pod.protected(now) for pod in pods) or bool(member.vetoing(names.DO_NOT_DISRUPT))
    born, end = claim.metadata.creation_timestamp, claim.expires_at
    life_left = max(0.0, (end - now) / (end - born)) if born and end and end > born else 1
    occupied, usable = any(pod.reschedulable for pod in pods), claim.initialized and member.node and member.node.ready
    return member.launched, protected, occupied, bool(occupied or usable), eviction_cost(pods) * life_left, member.name
