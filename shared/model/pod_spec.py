"""The parts of a Kubernetes pod that placement needs. Env, args, commands and probes are left out on purpose."""

from datetime import datetime
from typing import ClassVar, Literal

from msgspec import field

from shared.model.meta import KubeObject, KubeValue, Labels, ObjectMeta, Status
from shared.model.quantities import Quantities
from shared.model.selectors import LabelSelector, NodeSelector, NodeSelectorTerm
from shared.model.taints import Toleration

DEFAULT_SCHEDULER = "default-scheduler"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class ResourceRequirements(KubeValue, frozen=True):
    requests: Quantities = {}
    limits: Quantities = {}


class ContainerPort(KubeValue, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class Container(KubeValue, frozen=True):
    name: str = ""
    resources: ResourceRequirements = ResourceRequirements()
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""


class WeightedNodeTerm(KubeValue, frozen=True):
    weight: int
    preference: NodeSelectorTerm


class NodeAffinity(KubeValue, frozen=True):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[WeightedNodeTerm, ...] = field(default=(), name=_PREFERRED)


class PodAffinityTerm(KubeValue, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class WeightedPodTerm(KubeValue, frozen=True):
    weight: int
    pod_affinity_term: PodAffinityTerm


class PodAffinity(KubeValue, frozen=True):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[WeightedPodTerm, ...] = field(default=(), name=_PREFERRED)


class Affinity(KubeValue, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(KubeValue, frozen=True):
    max_skew: int
    topology_key: str
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"


class ClaimVolumeSource(KubeValue, frozen=True):
    claim_name: str


class EphemeralVolumeSource(KubeValue, frozen=True):
    pass


class Volume(KubeValue, frozen=True):
    name: str
    persistent_volume_claim: ClaimVolumeSource | None = None
    ephemeral: EphemeralVolumeSource | None = None


class PodResourceClaim(KubeValue, frozen=True):
    name: str
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class SchedulingGate(KubeValue, frozen=True):
    name: str


class PodSpec(KubeValue, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: ResourceRequirements = ResourceRequirements()
    overhead: Quantities = {}
    node_name: str = ""
    node_selector: Labels = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    scheduler_name: str = DEFAULT_SCHEDULER
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    host_network: bool = False
    priority: int = 0
    priority_class_name: str = ""
    termination_grace_period_seconds: int = 30


class ContainerStatus(KubeValue, frozen=True):
    name: str
    resources: ResourceRequirements | None = None
    allocated_resources: Quantities = {}


class PodStatus(Status, frozen=True):
    phase: str = "Pending"
    start_time: datetime | None = None
    nominated_node_name: str = ""
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()


class PodTemplate(KubeValue, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: PodSpec = PodSpec()


class Pod(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "v1"
    KIND: ClassVar[str] = "Pod"
    PLURAL: ClassVar[str] = "pods"

    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()
