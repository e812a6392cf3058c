"""Ends a claim's instance."""

from shared.model import conditions
from shared.model.karpenter import NodeClaim
from shared.runtime.cloud import InstanceRef
from shared.runtime.context import Context


async def terminate_instance(context: Context, claim: NodeClaim) -> float | None:
    """Returns when to ask again, or None once the instance is gone."""
    if not context.feed.is_fresh():
        return 1
    # The UID also finds an instance that was launched just before a crash, and is on no claim.
    if await context.effects.terminate(InstanceRef(claim.provider_id, claim.uid)):
        return None
    await context.set_conditions(claim, conditions.true(conditions.INSTANCE_TERMINATING))
    asked = claim.status.condition(conditions.INSTANCE_TERMINATING)
    waited = (context.now() - asked.last_transition_time).total_seconds() if asked and asked.last_transition_time else 0
    return min(5, 0.5 + waited / 4)
