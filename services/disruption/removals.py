"""Sees each removal in the log through: taint, wait, check live, delete. After a crash it starts from the top."""

import asyncio
from dataclasses import replace

import structlog
from prometheus_client import Counter

from services.disruption.blockers import blocker_of, nominees
from services.disruption.marks import mark, unmark
from services.disruption.pod_activity import PodActivity
from shared.events import types as ev
from shared.events.fleet import Machine, budget_left, by_pool, fleet
from shared.events.state import Removal
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim, NodePool
from shared.runtime.context import Context
from shared.runtime.cordon import settled_at
from shared.runtime.kube_events import Notice
from shared.runtime.work_queue import WorkQueue

_WATCH_SECONDS = 30  # a claim's going wakes us sooner

logger = structlog.get_logger()
_DECISIONS = Counter(
    "karpenter_voluntary_disruption_decisions_total",
    "Removals carried out",
    ["decision", "reason", "consolidation_type"],
)


class Removals:
    def __init__(self, context: Context, activity: PodActivity) -> None:
        self._context, self._activity = context, activity
        self._queue = WorkQueue("removals", self._advance, workers=64)
        self._starting = asyncio.Lock()

    async def run(self) -> None:
        self._context.fold.on_event(self._on_event)
        self._context.view.on_change(NodeClaim, self._on_claim)
        for decision in self._context.state.removals:
            self._queue.add(decision)
        await self._queue.run()

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.RemovalDecided):
            self._queue.add(event.decision)

    def _on_claim(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if old and not new and (decision := self._context.state.removal_of.get(old.name)):
            self._queue.add(decision)

    async def _advance(self, decision: str) -> float | None:
        context, removal = self._context, self._context.state.removals.get(decision)
        if removal is None:
            return None
        (target,) = removal.decided.targets
        claim = await context.kube.get(NodeClaim, target.claim)
        if claim is None or claim.uid != target.claim_uid:
            if removal.started:
                await context.gate.record(ev.RemovalEnded(decision, "completed"))
                return None
            return await self._call_off(removal, None, None, "the NodeClaim went for another reason")
        if claim.deleting:
            return _WATCH_SECONDS

        node = await context.kube.get(Node, target.node)
        if node is None or node.provider_id != claim.provider_id:
            return await self._call_off(removal, claim, None, "the Node is gone")
        if not context.fold.log.reachable:  # nothing can be launched either, so let pods use the node meanwhile
            await unmark(context, claim, node)
            return 2
        if not (node := await mark(context, claim, node, removal.decided.reason)):
            return 0
        if (settled := settled_at(node)) and context.now() < settled:
            return context.seconds_until(settled)
        return await self._delete_if_still_right(removal, claim, node)

    async def _delete_if_still_right(self, removal: Removal, claim: NodeClaim, node: Node) -> float | None:
        context, decided = self._context, removal.decided
        if not await context.feed.confirm():
            return await self._call_off(removal, claim, node, "the view of the cluster is not fresh")
        pods = nominees(context.view)[node.name] + await context.kube.pods_on(node.name)
        member = Machine(claim, context.state.claims.get(claim.name), node, in_removal=True)
        if blocker := blocker_of(member, pods, context.view, self._activity, context.now()):
            return await self._call_off(removal, claim, node, blocker.message)
        async with self._starting:
            if within_budget := removal.started or self._within_budget(removal, claim):
                await context.gate.record(
                    ev.RemovalStarted(decided.decision),
                    ev.ClaimDeleting(claim.name, decided.reason.lower(), f"decision {decided.decision}"),
                )
        if not within_budget:
            return await self._call_off(removal, claim, node, "the NodePool's budget no longer allows it")

        await context.effects.delete(claim)
        _DECISIONS.labels("delete", decided.reason.lower(), "empty").inc()
        logger.info("removing a node", decision=decided.decision, node=node.name, reason=decided.reason)
        for about in (node, claim):
            context.effects.notify(about, Notice("DisruptionTerminating", f"{decided.reason}: {decided.message}"))
        return _WATCH_SECONDS

    def _within_budget(self, removal: Removal, claim: NodeClaim) -> bool:
        """The budget may have shrunk since the gate admitted this. Removals that have not started give way."""
        context, state = self._context, self._context.state
        members = [
            replace(each, in_removal=each.in_removal and state.removals[state.removal_of[each.name]].started)
            for each in by_pool(fleet(context.view, state))[claim.pool_name]
        ]
        pool = context.view.get(NodePool, claim.pool_name)
        return pool is not None and budget_left(pool, members, removal.decided.reason, context.now()) > 0

    async def _call_off(self, removal: Removal, claim: NodeClaim | None, node: Node | None, why: str) -> float | None:
        context = self._context
        # What we hold may be older than our own marks.
        await unmark(context, claim and await context.kube.get(NodeClaim, claim.name), node)
        await context.gate.record(ev.RemovalEnded(removal.decided.decision, "called_off", why))
        logger.info("called off a removal", decision=removal.decided.decision, why=why)
        return None
