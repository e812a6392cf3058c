"""CapacityBuffers in manifests, and the objects that shape their pods."""

from collections.abc import Iterator

from msgspec import UNSET
from msgspec.structs import replace

from shared.manifests import workloads
from shared.manifests.objects import Objects
from shared.model.buffers import CapacityBuffer, StoredTemplate, resolve_all
from shared.model.cluster import ReplicaSet, StatefulSet
from shared.model.deployments import Deployment
from shared.model.meta import KubeObject
from shared.model.view import ClusterView

_SCALABLE: dict[type[workloads.Replicated], type[Deployment | StatefulSet | ReplicaSet]] = {
    workloads.Deployment: Deployment,
    workloads.StatefulSet: StatefulSet,
    workloads.ReplicaSet: ReplicaSet,
}


def apply_buffers(objects: Objects, view: ClusterView) -> list[str]:
    """Puts them in the view, over those of the same name. Returns a note on each buffer that gets no pods."""
    for each in (*objects.of(CapacityBuffer), *objects.of(StoredTemplate)):
        _put(each, view)
    if view.all(CapacityBuffer):
        for workload in _workloads(objects, view):
            _put(workload, view)
    unresolved = (each for each in resolve_all(view) if not each.shape)
    return [f"CapacityBuffer {each.buffer.key} keeps no room: {each.readiness.message}." for each in unresolved]


def _workloads(objects: Objects, view: ClusterView) -> Iterator[KubeObject]:
    for written, kind in _SCALABLE.items():
        for each in objects.of(written):
            known = view.get(kind, each.key) or kind(metadata=each.metadata)
            replicas = known.spec.replicas if each.spec.replicas is UNSET else each.spec.replicas
            yield replace(known, spec=replace(known.spec, replicas=replicas, template=each.template))


def _put(new: KubeObject, view: ClusterView) -> None:
    known = view.get(type(new), new.key)
    uid = known.uid if known and known.uid else new.key
    view.apply(type(new), uid, replace(new, metadata=replace(new.metadata, uid=uid)))
