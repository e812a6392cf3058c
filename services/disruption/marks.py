"""The taints and the condition that mark a node for removal. All can be undone from the objects alone."""

from collections.abc import Set

from shared.model import conditions
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim
from shared.model.taints import DISRUPTED, LEAVING
from shared.runtime.context import Context
from shared.runtime.cordon import cordon_patch
from shared.runtime.patches import taints_patch
from shared.runtime.work_queue import WorkQueue

_RECHECK_SECONDS = 10


async def mark(context: Context, claim: NodeClaim, node: Node, reason: str) -> Node | None:
    tainted = await context.effects.edit(node, lambda live: cordon_patch(live, context.now()))
    await context.set_conditions(claim, conditions.true(conditions.DISRUPTION_REASON, reason))
    return tainted


async def unmark(context: Context, claim: NodeClaim | None, node: Node | None) -> None:
    if claim and claim.deleting:
        return
    if node:
        await context.effects.edit(node, lambda live: {} if live.deleting else taints_patch(live, remove=[DISRUPTED]))
    if claim:
        await context.set_conditions(claim, without=(conditions.DISRUPTION_REASON,))


class StrayMarks:
    """Clears marks that belong to no open decision: the log was lost, or a deposed leader wrote them late."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("stray-marks", self._clear, workers=4)

    async def run(self) -> None:
        self._context.view.observe(Node, self._on_node)
        self._context.view.observe(NodeClaim, self._on_claim)
        await self._queue.run()

    def _on_node(self, node: Node) -> None:
        if DISRUPTED.among(node.spec.taints):
            self._queue.add(node.name)

    def _on_claim(self, claim: NodeClaim) -> None:
        if claim.status.condition(conditions.DISRUPTION_REASON):
            self._queue.add(claim.status.node_name)

    async def _clear(self, node_name: str) -> float | None:
        context, node = self._context, self._context.view.get(Node, node_name)
        if not node or node.deleting or context.view.class_label not in node.labels:
            return None
        if not context.feed.is_fresh():
            return 1
        claim = context.view.claim_of(node)
        if claim and claim.name in context.state.removal_of:
            return _RECHECK_SECONDS  # the decision may end without another change to the node
        await unmark(context, claim, node)
        return None


class LeavingMarks:
    """Steers kube-scheduler away from nodes that are next in line, so that no pod is moved twice. It bars nothing."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("leaving-marks", self._sync, workers=4)
        self._wanted: Set[str] = frozenset()

    async def run(self) -> None:
        self._context.view.observe(Node, lambda node: self._queue.add(node.name))
        await self._queue.run()

    def show(self, nodes: Set[str]) -> None:
        changed, self._wanted = nodes ^ self._wanted, nodes
        for name in sorted(changed):
            self._queue.add(name)

    async def _sync(self, name: str) -> None:
        add, remove = ([LEAVING], []) if name in self._wanted else ([], [LEAVING])
        view = self._context.view
        if (node := view.get(Node, name)) and not node.deleting and view.class_label in node.labels:
            await self._context.effects.edit(node, lambda live: taints_patch(live, add, remove))
