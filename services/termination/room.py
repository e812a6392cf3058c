"""Whether a drain should wait for the nodes that its pods will move to."""

from datetime import datetime, timedelta

from services.termination.drain import DrainStep
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim
from shared.runtime.context import Context

_ANSWER_TIME = timedelta(seconds=15)  # for the provisioner to close its batch and plan


def waits_for_room(
    context: Context, node: Node, claim: NodeClaim, step: DrainStep, deadline: datetime | None, longest: timedelta
) -> bool:
    started, history = node.metadata.deletion_timestamp, context.state.claims.get(claim.name)
    moving = [pod for pod in step.evict if pod.reschedulable]
    # Pods on a dead node serve nobody, and without the log nothing new is launched.
    if not (moving and started and history and node.ready and context.fold.log.reachable):
        return False
    if deadline:  # half of the spare time is kept for evictions that a PDB spreads out
        spare = deadline - started - timedelta(seconds=max(pod.grace_seconds for pod in moving))
        longest = min(longest, spare / 2)
    if history.awaited is None:
        return context.now() < started + min(longest, _ANSWER_TIME)
    replacements = (context.view.get(NodeClaim, name) for name in history.awaited)
    return context.now() < started + longest and not all(each and each.initialized for each in replacements)
