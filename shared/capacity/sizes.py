"""What Nodes really have, where that is less than the catalog said."""

from collections.abc import Iterable, Iterator, Mapping

from shared.events.fleet import Machine
from shared.events.revisions import revision_of
from shared.events.state import State
from shared.model.quantities import Resources, parse_resources
from shared.model.view import ClusterView
from shared.planning.market import LEARNED_RESOURCES

Sizes = dict[str, dict[str, Resources]]  # by class revision and instance type


def known_sizes(view: ClusterView, state: State, machines: Iterable[Machine]) -> Sizes:
    """The log's, and what Nodes show that it has yet to hear of. A class whose Nodes never fell short is left out."""
    sizes = {revision: dict(state.sizes.get(revision, {})) for revision in map(revision_of, view.all(view.class_kind))}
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
