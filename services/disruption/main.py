"""Wires disruption."""

from services.disruption.emptiness import Emptiness
from services.disruption.marks import StrayMarks
from services.disruption.pod_activity import PodActivity
from services.disruption.removals import Removals
from shared.model.cluster import Node, PodDisruptionBudget
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.pods import PodRecord
from shared.runtime.service import Process, run_service
from shared.runtime.settings import Settings


async def start(process: Process[Settings]) -> None:
    context, _ = await process.lead_with_view([NodePool, NodeClaim, Node, PodDisruptionBudget, PodRecord])
    activity = PodActivity(context)
    process.spawn(
        activity.run(),
        Removals(context, activity).run(),
        StrayMarks(context).run(),
        Emptiness(context, activity).run(),
    )


def main() -> None:
    run_service("disruption", Settings, start)
