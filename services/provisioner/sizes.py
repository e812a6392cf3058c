"""Writes down what Nodes really have, so that it outlasts them."""

from collections.abc import Iterator

from shared.capacity.sizes import known_sizes
from shared.events import types as ev
from shared.events.fleet import fleet
from shared.events.state import State
from shared.model.cluster import Node
from shared.model.view import ClusterView
from shared.runtime.context import Context
from shared.runtime.work_queue import periodic

_GATHERING_SECONDS = 2  # so that a burst of Nodes costs one look
_RECHECK_SECONDS = 60


def size_news(view: ClusterView, state: State) -> Iterator[ev.Event]:
    """Sizes only ever shrink, so Nodes that differ cannot make the log grow for long."""
    known = known_sizes(view, state, fleet(view, state))
    yield from map(ev.SizesForgotten, sorted(state.sizes.keys() - known.keys()))
    for revision, of_class in known.items():
        for instance_type, allocatable in sorted(of_class.items()):
            if allocatable != state.sizes.get(revision, {}).get(instance_type):
                yield ev.SizeLearned(revision, instance_type, allocatable)


class SizeRecorder:
    """Makes what was learned outlast the Node and this process."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = periodic("sizes", self._record)

    async def run(self) -> None:
        self._context.view.on_change(Node, self._on_node)
        self._context.view.observe(self._context.view.class_kind, lambda _: self._queue.add())
        await self._queue.run()

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if new and not (old and (old.status.allocatable, old.labels) == (new.status.allocatable, new.labels)):
            self._queue.add(after=_GATHERING_SECONDS)

    async def _record(self) -> float:
        context = self._context
        if not context.feed.is_fresh():
            return _GATHERING_SECONDS
        await context.gate.record(*size_news(context.view, context.state))
        return _RECHECK_SECONDS
