"""Manifests seldom bring the cluster's storage along, so what they leave open is assumed to work out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from shared.manifests.objects import Objects
from shared.manifests.wording import listed
from shared.model.meta import KubeObject, ObjectMeta
from shared.model.pods import PodRecord
from shared.model.storage import PersistentVolume, PersistentVolumeClaim, Phase, StorageClass

_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"
_ANYWHERE = StorageClass("(any)", "WaitForFirstConsumer", metadata=ObjectMeta("(anywhere)"))
_ASSUMED = "Taken to be usable on any node, with no attach limit"


def assumed_storage(
    objects: Objects, from_templates: Iterable[PersistentVolumeClaim], waiting: Sequence[PodRecord]
) -> tuple[list[KubeObject], list[str]]:
    """The classes and claims to plan with, and notes on what was assumed for the waiting pods' claims."""
    storage = _Storage(objects)
    claims = {each.key: each for each in (*from_templates, *objects.of(PersistentVolumeClaim))}
    assumptions: defaultdict[str, list[str]] = defaultdict(list)
    for namespace, name in sorted({(pod.namespace, name) for pod in waiting for name in pod.volume_claims}):
        if claim := claims.get(key := f"{namespace}/{name}"):
            claims[key], assumption = storage.settled(claim)
        else:
            claims[key] = _anywhere(PersistentVolumeClaim(metadata=ObjectMeta(name, namespace)))
            assumption = f"{_ASSUMED}, since the claim is not in the input"
        if assumption:
            assumptions[assumption].append(key)

    classes = (replace(each, volume_binding_mode="WaitForFirstConsumer") for each in storage.classes.values())
    notes = [f"{assumption}: {listed(keys)}." for assumption, keys in assumptions.items()]
    return [_ANYWHERE, *classes, *claims.values()], notes


class _Storage:
    def __init__(self, objects: Objects) -> None:
        self.classes = {each.name: each for each in objects.of(StorageClass)}
        self._volumes = {each.name for each in objects.of(PersistentVolume)}
        defaults = (name for name, each in self.classes.items() if each.annotations.get(_IS_DEFAULT) == "true")
        self._default_class = next(defaults, None)

    def settled(self, claim: PersistentVolumeClaim) -> tuple[PersistentVolumeClaim, str]:
        """The claim as it will be once the cluster has seen to it, and what had to be assumed for that."""
        if claim.deleting or claim.status.phase == "Lost":
            return claim, ""
        if claim.spec.volume_name in self._volumes:
            return replace(claim, status=Phase("Bound")), ""
        if claim.spec.volume_name:
            return _anywhere(claim), f"{_ASSUMED}, since the claim's PersistentVolume is not in the input"
        if claim.spec.storage_class_name is None:
            claim = replace(claim, spec=replace(claim.spec, storage_class_name=self._default_class))
        if not claim.class_name:
            return _anywhere(claim), f"{_ASSUMED}, since the claim has no StorageClass"
        if claim.class_name not in self.classes:
            return _anywhere(claim), f"{_ASSUMED}, since StorageClass {claim.class_name} is not in the input"
        if self.classes[claim.class_name].volume_binding_mode == "Immediate":
            return (
                claim,
                f"StorageClass {claim.class_name} binds Immediate, so these may land in other zones than planned",
            )
        return claim, ""


def _anywhere(claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
    spec = replace(claim.spec, volume_name="", storage_class_name=_ANYWHERE.name)
    return PersistentVolumeClaim(spec, metadata=ObjectMeta(claim.name, claim.metadata.namespace))
