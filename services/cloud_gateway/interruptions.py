"""Starts the drain of a node that the cloud is about to take back."""

import structlog

from services.cloud_gateway.provider import Interruption, Provider
from shared.model import names
from shared.model.karpenter import NodeClaim
from shared.model.meta import Json, timestamp
from shared.runtime.context import Context
from shared.runtime.kube import KubeError
from shared.runtime.patches import metadata_patch

logger = structlog.get_logger()


async def handle_interruptions(context: Context, provider: Provider) -> float:
    for interruption in await provider.interruptions():
        for claim in list(context.view.claims_with(interruption.provider_id)):
            try:
                await _evacuate(context, claim, interruption)
            except KubeError as error:  # the others have no time to lose, and this one comes round again
                logger.error("cannot start the drain of an interrupted node", claim=claim.name, error=str(error))
    return 1


async def _evacuate(context: Context, claim: NodeClaim, interruption: Interruption) -> None:
    """The reclaim time is the drain's deadline, so that every pod gets its SIGTERM in time."""

    def bring_deadline_forward(live: NodeClaim) -> Json:
        deadline = min(filter(None, (live.drain_deadline, interruption.reclaim_at)))
        return metadata_patch(live, annotations={names.TERMINATION_TIMESTAMP: timestamp(deadline)})

    if await context.effects.edit(claim, bring_deadline_forward) and not claim.deleting:
        message = f"the cloud takes its instance back at {timestamp(interruption.reclaim_at)}"
        await context.delete_claim(claim, "interrupted", message)
