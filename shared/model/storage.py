"""The built-in Kubernetes kinds for volumes."""

from typing import ClassVar, Literal

from shared.model import names
from shared.model.meta import KubeObject, KubeValue
from shared.model.quantities import Quantities
from shared.model.selectors import LabelSelector, NodeSelector

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BETA_STORAGE_CLASS = "volume.beta.kubernetes.io/storage-class"
VOLUME_ANNOTATIONS = (BIND_COMPLETED, SELECTED_NODE, BETA_STORAGE_CLASS)  # those that planning reads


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
