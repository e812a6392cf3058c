"""Lets a deleted object go."""

from shared.model.meta import Json, KubeObject
from shared.runtime.context import Context
from shared.runtime.patches import has_finalizer, metadata_patch


async def release(context: Context, target: KubeObject) -> bool:
    """Removes our finalizer. False if an earlier call did, and the view has yet to show it."""
    held = False

    def without_finalizer(live: KubeObject) -> Json:
        nonlocal held
        held = has_finalizer(live)
        return metadata_patch(live, finalizer=False)

    return await context.effects.edit(target, without_finalizer) is not None and held
