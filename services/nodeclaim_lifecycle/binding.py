"""Binds a starting node's daemons to it, while their pods are stuck behind a backlog in kube-scheduler's queue.

Otherwise the node would stay closed until the scheduler had refused the whole backlog once more. Nominating them would
keep their room too, but the scheduler then copies each such node for every pod that it tries, at half its usual speed.
"""

import asyncio
from collections import defaultdict

from services.nodeclaim_lifecycle.daemons import WaitingDaemons
from shared.model import names
from shared.model.cluster import Node
from shared.model.pods import PodRecord
from shared.planning.inputs import daemon_node
from shared.runtime.context import Context
from shared.runtime.work_queue import WorkQueue

_USUAL_WAIT_SECONDS = 0.2  # with no backlog the scheduler has bound the pod by then
_RECHECK_SECONDS = 2  # what stood in the way may have gone


class DaemonBinder:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("binding", self._bind, workers=8)
        self._waiting = WaitingDaemons(context.view)
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # by node UID
        self._opening: set[str] = set()  # likewise; the view may still show them closed

    async def let_go(self, node: Node) -> None:
        """Call it before opening the node. The API server checks no room, so a late binding could overfill it."""
        self._opening.add(node.uid)
        if turn := self._turns.get(node.uid):
            async with turn:
                pass

    async def run(self) -> None:
        self._context.view.on_change(PodRecord, self._on_pod)
        self._context.view.on_change(Node, self._forget)
        self._context.view.observe(Node, self._on_node)
        await self._queue.run()

    def _on_pod(self, _old: PodRecord | None, pod: PodRecord | None) -> None:
        if pod and pod.daemon and pod.queued and (node := self._context.view.get(Node, daemon_node(pod))):
            self._on_node(node)

    def _on_node(self, node: Node) -> None:
        if self._is_held_closed(node):
            self._queue.add(node.name, after=_USUAL_WAIT_SECONDS)

    def _forget(self, old: Node | None, new: Node | None) -> None:
        if old and not (new and names.OPENS_WITH in new.annotations):
            self._opening.discard(old.uid)
            self._turns.pop(old.uid, None)

    async def _bind(self, name: str) -> float | None:
        context = self._context
        if not ((node := context.view.get(Node, name)) and self._is_held_closed(node)):
            return None
        async with self._turns[node.uid]:
            pods = self._waiting.sure_of(node) if context.feed.is_fresh() else ()
            outcomes = await asyncio.gather(*(context.effects.bind(pod, name) for pod in pods), return_exceptions=True)
        for error in filter(None, outcomes):
            raise error
        return _RECHECK_SECONDS if self._waiting.any_for(node) else None

    def _is_held_closed(self, node: Node) -> bool:
        """So the scheduler is not filling it."""
        ours = self._context.view.class_label in node.labels and names.OPENS_WITH in node.annotations
        return ours and node.registered and node.spec.unschedulable and not (node.deleting or node.uid in self._opening)
