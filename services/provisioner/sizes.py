"""Learns what Nodes really have, where that is less than the catalog said."""

from collections.abc import Iterable, Iterator, Mapping

from shared.events import types as ev
from shared.events.fleet import Machine, fleet
from shared.events.revisions import revision_of
from shared.events.state import State
from shared.model.cluster import Node
from shared.model.karpenter import KWOKNodeClass
from shared.model.quantities import Resources, parse_resources
from shared.model.view import ClusterView
from shared.planning.market import LEARNED_RESOURCES
from shared.runtime.context import Context
from shared.runtime.work_queue import periodic

Sizes = dict[str, dict[str, Resources]]  # by class revision and instance type

_GATHERING_SECONDS = 2  # so that a burst of Nodes costs one look
_RECHECK_SECONDS = 60


def known_sizes(view: ClusterView, state: State, machines: Iterable[Machine]) -> Sizes:
    """The log's, and what Nodes show that it has yet to hear of. A class whose Nodes never fell short is left out."""
    sizes = {revision: dict(state.sizes.get(revision, {})) for revision in map(revision_of, view.all(KWOKNodeClass))}
    short = set(state.sizes)
    for revision, instance_type, actual, listed in _reports(machines):
        if actual and (of_class := sizes.get(revision)) is not None:
            of_class[instance_type] = actual | capped(of_class.get(instance_type, {}), actual)
            if capped(listed, actual) != listed:
                short.add(revision)
    return {name: of_class for name, of_class in sizes.items() if name in short}


def _reports(machines: Iterable[Machine]) -> Iterator[tuple[str, str, Resources, Resources]]:
    """Class revision, instance type, what the Node has, and what the cloud said. Alike Nodes give one report."""
    seen = set()
    for each in machines:
        if not (each.node and each.history and each.history.revision and each.history.purchase):
            continue
        revision, instance_type = each.history.revision.node_class, each.history.purchase.instance_type
        reported = each.node.status.allocatable
        if (key := (revision, instance_type, *reported.items())) not in seen:
            seen.add(key)
            amounts = parse_resources(reported)  # a starting kubelet reports zeros
            actual = {name: amounts[name] for name in LEARNED_RESOURCES if amounts.get(name, 0) > 0}
            yield revision, instance_type, actual, parse_resources(each.claim.status.allocatable)


def capped(amounts: Resources, caps: Mapping[str, int]) -> Resources:
    return {name: min(amount, caps.get(name, amount)) for name, amount in amounts.items()}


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
        self._context.view.observe(KWOKNodeClass, lambda _: self._queue.add())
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
