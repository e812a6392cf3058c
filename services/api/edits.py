"""Applies manifests to a sandbox, as `kubectl apply` and the controllers would to the cluster."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import UNSET
from msgspec.structs import replace

from services.api.class_edits import apply_class
from shared.capacity.sandbox import Sandbox, waiting
from shared.manifests import workloads
from shared.manifests.buffers import apply_buffers
from shared.manifests.objects import Identity, Objects
from shared.manifests.pods import Population
from shared.manifests.replicas import MADE_BY
from shared.manifests.storage import assumed_storage
from shared.model import cluster, conditions
from shared.model.ec2 import EC2NodeClass
from shared.model.karpenter import NodePool, NodePoolStatus
from shared.model.meta import KubeObject
from shared.model.names import POD_TEMPLATE_HASH
from shared.model.overlaying import OverlayInputs, overlay, rejection_notes
from shared.model.overlays import NodeOverlay
from shared.model.pods import PodRecord, PodShape
from shared.model.policy import ClusterPolicy
from shared.model.pool_hash import hash_annotations
from shared.model.storage import CSINode, PersistentVolume, PersistentVolumeClaim, StorageClass, VolumeAttachment

MOST_PODS = 20_000

_EDITABLE = (cluster.DaemonSet, cluster.Namespace, cluster.Service, StorageClass, NodeOverlay, ClusterPolicy)
# The cluster's own state of these is not for a manifest to change.
_ONLY_IF_NEW = (cluster.Node, PersistentVolume, CSINode, VolumeAttachment)
_STORAGE = (StorageClass, PersistentVolume, PersistentVolumeClaim)
_REVISION_LABELS = {POD_TEMPLATE_HASH, "controller-revision-hash", "controller-uid", "job-name"}


class Edit:
    def __init__(self, sandbox: Sandbox, objects: Objects) -> None:
        self._sandbox, self._view, self._objects = sandbox, sandbox.view, objects
        self._population = Population(objects, MOST_PODS)
        self.added: dict[str, PodRecord] = {}  # by key
        self.notes: list[str] = []

    def apply(self) -> None:
        for each in self._objects.by_identity.values():
            if isinstance(each, NodePool):
                self._put(self._checked(each))
            elif isinstance(each, EC2NodeClass):
                self.notes += apply_class(self._sandbox, each)
            elif isinstance(each, _EDITABLE):
                self._put(each)
            elif isinstance(each, _ONLY_IF_NEW):
                self._put_if_new(each)
        for owner in self._population.owners:
            self._put_if_new(owner)
        self._apply_overlays()
        self._apply_pods()
        self._apply_storage()
        self.notes += apply_buffers(self._objects, self._view)
        if self._objects.of(cluster.DaemonSet):
            self.notes.append("A DaemonSet counts on new nodes, and on others only as far as they have room for it.")
        self.notes += (*self._population.priorities.notes(), *self._objects.notes())

    def _apply_overlays(self) -> None:
        market = self._sandbox.market
        outcome = overlay(OverlayInputs.in_view(self._view), market.catalog)
        self._sandbox.market = dataclasses.replace(market, catalog=outcome.catalog)
        self.notes += rejection_notes(outcome)

    def _put(self, new: KubeObject) -> None:
        live = self._view.get(type(new), new.key)
        self._sandbox.put(replace(new, metadata=replace(new.metadata, uid=live.uid if live else f"new/{new.key}")))

    def _put_if_new(self, new: KubeObject) -> None:
        if not self._view.get(type(new), new.key):
            self._put(new)

    def _checked(self, pool: NodePool) -> NodePool:
        """With the hash and the status that it would be given."""
        live, ref = self._view.get(NodePool, pool.name), pool.node_class_ref
        generation = live.metadata.generation + (live.spec != pool.spec) if live else 1
        annotations = {**(live.annotations if live else {}), **pool.annotations, **hash_annotations(pool)}
        users = (each for each in self._view.all(NodePool) if each.node_class_ref == ref)
        verdict = next(filter(None, (each.status.condition(conditions.NODE_CLASS_READY) for each in users)), None)
        if not self._view.owns(ref):
            self.notes.append(f"NodePool {pool.name} is left out: this Joiner's provider has no {ref.kind}.")
        elif not verdict:
            self.notes.append(f"NodePool {pool.name}: {ref.kind} {ref.name} is taken to be Ready.")
        inputs = [verdict] if verdict else []
        status = NodePoolStatus((*inputs, replace(conditions.readiness(inputs), observed_generation=generation)))
        metadata = replace(pool.metadata, generation=generation, annotations=annotations)
        return replace(pool, metadata=metadata, status=status)

    def _apply_pods(self) -> None:
        listed = {each.key for each in self._objects.of(workloads.Pod)}
        owned: defaultdict[Identity, list[PodRecord]] = defaultdict(list)
        edited = tuple(workload.name for workload, _ in self._population.replicas)
        for pod in self._view.all(PodRecord):
            if pod.owner_name.startswith(edited) and pod.active and pod.key not in listed:
                for owner in _owners(pod):
                    owned[owner].append(pod)
        new = [pod for pod in self._population.pods if pod.key in listed and self._replaces_namesake(pod)]
        for workload, wanted in self._population.replicas:
            live = owned[type(workload).__name__, workload.metadata.namespace, workload.name]
            new += self._resize(workload, wanted, live)
        for pod in new:
            while (namesake := self._view.get(PodRecord, pod.key)) and namesake.active:
                pod = replace(pod, name=f"{pod.name}-new")
            pod = replace(pod if self._view.get(cluster.Node, pod.node_name) else waiting(pod), uid=f"new/{pod.key}")
            self._sandbox.drop(namesake)
            self._sandbox.put(pod)
            self.added[pod.key] = pod

    def _replaces_namesake(self, pod: PodRecord) -> bool:
        live = self._view.get(PodRecord, pod.key)
        if live and live.active and _is_made_from(live.shape, pod.shape):
            return False
        self._sandbox.drop(live)
        return True

    def _resize(
        self, workload: workloads.Workload, wanted: Sequence[PodRecord], live: Sequence[PodRecord]
    ) -> list[PodRecord]:
        """Drops the live pods that the edit would end, and returns those that it would add."""
        steered = isinstance(workload, workloads.ReplicaSet) and workload.metadata.owner_references
        if steered or isinstance(workload, workloads.CronJob):  # applying these ends no pod
            return list(wanted[len(live) :])
        stateful = isinstance(workload, workloads.StatefulSet)
        if live and wanted and isinstance(workload, workloads.Replicated) and workload.spec.replicas is UNSET:
            wanted = [_twin(wanted[0], pod, stateful) for pod in live]
        alike = [pod for pod in live if wanted and _is_made_from(pod.shape, wanted[0].shape)]
        if stateful:
            kept = {pod.key for pod in alike} & {pod.key for pod in wanted}
            new = [pod for pod in wanted if pod.key not in kept]
        else:  # a scale-in ends those first that have no node
            kept = {pod.key for pod in sorted(alike, key=lambda pod: (not pod.node_name, pod.name))[: len(wanted)]}
            new = list(wanted[len(kept) :])
        self._sandbox.drop(*(pod for pod in live if pod.key not in kept))
        if live:
            self.notes.append(
                f"{type(workload).__name__} {workload.key} exists: of its pods, "
                f"{len(kept):,} stay, {len(live) - len(kept):,} go and {len(new):,} are new."
            )
        # More of the same are admitted as the others were, sidecars included.
        return [replace(pod, shape=alike[0].shape, owner_name=alike[0].owner_name) for pod in new] if alike else new

    def _apply_storage(self) -> None:
        known = Objects(dict(self._objects.by_identity))
        for kind in _STORAGE:
            live: Sequence[KubeObject] = list(self._view.all(kind))
            known.by_identity |= {(kind.KIND, each.metadata.namespace, each.name): each for each in live}
        storage, notes = assumed_storage(known, self._population.claims, list(self.added.values()))
        for each in storage:
            (self._put if isinstance(each, StorageClass) else self._put_if_new)(each)
        self.notes += notes


def _owners(pod: PodRecord) -> Iterator[Identity]:
    yield pod.owner_kind, pod.namespace, pod.owner_name
    if pod.owner_kind in MADE_BY:
        name, _, suffix = pod.owner_name.rpartition("-")
        if suffix == pod.shape.labels.get(POD_TEMPLATE_HASH) or (pod.owner_kind == "Job" and suffix.isdecimal()):
            yield MADE_BY[pod.owner_kind], pod.namespace, name


def _twin(model: PodRecord, live: PodRecord, stateful: bool) -> PodRecord:
    return replace(model, name=live.name, volume_claims=live.volume_claims if stateful else model.volume_claims)


def _is_made_from(live: PodShape, template: PodShape) -> bool:
    """Whether they would be placed alike. Admission and controllers add labels and tolerations."""
    labels = {key: value for key, value in template.labels.items() if key.rpartition("/")[2] not in _REVISION_LABELS}
    rules = ("requests", "node_selector", "affinity", "spread", "host_ports")
    return (
        all(getattr(live, each) == getattr(template, each) for each in rules)
        and labels.items() <= live.labels.items()
        and all(each in live.tolerations for each in template.tolerations)
        and all(each in template.tolerations or each.key.startswith("node.kubernetes.io/") for each in live.tolerations)
    )
