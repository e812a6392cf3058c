"""The built-in Kubernetes kinds, other than pods, that the services read."""

from typing import ClassVar, Literal

from msgspec import field

from shared.model import names
from shared.model.conditions import READY
from shared.model.meta import KubeObject, KubeValue, Labels, Status
from shared.model.pod_spec import PodTemplate
from shared.model.pods import PodRecord
from shared.model.quantities import Quantities
from shared.model.selectors import LabelSelector, NodeSelector
from shared.model.taints import Taint

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BETA_STORAGE_CLASS = "volume.beta.kubernetes.io/storage-class"
VOLUME_ANNOTATIONS = (BIND_COMPLETED, SELECTED_NODE, BETA_STORAGE_CLASS)  # those that planning reads


class NodeSpec(KubeValue, frozen=True):
    provider_id: str = field(default="", name="providerID")
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class NodeInfo(KubeValue, frozen=True):
    boot_id: str = field(default="", name="bootID")


class NodeStatus(Status, frozen=True):
    capacity: Quantities = {}
    allocatable: Quantities = {}
    node_info: NodeInfo = NodeInfo()


class Node(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "v1"
    KIND: ClassVar[str] = "Node"
    PLURAL: ClassVar[str] = "nodes"

    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def provider_id(self) -> str:
        return self.spec.provider_id

    @property
    def ready(self) -> bool:
        return self.status.is_true(READY)


class DaemonSetSpec(KubeValue, frozen=True):
    template: PodTemplate = PodTemplate()


class DaemonSet(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "apps/v1"
    KIND: ClassVar[str] = "DaemonSet"
    PLURAL: ClassVar[str] = "daemonsets"

    spec: DaemonSetSpec = DaemonSetSpec()


class PodDisruptionBudgetSpec(KubeValue, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class PodDisruptionBudgetStatus(KubeValue, frozen=True):
    disruptions_allowed: int = 0
    desired_healthy: int = 0
    current_healthy: int = 0
    expected_pods: int = 0


class PodDisruptionBudget(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "policy/v1"
    KIND: ClassVar[str] = "PodDisruptionBudget"
    PLURAL: ClassVar[str] = "poddisruptionbudgets"

    spec: PodDisruptionBudgetSpec = PodDisruptionBudgetSpec()
    status: PodDisruptionBudgetStatus = PodDisruptionBudgetStatus()

    def covers(self, pod: PodRecord) -> bool:
        selector = self.spec.selector
        return pod.namespace == self.metadata.namespace and selector is not None and selector.matches(pod.shape.labels)

    def blocks_now(self, pod: PodRecord) -> bool:
        waived = self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow" and not pod.ready
        return self.status.disruptions_allowed == 0 and not waived

    @property
    def blocks_always(self) -> bool:
        return self.spec.max_unavailable in (0, "0%") or self.spec.min_available == "100%"


class Namespace(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "v1"
    KIND: ClassVar[str] = "Namespace"
    PLURAL: ClassVar[str] = "namespaces"


class LabelsSpec(KubeValue, frozen=True):
    selector: Labels = {}


class Service(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "v1"
    KIND: ClassVar[str] = "Service"
    PLURAL: ClassVar[str] = "services"

    spec: LabelsSpec = LabelsSpec()


class ReplicationController(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "v1"
    KIND: ClassVar[str] = "ReplicationController"
    PLURAL: ClassVar[str] = "replicationcontrollers"

    spec: LabelsSpec = LabelsSpec()


class SelectorSpec(KubeValue, frozen=True):
    selector: LabelSelector = LabelSelector()
    # These are published only for CapacityBuffers.
    replicas: int = 1
    template: PodTemplate | None = None


class ReplicaSet(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "apps/v1"
    KIND: ClassVar[str] = "ReplicaSet"
    PLURAL: ClassVar[str] = "replicasets"

    spec: SelectorSpec = SelectorSpec()


class StatefulSet(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "apps/v1"
    KIND: ClassVar[str] = "StatefulSet"
    PLURAL: ClassVar[str] = "statefulsets"

    spec: SelectorSpec = SelectorSpec()


class StorageRequest(KubeValue, frozen=True):
    requests: Quantities = {}


class PersistentVolumeClaimSpec(KubeValue, frozen=True):
    volume_name: str = ""
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    resources: StorageRequest = StorageRequest()
    selector: LabelSelector = LabelSelector()


class Phase(KubeValue, frozen=True):
    phase: str = ""


class PersistentVolumeClaim(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "v1"
    KIND: ClassVar[str] = "PersistentVolumeClaim"
    PLURAL: ClassVar[str] = "persistentvolumeclaims"

    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()
    status: Phase = Phase()

    @property
    def bound(self) -> bool:
        return bool(self.spec.volume_name) and (BIND_COMPLETED in self.annotations or self.status.phase == "Bound")

    @property
    def class_name(self) -> str:
        return self.annotations.get(BETA_STORAGE_CLASS, self.spec.storage_class_name or "")


class CSISource(KubeValue, frozen=True):
    driver: str
    volume_handle: str = ""


class InTreeSource(KubeValue, frozen=True):
    """Only its presence matters."""


class VolumeNodeAffinity(KubeValue, frozen=True):
    required: NodeSelector | None = None


class ClaimReference(KubeValue, frozen=True):
    namespace: str = ""
    name: str = ""


class PersistentVolumeSpec(KubeValue, frozen=True):
    node_affinity: VolumeNodeAffinity = VolumeNodeAffinity()
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    capacity: Quantities = {}
    claim_ref: ClaimReference | None = None
    csi: CSISource | None = None
    local: InTreeSource | None = None
    host_path: InTreeSource | None = None
    aws_elastic_block_store: InTreeSource | None = None
    gce_persistent_disk: InTreeSource | None = None
    azure_disk: InTreeSource | None = None
    azure_file: InTreeSource | None = None
    cinder: InTreeSource | None = None
    vsphere_volume: InTreeSource | None = None
    portworx_volume: InTreeSource | None = None


class PersistentVolume(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "v1"
    KIND: ClassVar[str] = "PersistentVolume"
    PLURAL: ClassVar[str] = "persistentvolumes"

    spec: PersistentVolumeSpec = PersistentVolumeSpec()

    @property
    def node_local(self) -> bool:
        """Whether its data is on one node, as with local volumes and the CSI drivers that manage such disks."""
        required = self.spec.node_affinity.required
        keys = {
            each.key for term in (required.node_selector_terms if required else ()) for each in term.match_expressions
        }
        return bool(self.spec.local or self.spec.host_path) or names.HOSTNAME in keys

    @property
    def class_name(self) -> str:
        return self.annotations.get(BETA_STORAGE_CLASS, self.spec.storage_class_name)


class TopologyValues(KubeValue, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(KubeValue, frozen=True):
    match_label_expressions: tuple[TopologyValues, ...] = ()


class StorageClass(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "storage.k8s.io/v1"
    KIND: ClassVar[str] = "StorageClass"
    PLURAL: ClassVar[str] = "storageclasses"

    provisioner: str = ""
    volume_binding_mode: Literal["Immediate", "WaitForFirstConsumer"] = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class AttachLimit(KubeValue, frozen=True):
    count: int | None = None


class CSINodeDriver(KubeValue, frozen=True):
    name: str
    allocatable: AttachLimit = AttachLimit()


class CSINodeSpec(KubeValue, frozen=True):
    drivers: tuple[CSINodeDriver, ...] | None = None  # the API server sends null until a driver has registered


class CSINode(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "storage.k8s.io/v1"
    KIND: ClassVar[str] = "CSINode"
    PLURAL: ClassVar[str] = "csinodes"

    spec: CSINodeSpec = CSINodeSpec()

    @property
    def attach_limits(self) -> dict[str, int]:
        drivers = self.spec.drivers or ()
        return {each.name: each.allocatable.count for each in drivers if each.allocatable.count is not None}


class VolumeAttachmentSource(KubeValue, frozen=True):
    persistent_volume_name: str = ""


class VolumeAttachmentSpec(KubeValue, frozen=True):
    node_name: str = ""
    source: VolumeAttachmentSource = VolumeAttachmentSource()


class VolumeAttachment(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "storage.k8s.io/v1"
    KIND: ClassVar[str] = "VolumeAttachment"
    PLURAL: ClassVar[str] = "volumeattachments"

    spec: VolumeAttachmentSpec = VolumeAttachmentSpec()
