"""When a pod last came to, or left, each node. It is kept on the NodeClaim, so a restart does not reset the clocks."""

from datetime import UTC, datetime, timedelta

from shared.events.fleet import Machine, machine
from shared.model import conditions
from shared.model.cluster import Node
from shared.model.durations import NEVER, parse_duration
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.meta import Json, timestamp
from shared.model.pods import PodRecord
from shared.runtime.context import Context
from shared.runtime.work_queue import WorkQueue

_WRITE_DELAY_SECONDS = 5  # so that a busy node's pod events share one write


def consolidate_after(pool: NodePool) -> timedelta | None:
    """None if the pool's nodes are never consolidated."""
    setting = pool.spec.disruption.consolidate_after
    try:
        return None if pool.static or setting == NEVER else parse_duration(setting)
    except ValueError:  # centuries: as good as never
        return None


class PodActivity:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("pod-activity", self._write_status, workers=4)
        self._last_event: dict[str, datetime] = {}  # by node name
        for claim in context.view.all(NodeClaim):
            # It emptied while nobody watched, and that may have been a moment ago.
            if claim.initialized and self._is_empty(claim) and not claim.status.is_true(conditions.EMPTY):
                self._last_event[claim.status.node_name] = context.now()
        context.view.on_change(PodRecord, self._on_pod)
        context.view.on_change(Node, self._on_node)

    async def run(self) -> None:
        view = self._context.view
        view.observe(NodeClaim, lambda claim: self._queue.add(claim.name, after=_WRITE_DELAY_SECONDS))
        view.on_change(NodePool, self._on_pool)
        await self._queue.run()

    def last_event(self, claim: NodeClaim) -> datetime | None:
        known = (self._last_event.get(claim.status.node_name), claim.status.last_pod_event_time)
        return max(filter(None, known), default=None)

    def consolidatable_at(self, member: Machine, pool: NodePool) -> datetime | None:
        wait, since = consolidate_after(pool), member.initialized_at
        if wait is None or since is None:
            return None
        return (self.last_event(member.claim) or since) + wait

    def _on_pod(self, old: PodRecord | None, new: PodRecord | None) -> None:
        pod = new or old
        if pod and pod.node_name and not (pod.daemon or pod.static) and _presence(old) != _presence(new):
            node = self._context.view.get(Node, pod.node_name)
            if node and (claim := self._context.view.claim_of(node)):
                self._last_event[node.name] = self._context.now()
                self._queue.add(claim.name, after=_WRITE_DELAY_SECONDS)

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if old and not new:
            self._last_event.pop(old.name, None)

    def _on_pool(self, old: NodePool | None, new: NodePool | None) -> None:
        if new and not (old and old.spec == new.spec):
            for claim in self._context.view.all(NodeClaim):
                if claim.pool_name == new.name:
                    self._queue.add(claim.name)

    def _is_empty(self, claim: NodeClaim) -> bool:
        return not any(pod.reschedulable for pod in self._context.view.pods_on(claim.status.node_name))

    async def _write_status(self, name: str) -> float | None:
        context, member = self._context, machine(self._context.view, self._context.state, name)
        pool = context.view.get(NodePool, member.claim.pool_name) if member else None
        if not (member and pool and member.claim.initialized) or member.deleting:
            return None
        if not context.feed.is_fresh():
            return _WRITE_DELAY_SECONDS
        now, due, last_event = context.now(), self.consolidatable_at(member, pool), self.last_event(member.claim)
        holding = {conditions.EMPTY: self._is_empty(member.claim), conditions.CONSOLIDATABLE: bool(due and due <= now)}

        def change(live: NodeClaim) -> Json:
            wanted = [conditions.true(each) for each, holds in holding.items() if holds]
            cleared = [each for each, holds in holding.items() if not holds]
            fields = conditions.conditions_patch(live.status, wanted, live.metadata.generation, now, cleared)
            stored = live.status.last_pod_event_time or datetime.min.replace(tzinfo=UTC)
            if last_event and last_event.replace(microsecond=0) > stored:
                fields["lastPodEventTime"] = timestamp(last_event)
            return fields

        await context.effects.edit_status(member.claim, change)
        return context.seconds_until(due) if due and due > now else None


def _presence(pod: PodRecord | None) -> tuple[bool, bool]:
    """It changes when a pod is bound, starts to end, or ends. A StatefulSet's pod counts until it has gone."""
    return (pod.active, pod.reschedulable) if pod and pod.node_name else (False, False)
