"""Each Node's size and load."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import cached_property, lru_cache

from shared.model import ec2_names, names
from shared.model.cluster import Node
from shared.model.quantities import Resources, parse_resources, total
from shared.model.view import ClusterView
from shared.runtime.exposition import Gauges, Row, flag, labels

_WELL_KNOWN = {
    key: key.rpartition("/")[2].replace("-", "_")
    for key in (
        *(names.NODEPOOL, names.ZONE, names.REGION, names.INSTANCE_TYPE, names.ARCH, names.OS, names.CAPACITY_TYPE),
        *(names.WINDOWS_BUILD, ec2_names.ZONE_ID, *ec2_names.MACHINE_LABELS),
    )
}


@lru_cache(maxsize=1024)
def _resource_label(name: str) -> str:
    return labels(resource_type=name.lower().replace("-", "_"))


def resource_rows(text: str, amounts: Mapping[str, int]) -> Iterator[Row]:
    """CPU is in cores."""
    return ((text + _resource_label(name), each / 1000 if name == "cpu" else each) for name, each in amounts.items())


class _Reading:
    """One Node in one scrape. Each part is worked out when its turn comes, so that no step is long."""

    def __init__(self, view: ClusterView, node: Node) -> None:
        self._view, self.node = view, node

    @cached_property
    def text(self) -> str:
        known = {_WELL_KNOWN[key]: value for key, value in self.node.labels.items() if key in _WELL_KNOWN}
        return labels(node_name=self.node.name, managed=flag(self._view.claims_with(self.node.provider_id)), **known)

    @cached_property
    def allocatable(self) -> Resources:
        return parse_resources(self.node.status.allocatable)

    @cached_property
    def requests(self) -> Resources:
        return self.summed(limits=False, daemons_only=False)

    def overhead(self) -> Resources:
        capacity = parse_resources(self.node.status.capacity)
        return {name: amount - self.allocatable.get(name, 0) for name, amount in capacity.items()}

    def summed(self, *, limits: bool, daemons_only: bool) -> Resources:
        pods = (each for each in self._view.pods_on(self.node.name) if each.daemon or not daemons_only)
        return total(dict(each.limits) if limits else each.shape.requests for each in pods if not each.finished)


_AMOUNTS: dict[str, tuple[str, Callable[[_Reading], Resources]]] = {
    "allocatable": ("What pods may use", lambda each: each.allocatable),
    "system_overhead": ("Capacity less allocatable", _Reading.overhead),
    "total_pod_requests": ("Of all its unfinished pods", lambda each: each.requests),
    "total_pod_limits": ("Of all its unfinished pods", lambda each: each.summed(limits=True, daemons_only=False)),
    "total_daemon_requests": ("Of its DaemonSet pods", lambda each: each.summed(limits=False, daemons_only=True)),
    "total_daemon_limits": ("Of its DaemonSet pods", lambda each: each.summed(limits=True, daemons_only=True)),
}


def node_gauges(view: ClusterView, now: datetime) -> Iterator[Gauges]:
    readings = [_Reading(view, node) for node in view.all(Node)]
    ages = ((each.text, (now - (each.node.metadata.creation_timestamp or now)).total_seconds()) for each in readings)
    yield Gauges("karpenter_nodes_current_lifetime_seconds", "The Node's age", ages)
    for name, (meaning, amounts_of) in _AMOUNTS.items():
        rows = (row for each in readings for row in resource_rows(each.text, amounts_of(each)))
        yield Gauges(f"karpenter_nodes_{name}", meaning, rows)
    requested = Counter(total(each.requests for each in readings))
    room = total(each.allocatable for each in readings)
    shares = ((_resource_label(name), 100 * requested[name] / amount) for name, amount in room.items() if amount)
    yield Gauges("karpenter_cluster_utilization_percent", "Requests over allocatable, on all Nodes", shares)
