"""Pods as the services hold them: a small record each, around a shape that alike pods share."""

import sys
from datetime import datetime, timedelta
from functools import lru_cache
from weakref import WeakValueDictionary

import msgspec

from shared.model import names
from shared.model.conditions import READY
from shared.model.durations import parse_duration
from shared.model.meta import Labels, Value, canonical_json, content_hash
from shared.model.pod_requests import is_sidecar, pod_limits, pod_requests
from shared.model.pod_spec import (
    DEFAULT_SCHEDULER,
    Affinity,
    Pod,
    PodResourceClaim,
    PodSpec,
    PodStatus,
    SpreadConstraint,
)
from shared.model.quantities import Resources
from shared.model.taints import DISRUPTED, Toleration, tolerated

# Other annotations may hold anything: kubectl's last-applied-configuration repeats the env.
KEPT_ANNOTATIONS = ("karpenter.sh/", "joiner.sh/", "controller.kubernetes.io/", "cluster-autoscaler.kubernetes.io/")

_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


class HostPort(Value, frozen=True):
    port: int
    protocol: str = "TCP"
    ip: str = ""


class PodShape(Value, frozen=True, weakref=True):
    """All that decides where a pod may run, apart from its volumes. Equal shapes have equal fingerprints."""

    namespace: str
    requests: Resources
    labels: Labels = {}
    node_selector: Labels = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    spread: tuple[SpreadConstraint, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    claims_devices: bool = False
    priority: int = 0
    fingerprint: str = ""
    device_claims: tuple[PodResourceClaim, ...] = ()


_shapes: WeakValueDictionary[str, PodShape] = WeakValueDictionary()


def interned(shape: PodShape) -> PodShape:
    return _shapes.setdefault(shape.fingerprint, shape)


def shape_of(namespace: str, labels: Labels, spec: PodSpec, status: PodStatus | None = None) -> PodShape:
    host_ports = (
        HostPort(number, port.protocol, port.host_ip)
        for container in (*spec.containers, *filter(is_sidecar, spec.init_containers))
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0))
    )
    shape = PodShape(
        namespace=namespace,
        requests=pod_requests(spec, status or PodStatus()),
        labels=labels,
        node_selector=spec.node_selector,
        affinity=spec.affinity,
        tolerations=spec.tolerations,
        spread=spec.topology_spread_constraints,
        host_ports=tuple(host_ports),
        claims_devices=bool(spec.resource_claims),
        device_claims=spec.resource_claims,
        priority=spec.priority,
    )
    return _fingerprinted(shape)


def relabelled(shape: PodShape, labels: Labels) -> PodShape:
    return _fingerprinted(msgspec.structs.replace(shape, labels=labels, fingerprint=""))


def resized(shape: PodShape, requests: Resources) -> PodShape:
    return _fingerprinted(msgspec.structs.replace(shape, requests=requests, fingerprint=""))


def sizing_of(spec: PodSpec) -> str:
    """All that its requests are summed from, as a `PodSpec` in JSON: alike pods can then share one string."""
    sized = PodSpec(spec.containers, spec.init_containers, spec.resources, spec.overhead)
    return canonical_json(sized).decode()


def _fingerprinted(shape: PodShape) -> PodShape:
    return interned(msgspec.structs.replace(shape, fingerprint=content_hash(canonical_json(shape))))


@lru_cache(maxsize=4096)
def _shared(limits: tuple[tuple[str, int], ...]) -> tuple[tuple[str, int], ...]:
    """Pods with equal limits hold one copy."""
    return limits


class PodRecord(Value, frozen=True, gc=False):
    name: str
    shape: PodShape
    uid: str = ""
    owner_kind: str = ""  # of its controller
    owner_name: str = ""
    controlled: bool = True  # if not, nothing recreates it, whoever owns it
    annotations: Labels | None = None
    volume_claims: tuple[str, ...] = ()
    node_name: str = ""
    nominated_node_name: str = ""
    phase: str = "Pending"
    ready: bool = False
    unschedulable: bool = False  # kube-scheduler has tried, and found no node
    queued: bool = False  # kube-scheduler is yet to try
    critical: bool = False
    grace_seconds: int = 30
    started_at: datetime | None = None
    deletion_deadline: datetime | None = None  # set once it is terminating; includes its grace period
    sizing: str = ""  # see `sizing_of`; published only for predictions
    created_at: datetime | None = None
    limits: tuple[tuple[str, int], ...] = ()
    generated_claims: dict[str, str] | None = None  # the ResourceClaims made from its templates, by entry

    def __post_init__(self) -> None:
        if self.shape.fingerprint:
            msgspec.structs.force_setattr(self, "shape", interned(self.shape))
        if self.sizing:
            msgspec.structs.force_setattr(self, "sizing", sys.intern(self.sizing))
        if self.limits:
            msgspec.structs.force_setattr(self, "limits", _shared(self.limits))

    @property
    def namespace(self) -> str:
        return self.shape.namespace

    @property
    def key(self) -> str:
        return f"{self.shape.namespace}/{self.name}"

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        return not self.finished and self.deletion_deadline is None

    @property
    def daemon(self) -> bool:
        return self.owner_kind == "DaemonSet"

    @property
    def static(self) -> bool:
        return self.owner_kind == "Node"

    @property
    def awaits_node(self) -> bool:
        """Whether a new node could help. A nominated pod is already getting room by preemption."""
        placed = self.node_name or self.nominated_node_name
        return self.unschedulable and self.active and not (placed or self.daemon or self.static)

    @property
    def awaits_scheduler(self) -> bool:
        return self.queued and self.active and not (self.daemon or self.static)

    @property
    def reschedulable(self) -> bool:
        """Whether it needs room elsewhere when its node goes. A StatefulSet's pod returns only once it has ended."""
        if self.finished or self.daemon or self.static:
            return False
        return self.deletion_deadline is None or self.owner_kind == "StatefulSet"

    @property
    def evictable(self) -> bool:
        """Evicting a static pod does nothing, and one that tolerates the drain's taint would come straight back."""
        return not (self.finished or self.static or tolerated(DISRUPTED, self.shape.tolerations))

    @property
    def do_not_disrupt(self) -> str | None:
        return (self.annotations or {}).get(names.DO_NOT_DISRUPT)

    @property
    def protected_for(self) -> timedelta | None:
        """The duration that `do-not-disrupt` gives, if it gives a positive one."""
        try:
            return parse_duration(self.do_not_disrupt or "0") or None
        except ValueError:
            return None

    def protected(self, now: datetime) -> bool:
        """Whether `do-not-disrupt` holds now. A duration counts from the pod's start. A mistyped value protects."""
        if duration := self.protected_for:
            return self.active and (self.started_at is None or now < self.started_at + duration)
        return self.active and self.do_not_disrupt not in (None, "false")


def record_of(pod: Pod) -> PodRecord:
    meta, spec, status = pod.metadata, pod.spec, pod.status
    owners = sorted(meta.owner_references, key=lambda owner: not owner.controller)
    scheduled = status.condition("PodScheduled")
    return PodRecord(
        name=meta.name,
        shape=shape_of(meta.namespace, meta.labels, spec, status),
        uid=meta.uid,
        owner_kind=owners[0].kind if owners else "",
        controlled=bool(owners and owners[0].controller),
        owner_name=owners[0].name if owners else "",
        annotations={key: value for key, value in meta.annotations.items() if key.startswith(KEPT_ANNOTATIONS)} or None,
        volume_claims=tuple(
            volume.persistent_volume_claim.claim_name
            if volume.persistent_volume_claim
            else f"{meta.name}-{volume.name}"
            for volume in spec.volumes
            if volume.persistent_volume_claim or volume.ephemeral
        ),
        node_name=spec.node_name,
        nominated_node_name=status.nominated_node_name,
        phase=status.phase,
        ready=status.is_true(READY),
        unschedulable=scheduled is not None and scheduled.reason == "Unschedulable",
        queued=not (scheduled or spec.node_name or spec.scheduling_gates) and spec.scheduler_name == DEFAULT_SCHEDULER,
        critical=spec.priority_class_name in _CRITICAL_CLASSES,
        grace_seconds=spec.termination_grace_period_seconds,
        started_at=status.start_time,
        deletion_deadline=meta.deletion_timestamp,
        created_at=meta.creation_timestamp,
        limits=tuple(pod_limits(spec).items()),
        generated_claims={each.name: each.resource_claim_name for each in status.resource_claim_statuses} or None,
    )
