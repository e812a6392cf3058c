"""Removes claims whose instance has gone, and instances that no claim owns.

The view only names suspects. Each is confirmed live, and the side that is to be deleted is always read first, so a
launch between the two reads is never taken for garbage.
"""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import structlog

from services.nodeclaim_lifecycle.settings import LifecycleSettings
from shared.events import types as ev
from shared.model import conditions
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim, NodeClaimStatus
from shared.model.meta import KubeObject
from shared.model.takeover import settling_seconds
from shared.model.view import ClusterView
from shared.runtime.cloud import NOT_OWNED, CloudError, InstanceRef, InstanceSummary
from shared.runtime.context import Context
from shared.runtime.work_queue import WorkQueue, periodic

_EAGER_SWEEPS, _EAGER_SECONDS = 20, 10  # orphans are likeliest just after a crash

logger = structlog.get_logger()


class _ClaimIdentity(KubeObject, frozen=True):
    """A NodeClaim without its spec, so that one which cannot be read still protects its instance."""

    API_VERSION: ClassVar[str] = NodeClaim.API_VERSION
    KIND: ClassVar[str] = NodeClaim.KIND
    PLURAL: ClassVar[str] = NodeClaim.PLURAL

    status: NodeClaimStatus = NodeClaimStatus()


def _unowned(
    instances: Iterable[InstanceSummary], claims: Iterable[NodeClaim | _ClaimIdentity]
) -> list[InstanceSummary]:
    owners = {claim.status.provider_id or claim.uid for claim in claims}
    return [each for each in instances if each.provider_id not in owners and each.claim_uid not in owners]


def _not_another_clusters(
    suspects: Sequence[InstanceSummary], instances: Iterable[InstanceSummary], view: ClusterView
) -> list[InstanceSummary]:
    """Given another cluster's name, or its kubeconfig, we would take all of that cluster's nodes for garbage."""
    if any(view.nodes_with(each.provider_id) for each in instances):
        return list(suspects)
    if spared := sum(each.registered for each in suspects):
        logger.error("sparing instances without a claim: none is a Node here, so check CLUSTER_NAME", count=spared)
        return []
    return list(suspects)


class GarbageCollector:
    def __init__(self, context: Context, settings: LifecycleSettings) -> None:
        self._context, self._settings = context, settings
        self._sweeps, self._started = 0, context.now()
        self.sweeper = periodic("garbage", self._sweep)
        self.lost_claims = WorkQueue("lost-claims", self._collect_claim, workers=8)
        self.orphans = WorkQueue("orphans", self._collect_orphan, workers=8)

    async def _sweep(self) -> float:
        context = self._context
        if not context.feed.is_fresh():
            return 1
        if settling := settling_seconds(context.view, context.now(), self._started):
            return min(settling, _EAGER_SECONDS)
        claims = [claim for claim in context.view.all(NodeClaim) if _expects_instance(claim, context.view)]
        try:
            instances = [each for each in await context.cloud.instances() if not each.terminating]
        except CloudError as error:
            if error.kind != "unavailable":
                raise
            logger.info("the garbage sweep waits for cloud-gateway", why=error.message)
            return min(self._settings.garbage_collection_interval.total_seconds(), _EAGER_SECONDS)
        alive = {each.provider_id for each in instances}
        for claim in claims:
            if claim.provider_id not in alive:
                self.lost_claims.add(claim.name)
        await self._find_orphans(instances)

        self._sweeps += 1
        interval = self._settings.garbage_collection_interval.total_seconds()
        return min(interval, _EAGER_SECONDS) if self._sweeps < _EAGER_SWEEPS else interval

    async def _collect_claim(self, name: str) -> None:
        context = self._context
        claim = await context.kube.get(NodeClaim, name)
        if not claim or not _expects_instance(claim, context.view) or await context.cloud.exists(claim.provider_id):
            return
        node = await context.kube.get(Node, claim.status.node_name) if claim.status.node_name else None
        if not (node and node.ready):  # a kubelet that answers outranks a cloud that has lost track
            logger.info("collecting a NodeClaim whose instance is gone", claim=name)
            await context.delete_claim(claim, "garbage_collected", f"instance {claim.provider_id} is gone")

    async def _find_orphans(self, instances: Sequence[InstanceSummary]) -> None:
        context = self._context
        old_enough = context.now() - self._settings.orphan_grace_period
        suspects = _unowned((each for each in instances if each.launched_at < old_enough), context.view.all(NodeClaim))
        suspects = _not_another_clusters(suspects, instances, context.view)
        if not suspects:
            return
        for orphan in _unowned(suspects, await context.kube.all(_ClaimIdentity)):
            await context.gate.try_record(ev.OrphanFound(orphan.provider_id))
            self.orphans.add(orphan.provider_id)

    async def _collect_orphan(self, provider_id: str) -> float | None:
        context = self._context
        if not context.feed.is_fresh():
            return 1
        if context.view.claims_with(provider_id):  # its claim was restored while we kept trying
            return None
        logger.info("terminating an instance that no NodeClaim owns", provider_id=provider_id)
        try:
            await context.effects.terminate(InstanceRef(provider_id=provider_id))
        except CloudError as error:
            if error.reason != NOT_OWNED:
                raise
            logger.warning("sparing an instance that is no longer ours", error=error.message)
            return None
        for node in list(context.view.nodes_with(provider_id)):
            await context.effects.delete(node)
        return None


def _expects_instance(claim: NodeClaim, view: ClusterView) -> bool:
    """One that never registered is left to its timeout."""
    return view.owns(claim.node_class_ref) and claim.status.is_true(conditions.REGISTERED) and not claim.deleting
