"""Builds the planner's inputs from cluster objects, the same way for a live cluster and for manifests."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime

import msgspec

from shared.model.cluster import DaemonSet, Namespace, Node, ReplicaSet, ReplicationController, Service, StatefulSet
from shared.model.devices import DeviceNeeds
from shared.model.meta import KubeObject
from shared.model.pod_spec import PodSpec, SpreadConstraint
from shared.model.pods import PodRecord, PodShape, shape_of
from shared.model.quantities import Resources, parse_resources, peak, total
from shared.model.selectors import Requirement
from shared.model.storage import CSINode, PersistentVolume, PersistentVolumeClaim, StorageClass, VolumeAttachment
from shared.model.taints import CORDONED, DISRUPTED, Toleration
from shared.model.view import ClusterView
from shared.planning.attachments import Attachments
from shared.planning.default_spread import DefaultSpread
from shared.planning.problem import Daemon, ExistingNode, PodGroup, PoolState, Problem, VolumeNeeds
from shared.planning.volumes import volume_needs

# The DaemonSet controller adds these to every pod that it makes.
_DAEMON_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{name}", "Exists")
    for name in ("not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
)
_NO_VOLUMES = VolumeNeeds()
_NOT_STARTED = datetime.max.replace(tzinfo=UTC)

# What `problem_of` reads from the view, beside pods. A view needs the second lot only if there is a default spread.
INPUT_KINDS: tuple[type[KubeObject], ...] = (
    Node,
    DaemonSet,
    Namespace,
    PersistentVolumeClaim,
    PersistentVolume,
    StorageClass,
    CSINode,
    VolumeAttachment,
)
DEFAULT_SPREAD_KINDS: tuple[type[KubeObject], ...] = (Service, ReplicaSet, StatefulSet, ReplicationController)


def problem_of(
    view: ClusterView,
    waiting: Collection[PodRecord],
    nodes: Iterable[ExistingNode],
    pools: Iterable[PoolState],
    default_spread: Sequence[SpreadConstraint] = (),
    daemon_pods: Iterable[PodRecord] | None = None,
    devices: Mapping[str, DeviceNeeds] | None = None,
) -> Problem:
    """`nodes` are those that stay. Their pods, volumes and attach limits are filled in from the view.

    A caller that keeps track of the `daemon_pods` saves a walk over all pods.
    """
    if daemon_pods is None:
        daemon_pods = (pod for pod in view.all(PodRecord) if pod.daemon)
    shapes: dict[str, PodShape] = {}
    attachments = Attachments(view)
    return Problem(
        groups=group_pods(
            waiting, volume_needs(view, waiting, attachments), DefaultSpread(view, default_spread), devices
        ),
        pools=tuple(pools),
        daemons=daemons_of(view.all(DaemonSet), _newest_requests(daemon_pods)),
        nodes=tuple(
            with_residents(attachments.added_to(node), view.pods_on(node.name), shapes)
            for node in sorted(nodes, key=lambda node: node.name)
        ),
        resident_shapes=shapes,
        namespaces={each.name: dict(each.labels) for each in view.all(Namespace)},
        attach_limits=attachments.expected_limits,
    )


def group_pods(
    pods: Iterable[PodRecord],
    volumes: Mapping[str, VolumeNeeds],
    default_spread: DefaultSpread,
    devices: Mapping[str, DeviceNeeds] | None = None,
) -> tuple[PodGroup, ...]:
    """`volumes` and `devices` are by pod key. The order of the result does not depend on the order of the pods."""
    alike: defaultdict[tuple[str, VolumeNeeds, tuple[Requirement, ...], DeviceNeeds | None], list[PodRecord]] = (
        defaultdict(list)
    )
    for pod in pods:
        needs = volumes[pod.key] if pod.volume_claims else _NO_VOLUMES
        alike[
            pod.shape.fingerprint, needs, default_spread.selector_of(pod), devices.get(pod.key) if devices else None
        ].append(pod)
    groups = (
        PodGroup(
            default_spread.applied(members[0].shape, selector),
            tuple(sorted(pod.key for pod in members)),
            needs,
            claimed,
        )
        for (_, needs, selector, claimed), members in alike.items()
    )
    return tuple(sorted(groups, key=lambda group: (group.shape.fingerprint, group.pods)))


def _newest_requests(daemon_pods: Iterable[PodRecord]) -> dict[str, Resources]:
    return {daemon_key(pod): pod.shape.requests for pod in oldest_first(daemon_pods)}


def oldest_first(pods: Iterable[PodRecord]) -> list[PodRecord]:
    return sorted(pods, key=lambda pod: pod.started_at or _NOT_STARTED)


def running_node(node: Node) -> ExistingNode:
    cordon = (CORDONED,) if node.spec.unschedulable and not CORDONED.among(node.spec.taints) else ()
    allocatable = parse_resources(node.status.allocatable or node.status.capacity)
    return ExistingNode(node.name, dict(node.labels), allocatable, node.spec.taints + cordon)


def departing_node(node: ExistingNode, lingering: Sequence[PodShape]) -> ExistingNode:
    """It takes no pods, but it and the pods that stay on it for now count for the rules between pods."""
    residents = dict(Counter(shape.fingerprint for shape in lingering))
    return ExistingNode(node.name, node.labels, {}, (*node.taints, DISRUPTED), residents)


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
    residents: dict[str, int] = {}
    terminating: dict[str, int] = {}
    requests, daemons = [], set()
    for pod in pods:  # in one pass, as a new view has all its pods counted
        if pod.finished:
            continue
        shape, counts = pod.shape, terminating if pod.deletion_deadline else residents
        shapes[shape.fingerprint] = shape
        counts[shape.fingerprint] = counts.get(shape.fingerprint, 0) + 1
        requests.append(shape.requests)
        if pod.daemon:
            daemons.add(daemon_key(pod))
    return msgspec.structs.replace(
        node, residents=residents, terminating=terminating, requested=total(requests), daemons=tuple(sorted(daemons))
    )
