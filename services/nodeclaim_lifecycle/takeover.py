"""Marks pools as ours, and pauses those that Karpenter ran."""

from shared.model.karpenter import NodePool
from shared.model.takeover import is_karpenters, takeover_annotations
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice
from shared.runtime.patches import metadata_patch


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
