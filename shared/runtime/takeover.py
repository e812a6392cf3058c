"""Marks pools as ours, and pauses those that Karpenter ran."""

import asyncio

import structlog

from shared.model.karpenter import NodePool
from shared.model.takeover import is_karpenters, takeover_annotations
from shared.runtime.context import Context
from shared.runtime.kube import KubeError
from shared.runtime.kube_events import Notice
from shared.runtime.patches import metadata_patch

_RETRY_SECONDS = 0.5

logger = structlog.get_logger()


async def take_over(context: Context, pool: NodePool) -> NodePool | None:
    """Changes nothing on a pool that is ours already."""
    view = context.view
    marked = await context.effects.edit(
        pool, lambda live: metadata_patch(live, annotations=takeover_annotations(live, view, context.now()))
    )
    if marked and is_karpenters(pool, view):
        message = f"Joiner has taken it over from Karpenter, paused. `joiner resume {pool.name}` releases it"
        context.effects.notify(marked, Notice("TakenOver", message))
    return marked


async def take_over_all(context: Context) -> None:
    """Returns once the view shows the brake on every pool that Karpenter ran. Call it before removing anything."""
    view = context.view
    while pools := [each for each in view.all(NodePool) if is_karpenters(each, view)]:
        for pool in pools:
            try:
                await take_over(context, pool)
            except KubeError as error:
                logger.error("cannot pause a pool that Karpenter ran", nodepool=pool.name, error=str(error))
        await asyncio.sleep(_RETRY_SECONDS)
