"""How many pods each workload still lacks, given those that the input lists."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from shared.manifests.objects import Identity, Objects
from shared.manifests.workloads import Pod, Workload
from shared.model.meta import KubeObject

# These are named after their owner plus one suffix, so the owner can be found even if the input leaves them out.
MADE_BY = {"ReplicaSet": "Deployment", "Job": "CronJob"}


@dataclass(frozen=True)
class Shortfall:
    workload: Workload
    present: list[Pod]
    missing: int


def shortfalls(objects: Objects, active_pods: Iterable[Pod]) -> Iterator[Shortfall]:
    workloads = {key: each for key, each in objects.by_identity.items() if isinstance(each, Workload)}
    present: defaultdict[Identity, list[Pod]] = defaultdict(list)
    for pod in active_pods:
        for owner in _owners(pod, workloads):
            present[owner].append(pod)

    # A Job goes before its CronJob, whose one run it is. A ReplicaSet leaves the counting to its Deployment.
    coming: Counter[Identity] = Counter()
    for identity in sorted(workloads, key=lambda identity: (identity[0] != "Job", identity)):
        workload = workloads[identity]
        owners = _owners(workload, workloads)
        counts = not (workload.deleting or (owners and identity[0] == "ReplicaSet"))
        missing = max(0, workload.wanted - len(present[identity]) - coming[identity]) if counts else 0
        coming.update(dict.fromkeys(owners, missing))
        yield Shortfall(workload, present[identity], missing)


def _owners(owned: KubeObject, workloads: dict[Identity, Workload]) -> set[Identity]:
    """The workloads in the input that own it, directly or through one other."""
    found = set()
    for owner in _direct_owners(owned):
        kind, namespace, name = owner
        if owner in workloads:
            found |= {owner, *_direct_owners(workloads[owner])}
        elif kind in MADE_BY:
            found.add((MADE_BY[kind], namespace, name.rpartition("-")[0]))
    return {each for each in found if each in workloads}


def _direct_owners(owned: KubeObject) -> Iterator[Identity]:
    return ((owner.kind, owned.metadata.namespace, owner.name) for owner in owned.metadata.owner_references)
