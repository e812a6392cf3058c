"""Gets a claim its instance."""

import structlog

from services.nodeclaim_lifecycle.steps import Step, shortened
from shared.events import types as ev
from shared.model import conditions
from shared.model.karpenter import NodeClaim
from shared.model.quantities import format_resources
from shared.runtime.cloud import CloudError
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice
from shared.runtime.patches import metadata_patch

logger = structlog.get_logger()


async def launch(context: Context, claim: NodeClaim) -> Step | None:
    """Returns None if the claim is gone or given up. The claim's UID is the idempotency key, so repeats are safe."""
    await context.gate.record(ev.LaunchRequested(claim.name, claim.uid))
    try:
        instance = await context.effects.launch(claim)
    except CloudError as error:
        if error.kind == "fenced":  # the claim is our successor's now, and nothing is wrong with it
            raise
        return await _failed(context, claim, error)
    await context.gate.try_record(ev.ClaimLaunched(claim.name, instance.provider_id, instance.purchase))
    logger.info("launched", claim=claim.name, provider_id=instance.provider_id, type=instance.purchase.instance_type)

    labelled = await context.effects.edit(
        claim, lambda live: metadata_patch(live, {**instance.labels, **live.labels}, instance.annotations)
    )
    status = {
        "providerID": instance.provider_id,
        "imageID": instance.image_id or None,
        "capacity": format_resources(instance.capacity),
        "allocatable": format_resources(instance.allocatable),
    }
    return Step(labelled, conditions.true(conditions.LAUNCHED), status) if labelled else None


async def _failed(context: Context, claim: NodeClaim, error: CloudError) -> Step | None:
    message = shortened(error.message)
    logger.warning("a launch failed", claim=claim.name, kind=error.kind, error=message)
    if error.kind == "insufficient_capacity":
        context.effects.notify(claim, Notice("InsufficientCapacityError", message, warning=True))
    if error.kind in ("insufficient_capacity", "nodeclass_not_ready"):
        await context.delete_claim(claim, error.kind, message)
        return None

    condition = conditions.unknown(conditions.LAUNCHED, error.reason or "LaunchFailed", message)
    before = claim.status.condition(conditions.LAUNCHED)
    if not before or before.reason != condition.reason:
        await context.gate.try_record(ev.LaunchFailed(claim.name, condition.reason, message))
    if error.kind == "unavailable":  # the cloud was not troubled, so there is no need to back off
        return Step(claim, condition, retry_after_seconds=1)
    return Step(claim, condition, back_off=True)
