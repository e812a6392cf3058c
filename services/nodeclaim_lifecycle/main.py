"""Wires nodeclaim-lifecycle."""

from services.nodeclaim_lifecycle.claims import Claims
from services.nodeclaim_lifecycle.costs import CostRecorder
from services.nodeclaim_lifecycle.garbage import GarbageCollector
from services.nodeclaim_lifecycle.metrics.reporter import Reporter
from services.nodeclaim_lifecycle.onlooker import Onlooker
from services.nodeclaim_lifecycle.opening import Opener
from services.nodeclaim_lifecycle.overlays import OverlayStatus
from services.nodeclaim_lifecycle.pools import Pools
from services.nodeclaim_lifecycle.settings import LifecycleSettings
from services.nodeclaim_lifecycle.standing import Standings
from shared.model.buffers import CapacityBuffer
from shared.model.cluster import DaemonSet, Node
from shared.model.dra import ResourceSlice
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.pods import PodRecord
from shared.model.policy import ClusterPolicy
from shared.runtime.facts import overlay_kinds
from shared.runtime.service import Process, run_service


async def start(process: Process[LifecycleSettings]) -> None:
    devices = () if process.settings.ignore_dra_requests else (ResourceSlice,)
    overlays = overlay_kinds(process.settings.feature_gates)
    buffers = (CapacityBuffer,) if process.settings.feature_gates.capacity_buffer else ()
    context, _ = await process.lead_with_view(
        [NodePool, NodeClaim, ClusterPolicy, Node, DaemonSet, PodRecord, *devices, *overlays, *buffers]
    )
    costs = CostRecorder(context, process.settings.cost_sample_interval)
    process.spawn(costs.run())
    if process.settings.observe:
        process.spawn(Onlooker(context).run())
        return
    per_object = not process.settings.disable_cluster_state_observability
    process.spawn(Reporter(context, lambda: costs.latest, buffers, per_object=per_object).run())
    if overlays:
        process.spawn(OverlayStatus(context).run())
    pools, garbage = Pools(context), GarbageCollector(context, process.settings)
    claims = Claims(context, process.settings, pools)
    process.spawn(pools.run(), claims.run(), Standings(context).run(), Opener(context).run())
    process.spawn(garbage.sweeper.run(), garbage.lost_claims.run(), garbage.orphans.run())


def main() -> None:
    run_service("nodeclaim-lifecycle", LifecycleSettings, start)
