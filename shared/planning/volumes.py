"""What the volume claims of waiting pods ask of a node, as kube-scheduler's volume filters see it."""

from collections import Counter
from collections.abc import Collection, Iterator

from shared.model import names
from shared.model.cluster import Node
from shared.model.pods import PodRecord
from shared.model.selectors import NodeSelector, NodeSelectorTerm, Requirement
from shared.model.storage import SELECTED_NODE, PersistentVolume, PersistentVolumeClaim, StorageClass
from shared.model.view import ClusterView
from shared.planning.attachments import Attachments
from shared.planning.free_volumes import FreeVolumes, Reach
from shared.planning.problem import VolumeNeeds

_NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")
_PLACE_LABELS = (
    names.ZONE,
    names.REGION,
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
)
_UNLABELLED = NodeSelectorTerm((Requirement(names.ZONE, "DoesNotExist"), Requirement(names.REGION, "DoesNotExist")))


class _UnusableError(Exception):
    """No node would help this claim. The message follows the claim's name."""


def volume_needs(view: ClusterView, waiting: Collection[PodRecord], attachments: Attachments) -> dict[str, VolumeNeeds]:
    """By pod key, for the pods that have claims."""
    asking = {pod.key: pod for pod in waiting if pod.volume_claims}
    if not asking:
        return {}
    bound = (pod for pod in view.all(PodRecord) if pod.volume_claims and pod.node_name and not pod.finished)
    others = [pod for pod in bound if pod.key not in asking]
    users = Counter(each for pod in (*others, *asking.values()) for each in attachments.of_pod(pod))
    claims = _Claims(view, sorted((pod for pod in others if pod.active), key=lambda pod: pod.key))

    def needs(pod: PodRecord) -> VolumeNeeds:
        reach: list[NodeSelector] = []
        for name in pod.volume_claims:
            try:
                reach += claims.reach(pod, name)
            except _UnusableError as cause:
                return VolumeNeeds(error=f"PersistentVolumeClaim {pod.namespace}/{name} {cause}")
        claims.hold(pod)
        attached = sorted(attachments.of_pod(pod))
        own = Counter(driver for driver, volume in attached if users[driver, volume] == 1)
        shared = (each for each in attached if users[each] > 1)
        return VolumeNeeds(tuple(dict.fromkeys(reach)), tuple(own.items()), tuple(shared))

    return {pod.key: needs(pod) for pod in sorted(asking.values(), key=lambda pod: (-pod.shape.priority, pod.key))}


class _Claims:
    def __init__(self, view: ClusterView, staying: Collection[PodRecord]) -> None:
        self._view = view
        self._holders: dict[str, str] = {}  # the first pod to use each claim
        for pod in staying:
            self.hold(pod)
        self._free = FreeVolumes(view.all(PersistentVolume))

    def hold(self, pod: PodRecord) -> None:
        for name in pod.volume_claims:
            self._holders.setdefault(f"{pod.namespace}/{name}", pod.key)

    def reach(self, pod: PodRecord, name: str) -> Reach:
        claim = self._view.get(PersistentVolumeClaim, f"{pod.namespace}/{name}")
        if claim is None:
            hint = "; if it is an ephemeral volume's, Kubernetes has yet to create it"
            raise _UnusableError(f"does not exist{hint if name.startswith(f'{pod.name}-') else ''}")
        if claim.deleting:
            raise _UnusableError("is being deleted")
        if claim.status.phase == "Lost":
            raise _UnusableError(f"is Lost: its PersistentVolume {claim.spec.volume_name} is gone")
        if "ReadWriteOncePod" in claim.spec.access_modes and (holder := self._holders.get(claim.key)):
            raise _UnusableError(f"is ReadWriteOncePod, and pod {holder} uses it")
        return self._bound_reach(claim) if claim.spec.volume_name else self._unbound_reach(claim)

    def _bound_reach(self, claim: PersistentVolumeClaim) -> Reach:
        """A volume that is being deleted stays for as long as its claim does, and kube-scheduler still uses it."""
        volume = self._view.get(PersistentVolume, claim.spec.volume_name)
        if volume is None:
            raise _UnusableError(f"names PersistentVolume {claim.spec.volume_name}, which does not exist")
        if not claim.bound:
            raise _UnusableError(f"names PersistentVolume {volume.name}, but is not bound to it yet")
        return tuple(filter(None, (volume.spec.node_affinity.required, _labelled_place(volume))))

    def _unbound_reach(self, claim: PersistentVolumeClaim) -> Reach:
        if not claim.class_name:
            raise _UnusableError("is not bound, and has no StorageClass")
        storage_class = self._view.get(StorageClass, claim.class_name)
        if storage_class is None:
            raise _UnusableError(f"is not bound, and its StorageClass {claim.class_name} does not exist")
        if storage_class.volume_binding_mode == "Immediate":
            raise _UnusableError(f"is not bound yet, and its StorageClass {claim.class_name} binds Immediate")
        if storage_class.provisioner in _NO_PROVISIONER:
            return self._ready_made_reach(claim)
        return (*_allowed_topologies(storage_class), *self._chosen_zone(claim))

    def _ready_made_reach(self, claim: PersistentVolumeClaim) -> Reach:
        try:
            reach = self._free.take(claim)
        except ValueError as error:
            raise _UnusableError(f"cannot be matched with a PersistentVolume: {error}") from error
        if reach is None:
            raise _UnusableError(
                f"is not bound, its StorageClass {claim.class_name} has no provisioner, "
                "and no free PersistentVolume suits it"
            )
        return reach

    def _chosen_zone(self, claim: PersistentVolumeClaim) -> Iterator[NodeSelector]:
        """A volume that is already being made for one node will most likely be confined to that node's zone."""
        node = self._view.get(Node, claim.annotations.get(SELECTED_NODE, ""))
        if node and (zone := node.labels.get(names.ZONE)):
            yield NodeSelector((NodeSelectorTerm((Requirement(names.ZONE, "In", (zone,)),)),))


def _labelled_place(volume: PersistentVolume) -> NodeSelector | None:
    """Old volumes name their zones in labels, joined by `__`. A node with no such label at all may use them."""
    place = tuple(
        Requirement(key, "In", values)
        for key in _PLACE_LABELS
        if all(values := tuple(volume.labels.get(key, "").split("__")))
    )
    return NodeSelector((NodeSelectorTerm(place), _UNLABELLED)) if place else None


def _allowed_topologies(storage_class: StorageClass) -> Reach:
    terms = tuple(
        NodeSelectorTerm(tuple(Requirement(each.key, "In", each.values) for each in term.match_label_expressions))
        for term in storage_class.allowed_topologies
    )
    return (NodeSelector(terms),) if terms else ()
