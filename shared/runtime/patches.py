"""Builders of merge patches. Each gives nothing when the object is as wanted already."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from shared.model import names
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim
from shared.model.meta import Json, KubeObject, OwnerReference, timestamp
from shared.model.taints import Taint


def metadata_patch(
    target: KubeObject,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    finalizer: bool | None = None,
    owner: OwnerReference | None = None,
) -> Json:
    """`finalizer` adds or removes ours; None leaves it as it is."""
    meta = target.metadata
    changes: Json = {}
    for field, present, wanted in (("labels", meta.labels, labels), ("annotations", meta.annotations, annotations)):
        if differing := {key: value for key, value in (wanted or {}).items() if present.get(key) != value}:
            changes[field] = differing
    others = [each for each in meta.finalizers if each != names.TERMINATION_FINALIZER]
    if finalizer is False and has_finalizer(target):
        changes["finalizers"] = others
    elif finalizer and not has_finalizer(target) and not target.deleting:  # the API server would refuse it
        changes["finalizers"] = [*others, names.TERMINATION_FINALIZER]
    if owner and all(each.uid != owner.uid for each in meta.owner_references):
        changes["ownerReferences"] = [*meta.owner_references, owner]
    return {"metadata": changes} if changes else {}


def deadline_patch(claim: NodeClaim, latest: datetime, now: datetime) -> Json:
    """Brings the drain's deadline forward. It never stretches the `terminationGracePeriod`."""
    deadline = min(claim.deadline_from(claim.metadata.deletion_timestamp or now) or latest, latest)
    return metadata_patch(claim, annotations={names.TERMINATION_TIMESTAMP: timestamp(deadline)})


def has_finalizer(target: KubeObject) -> bool:
    return names.TERMINATION_FINALIZER in target.metadata.finalizers


def taints_patch(node: Node, add: Iterable[Taint] = (), remove: Sequence[Taint] = ()) -> Json:
    taints = [taint for taint in node.spec.taints if not taint.among(remove)]
    for taint in add:
        if not taint.among(taints):
            taints.append(taint)
    return {"spec": {"taints": taints}} if tuple(taints) != node.spec.taints else {}
