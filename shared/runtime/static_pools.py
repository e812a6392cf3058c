"""A work queue with one entry for each static pool."""

from collections.abc import Awaitable, Callable

from shared.model.karpenter import NodePool
from shared.model.policy import ClusterPolicy
from shared.model.view import ClusterView
from shared.runtime.work_queue import WorkQueue

DEBOUNCE_SECONDS = 0.5


class StaticPoolQueue:
    """A change of a pool, or of the policy, wakes it."""

    def __init__(
        self, name: str, view: ClusterView, reconcile: Callable[[str], Awaitable[float | None]], workers: int
    ) -> None:
        self._view, self._queue = view, WorkQueue(name, reconcile, workers=workers)

    async def run(self) -> None:
        self._view.observe(NodePool, lambda pool: self.wake(pool.name))
        self._view.on_change(ClusterPolicy, self.wake_all)
        await self._queue.run()

    def wake(self, name: str) -> None:
        if (pool := self._view.get(NodePool, name)) and pool.static:
            self._queue.add(name, after=DEBOUNCE_SECONDS)

    def wake_all(self, *_: object) -> None:
        for pool in self._view.all(NodePool):
            self.wake(pool.name)
