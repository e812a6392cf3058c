"""Starts the drain of a node that the cloud is about to take back."""

import asyncio

import structlog

from services.cloud_gateway.provider import Interruption, Provider
from shared.model.karpenter import NodeClaim
from shared.model.meta import Json, timestamp
from shared.runtime.context import Context
from shared.runtime.kube import KubeError
from shared.runtime.patches import deadline_patch

logger = structlog.get_logger()


async def handle_interruptions(context: Context, provider: Provider) -> float:
    await asyncio.gather(*(_handle(context, each) for each in await provider.interruptions()))
    return 1


async def _handle(context: Context, interruption: Interruption) -> None:
    try:
        for claim in list(context.view.claims_with(interruption.provider_id)):
            await _evacuate(context, claim, interruption)
    except KubeError as error:  # the others have no time to lose, and this one comes round again
        logger.error("cannot start the drain of an interrupted node", id=interruption.provider_id, error=str(error))
    else:
        interruption.handled()


async def _evacuate(context: Context, claim: NodeClaim, interruption: Interruption) -> None:
    """The reclaim time is the drain's deadline, so that every pod gets its SIGTERM in time."""
    reclaim_at = interruption.reclaim_at

    def bring_deadline_forward(live: NodeClaim) -> Json:
        return deadline_patch(live, reclaim_at, context.now()) if reclaim_at else {}

    if await context.effects.edit(claim, bring_deadline_forward) and not claim.deleting:
        when = f" at {timestamp(reclaim_at)}" if reclaim_at else ""
        await context.delete_claim(claim, "interrupted", interruption.cause + when)
