"""The pods that the input stands for: those it lists, and those that its workloads still lack."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, islice

import msgspec

from services.cli.plan.documents import InputError
from services.cli.plan.objects import Identity, Objects
from services.cli.plan.workloads import Replicated, Workload
from shared.model.meta import KubeObject, ObjectMeta
from shared.model.pod_spec import Pod
from shared.model.pods import PodRecord, record_of

MAX_PODS = 1_000_000

# These are named after their owner plus one suffix, so the owner can be found even if the input leaves them out.
_MADE_BY = {"ReplicaSet": "Deployment", "Job": "CronJob"}


def pods_of(objects: Objects) -> list[PodRecord]:
    listed = objects.of(Pod)
    pods = [record_of(pod) for pod in listed]
    workloads = {key: each for key, each in sorted(objects.by_identity.items()) if isinstance(each, Workload)}

    present: Counter[Identity] = Counter()
    for pod, record in zip(listed, pods, strict=True):
        if record.active:
            present.update(_owners(pod, workloads))

    lacking: dict[Identity, int] = {}
    # A Job goes before its CronJob, whose one run it is. A ReplicaSet leaves the counting to its Deployment.
    for identity, workload in sorted(workloads.items(), key=lambda item: item[0][0] != "Job"):
        owners = _owners(workload, workloads)
        if not (workload.deleting or (owners and identity[0] == "ReplicaSet")):
            lacking[identity] = max(0, workload.wanted - present[identity])
            present.update(dict.fromkeys(owners, lacking[identity]))
    if (wanted := len(pods) + sum(lacking.values())) > MAX_PODS:
        raise InputError(f"the input stands for {wanted:,} pods, which is more than the limit of {MAX_PODS:,}")

    taken = {pod.key for pod in pods}
    for identity, missing in lacking.items():
        pods += _replicas(workloads[identity], missing, taken)
    return pods


def _owners(owned: KubeObject, workloads: dict[Identity, Workload]) -> set[Identity]:
    """The workloads in the input that own it, directly or through one other."""
    found = set()
    for owner in _direct_owners(owned):
        kind, namespace, name = owner
        if owner in workloads:
            found |= {owner, *_direct_owners(workloads[owner])}
        elif kind in _MADE_BY:
            found.add((_MADE_BY[kind], namespace, name.rpartition("-")[0]))
    return {each for each in found if each in workloads}


def _direct_owners(owned: KubeObject) -> Iterator[Identity]:
    return ((owner.kind, owned.metadata.namespace, owner.name) for owner in owned.metadata.owner_references)


def _replicas(workload: Workload, how_many: int, taken: set[str]) -> list[PodRecord]:
    """Each gets the lowest number that is still free, and is added to `taken`."""
    template = workload.template
    metadata = ObjectMeta(workload.name, workload.metadata.namespace, labels=template.metadata.labels)
    model = record_of(Pod(metadata=metadata, spec=template.spec))
    if isinstance(workload, Replicated):
        own_claims = tuple(each.metadata.name for each in workload.spec.volume_claim_templates)
        model = msgspec.structs.replace(model, volume_claims=model.volume_claims + own_claims)
    numbers = islice((number for number in count() if f"{workload.key}-{number}" not in taken), how_many)
    replicas = [msgspec.structs.replace(model, name=f"{workload.name}-{number}") for number in numbers]
    taken.update(replica.key for replica in replicas)
    return replicas
