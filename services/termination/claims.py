"""Sees a deleted NodeClaim's Node and instance off, then lets it go."""

from functools import partial

import structlog
from prometheus_client import Counter

from services.termination.finalizers import release
from services.termination.instances import terminate_instance
from services.termination.turns import start_patch
from shared.model import names
from shared.model.cluster import Node
from shared.model.deleted_pools import awaits_turn, is_standing, needs_turn, pool_reference
from shared.model.karpenter import NodeClaim, NodePool
from shared.runtime.context import Context
from shared.runtime.patches import has_finalizer, metadata_patch
from shared.runtime.work_queue import WorkQueue

logger = structlog.get_logger()
_TERMINATED = Counter(
    "karpenter_nodeclaims_terminated_total", "NodeClaims that were finalised", ["nodepool", "capacity_type", "zone"]
)


class ClaimTerminator:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("nodeclaims", self._reconcile, workers=32)

    async def run(self) -> None:
        view = self._context.view
        view.observe(NodeClaim, lambda claim: self._queue.add(claim.name))
        view.observe(Node, self._on_node)
        await self._queue.run()

    def _on_node(self, node: Node) -> None:
        for claim in self._context.view.claims_with(node.provider_id):
            self._queue.add(claim.name)

    async def _reconcile(self, name: str) -> float | None:
        context, claim = self._context, self._context.view.get(NodeClaim, name)
        if not (claim and claim.deleting and has_finalizer(claim) and self._context.view.owns(claim.node_class_ref)):
            return None
        if await self._awaits_turn(claim):
            return None
        since = claim.metadata.deletion_timestamp or context.now()
        if not (claim := await context.effects.edit(claim, partial(start_patch, since=since))):
            return None
        if nodes := await self._nodes_to_drain(claim):
            for node in nodes:
                # Without the finalizer, a Node would go undrained.
                if not node.deleting and await context.effects.edit(node, partial(metadata_patch, finalizer=True)):
                    await context.effects.delete(node)
            return 5  # their going wakes us sooner
        if (wait := await terminate_instance(context, claim)) is not None:
            return wait
        if await release(context, claim):
            where = (claim.labels.get(key, "") for key in (names.CAPACITY_TYPE, names.ZONE))
            _TERMINATED.labels(claim.pool_name, *where).inc()
            logger.info("finalised a NodeClaim", claim=name)
        return None

    async def _awaits_turn(self, claim: NodeClaim) -> bool:
        """That its pool still stands is read live: the view may hear of the claim's deletion first."""
        if not (needs_turn(claim) and (pool := pool_reference(claim))):
            return False
        context = self._context
        return awaits_turn(claim, context.view) or not is_standing(await context.kube.get(NodePool, pool.name), pool)

    async def _nodes_to_drain(self, claim: NodeClaim) -> list[Node]:
        """Those that registration has reached. That there are none is read live, as the instance goes next."""
        seen = list(self._context.view.nodes_with(claim.provider_id))
        if nodes := [node for node in seen if has_finalizer(node)]:
            return nodes
        for name in {claim.status.node_name, *(node.name for node in seen)} - {""}:
            live = await self._context.kube.get(Node, name)
            if live and live.provider_id == claim.provider_id and (has_finalizer(live) or claim.status.node_name):
                nodes.append(live)
        return nodes
