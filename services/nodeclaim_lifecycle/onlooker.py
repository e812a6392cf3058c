"""In observe mode, records when another autoscaler's nodes come and go. It writes only to the log."""

from services.nodeclaim_lifecycle import chronicle
from shared.model.karpenter import NodeClaim
from shared.runtime.context import Context
from shared.runtime.work_queue import WorkQueue


class Onlooker:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("observed-nodeclaims", self._reconcile, workers=32)

    async def run(self) -> None:
        self._context.view.observe(NodeClaim, lambda claim: self._queue.add(claim.name))
        for name in self._context.state.claims:
            self._queue.add(name)
        await self._queue.run()

    async def _reconcile(self, name: str) -> float | None:
        context = self._context
        if (claim := context.view.get(NodeClaim, name)) is None:
            return await chronicle.close_history(context, name)
        # Only from its launch on, when its type is known.
        launched = claim.provider_id and context.view.owns(claim.node_class_ref)
        if launched and await chronicle.open_history(context, claim):
            await context.gate.record(*filter(context.state.is_news, chronicle.milestones(claim)))
        return None
