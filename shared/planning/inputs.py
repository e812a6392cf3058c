"""Builds the planner's inputs from cluster objects, the same way for a live cluster and for manifests."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

import msgspec

from shared.model.cluster import DaemonSet
from shared.model.pod_spec import PodSpec
from shared.model.pods import PodRecord, PodShape, shape_of
from shared.model.quantities import Resources, peak, total
from shared.model.taints import Toleration
from shared.planning.problem import Daemon, ExistingNode, PodGroup, VolumeNeeds

# The DaemonSet controller adds these to every pod that it makes.
_DAEMON_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{name}", "Exists")
    for name in ("not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
)


_NO_VOLUMES = VolumeNeeds()


def group_pods(
    pods: Iterable[PodRecord],
    volumes_of: Callable[[PodRecord], VolumeNeeds] = lambda _: VolumeNeeds(error="its volume claims are unknown"),
) -> tuple[PodGroup, ...]:
    """The order of the result does not depend on the order of the pods."""
    alike: defaultdict[tuple[str, VolumeNeeds], list[PodRecord]] = defaultdict(list)
    for pod in pods:
        alike[pod.shape.fingerprint, volumes_of(pod) if pod.volume_claims else _NO_VOLUMES].append(pod)
    groups = (
        PodGroup(members[0].shape, tuple(sorted(pod.key for pod in members)), volumes)
        for (_, volumes), members in alike.items()
    )
    return tuple(sorted(groups, key=lambda group: (group.shape.fingerprint, group.pods)))


def daemon_key(pod: PodRecord) -> str:
    return f"{pod.namespace}/{pod.owner_name}"


def daemons_of(daemon_sets: Iterable[DaemonSet], live_requests: Mapping[str, Resources]) -> tuple[Daemon, ...]:
    """`live_requests` are those of each set's newest pod: admission may have added to what its template asks."""

    def daemon(daemon_set: DaemonSet) -> Daemon:
        template = daemon_set.spec.template
        spec: PodSpec = msgspec.structs.replace(
            template.spec, tolerations=template.spec.tolerations + _DAEMON_TOLERATIONS
        )
        shape = shape_of(daemon_set.metadata.namespace, template.metadata.labels, spec)
        requests = peak([shape.requests, live_requests.get(daemon_set.key, {})])
        return Daemon(daemon_set.key, msgspec.structs.replace(shape, requests=requests))

    return tuple(daemon(each) for each in sorted(daemon_sets, key=lambda each: each.key) if not each.deleting)


def with_residents(node: ExistingNode, pods: Collection[PodRecord], shapes: dict[str, PodShape]) -> ExistingNode:
    """The node with its pods on it. Their shapes are added to `shapes`."""
    present = [pod for pod in pods if not pod.finished]
    shapes.update((pod.shape.fingerprint, pod.shape) for pod in present)
    return msgspec.structs.replace(
        node,
        residents=dict(Counter(pod.shape.fingerprint for pod in present if pod.active)),
        terminating=dict(Counter(pod.shape.fingerprint for pod in present if not pod.active)),
        requested=total(pod.shape.requests for pod in present),
        daemons=tuple(sorted({daemon_key(pod) for pod in present if pod.daemon})),
    )
