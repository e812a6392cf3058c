"""Documents become typed, checked objects. A fault is reported with its file, object and path."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from services.cli.plan.documents import Document, InputError
from services.cli.plan.workloads import CronJob, Job, Replicated
from shared.model.cluster import DaemonSet, Node
from shared.model.karpenter import NodePool
from shared.model.meta import Json, KubeObject
from shared.model.pod_spec import Pod, PodSpec
from shared.model.pool_validation import validation_errors
from shared.model.quantities import Quantities, parse_quantity

T = TypeVar("T", bound=KubeObject)
Identity = tuple[str, str, str]  # kind, namespace, name

_KINDS: dict[str, tuple[type[KubeObject], tuple[str, ...]]] = {  # with the API groups that it is known in
    "Pod": (Pod, ("",)),
    "Node": (Node, ("",)),
    "ReplicationController": (Replicated, ("",)),
    "Deployment": (Replicated, ("apps", "extensions")),
    "ReplicaSet": (Replicated, ("apps", "extensions")),
    "StatefulSet": (Replicated, ("apps",)),
    "DaemonSet": (DaemonSet, ("apps", "extensions")),
    "Job": (Job, ("batch",)),
    "CronJob": (CronJob, ("batch",)),
    "NodePool": (NodePool, ("karpenter.sh",)),
    "Provisioner": (NodePool, ("karpenter.sh",)),
}


@dataclass
class Objects:
    by_identity: dict[Identity, KubeObject] = field(default_factory=dict)
    passed_over: Counter[str] = field(default_factory=Counter)  # by kind
    repeated: list[str] = field(default_factory=list)

    def of(self, kind: type[T]) -> list[T]:
        return [each for _, each in sorted(self.by_identity.items()) if isinstance(each, kind)]


def decode_objects(documents: Iterable[Document]) -> Objects:
    objects = Objects()
    for document in documents:
        try:
            for manifest in _manifests(document.content):
                _add(objects, manifest, document)
        except RecursionError as error:
            raise InputError(f"{document.source}: it is nested too deeply") from error
    if not (objects.by_identity or objects.passed_over):
        raise InputError("the input holds no Kubernetes object")
    return objects


def _manifests(content: Any) -> Iterator[Any]:
    """Lists are unpacked. The items of a typed one, such as a PodList, may leave out their kind."""
    if isinstance(content, list):
        for item in content:
            yield from _manifests(item)
    elif isinstance(content, dict) and str(content.get("kind")).endswith("List") and "items" in content:
        implied = {"apiVersion": content.get("apiVersion"), "kind": content["kind"].removesuffix("List")}
        yield from (implied | item if isinstance(item, dict) else item for item in _manifests(content["items"]))
    elif content is not None:
        yield content


def _add(objects: Objects, manifest: Any, document: Document) -> None:
    kind = manifest.get("kind") if isinstance(manifest, dict) else None
    if not (kind and isinstance(kind, str)):
        if document.asked_for:
            raise InputError(f"{document.source}: a document has no kind, so it is not a Kubernetes object")
        objects.passed_over["without a kind"] += 1
        return
    model, groups = _KINDS.get(kind, (None, ()))
    api_version = str(manifest.get("apiVersion") or "")
    group = api_version.rpartition("/")[0]
    if model is None and _is_misspelt(kind, group):
        raise InputError(f"{document.source}: kind: {api_version} has no kind {kind!r}")
    # A custom resource may borrow a built-in kind's name, but its group always has a dot.
    if model is None or (group not in groups and "." in group):
        objects.passed_over[kind] += 1
        return

    manifest = _without_nulls(manifest)
    metadata = manifest.setdefault("metadata", {})
    if isinstance(metadata, dict):
        _complete(metadata, len(objects.by_identity), namespaced=model not in (Node, NodePool))
    title = _title(kind, metadata)
    try:
        if not api_version or group not in groups:
            raise ValueError(f"apiVersion: {api_version!r} is not one that has this kind")
        if model is NodePool and api_version != NodePool.API_VERSION:
            raise ValueError(f"apiVersion: {api_version} is no longer served; convert it to a karpenter.sh/v1 NodePool")
        decoded = msgspec.convert(manifest, model)
        if faults := list(_faults(decoded)):
            raise ValueError("; ".join(faults))
    except ValueError as error:
        raise InputError(f"{document.source}: {title}: {_path_first(error)}") from error

    identity = (kind, decoded.metadata.namespace, decoded.name)
    if identity in objects.by_identity:
        objects.repeated.append(title)
    objects.by_identity[identity] = decoded


def _is_misspelt(kind: str, group: str) -> bool:
    """Passing over a mistyped workload would leave its pods out of the plan unnoticed."""
    if group in ("apps", "batch"):
        return kind != "ControllerRevision"  # the only other kind that these groups have
    return group in ("", "karpenter.sh") and kind.casefold() in map(str.casefold, _KINDS)


def _without_nulls(value: Any) -> Any:
    """As the API server reads YAML: null is as good as absent, and every key is text."""
    if isinstance(value, dict):
        return {str(key): _without_nulls(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_without_nulls(each) for each in value if each is not None]
    return value


def _complete(metadata: Json, serial: int, *, namespaced: bool) -> None:
    metadata["namespace"] = (metadata.get("namespace") or "default") if namespaced else ""
    if not metadata.get("name") and "generateName" in metadata:
        metadata["name"] = f"{metadata['generateName']}{serial}"


def _title(kind: str, metadata: Any) -> str:
    if not (isinstance(metadata, dict) and metadata.get("name")):
        return kind
    return (
        f"{kind} {metadata['namespace']}/{metadata['name']}" if metadata["namespace"] else f"{kind} {metadata['name']}"
    )


def _path_first(error: ValueError) -> str:
    cause, at, path = str(error).rpartition(" - at `$.")
    return f"{path.removesuffix('`')}: {cause}" if at else str(error)


def _faults(decoded: KubeObject) -> Iterator[str]:
    """What the types alone do not catch."""
    if not decoded.name:
        yield "metadata.name: it is missing"
    match decoded:
        case NodePool():
            yield from validation_errors(decoded)
        case Node():
            yield from _quantity_faults("status.capacity", decoded.status.capacity)
            yield from _quantity_faults("status.allocatable", decoded.status.allocatable)
        case Pod():
            yield from _pod_faults("spec", decoded.spec)
            for status in (*decoded.status.container_statuses, *decoded.status.init_container_statuses):
                granted = status.resources.requests if status.resources else {}
                yield from _quantity_faults(f"status of {status.name}: resources.requests", granted)
                yield from _quantity_faults(f"status of {status.name}: allocatedResources", status.allocated_resources)
        case CronJob():
            yield from _pod_faults("spec.jobTemplate.spec.template.spec", decoded.template.spec)
        case Replicated() | Job() | DaemonSet():
            yield from _pod_faults("spec.template.spec", decoded.spec.template.spec)


def _pod_faults(path: str, spec: PodSpec) -> Iterator[str]:
    if not spec.containers:
        yield f"{path}.containers: a pod needs at least one"
    holders = {path: spec.resources}
    for name, containers in (("containers", spec.containers), ("initContainers", spec.init_containers)):
        holders |= {f"{path}.{name}[{index}]": each.resources for index, each in enumerate(containers)}
    for holder, resources in holders.items():
        yield from _quantity_faults(f"{holder}.resources.requests", resources.requests)
        yield from _quantity_faults(f"{holder}.resources.limits", resources.limits)
    yield from _quantity_faults(f"{path}.overhead", spec.overhead)


def _quantity_faults(path: str, quantities: Quantities) -> Iterator[str]:
    for name, quantity in quantities.items():
        try:
            if parse_quantity(quantity, 1000) < 0:
                yield f"{path}.{name}: {quantity} is negative"
        except ValueError as error:
            yield f"{path}.{name}: {error}"
