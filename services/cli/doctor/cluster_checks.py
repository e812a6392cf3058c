"""The checks that ask Kubernetes."""

import asyncio
from collections.abc import Iterator
from http import HTTPStatus

import msgspec

from services.cli.doctor.outlook import class_problems
from services.cli.doctor.report import Check, Report
from services.cli.stack.crds import CRDS
from services.watcher.trimming import trimmed
from shared.capacity.add_ons import ADD_ONS, feature_kinds
from shared.model.buffers import CapacityBuffer
from shared.model.cluster import Node
from shared.model.ec2 import EC2NodeClass
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.meta import Json, KubeObject
from shared.model.overlays import NodeOverlay
from shared.model.pod_spec import Pod
from shared.model.policy import ClusterPolicy
from shared.model.providers import foreign_class_kinds
from shared.model.takeover import KarpenterLease
from shared.model.view import ClusterView
from shared.runtime.facts import WATCHED
from shared.runtime.kube import Kube, KubeError
from shared.runtime.settings import Settings

_HELM_POLICY = "helm.sh/resource-policy"
_OWN_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_WITH_STATUS: tuple[type[KubeObject], ...] = (NodeOverlay, CapacityBuffer)  # add-ons whose status we keep
_WRITES = {  # by API group and resource
    ("karpenter.sh", "nodeclaims"): ("create", "patch", "delete"),
    ("karpenter.sh", "nodeclaims/status"): ("patch",),
    ("karpenter.sh", "nodepools"): ("patch",),
    ("karpenter.sh", "nodepools/status"): ("patch",),
    ("", "nodes"): ("patch", "delete"),
    ("", "pods"): ("patch", "delete"),
    ("", "pods/eviction"): ("create",),
    ("", "events"): ("create",),
}


async def check_version(kube: Kube) -> Check:
    return Check("cluster", "ok", f"Kubernetes {(await _read(kube, '/version')).get('gitVersion', '')}")


async def check_crds(kube: Kube, view: ClusterView) -> Check:
    missing, exposed = [], []
    kinds: list[type[KubeObject]] = [NodePool, NodeClaim, view.class_kind, ClusterPolicy]
    for kind in kinds:
        name = f"{kind.PLURAL}.{_group(kind)}"
        served = await _read(kube, f"/apis/{kind.API_VERSION}")
        if all(each["name"] != kind.PLURAL for each in served.get("resources", ())):
            missing.append(name)
        if helm_would_delete((await _read(kube, f"{CRDS}/{name}")).get("metadata", {})):
            exposed.append(name)
    if missing:
        return Check("crds", "failed", f"not installed: {', '.join(missing)}")
    if exposed:
        return Check(
            "crds", "warning", f"removing their Helm release would delete {', '.join(exposed)}, and every node"
        )
    return Check("crds", "ok", f"all {len(kinds)} are served")


def helm_would_delete(metadata: Json) -> bool:
    """`helm uninstall` goes by the manifest that it stored, so an annotation that kubectl added keeps nothing."""
    notes = metadata.get("annotations", {})
    setters = [
        each.get("manager", "")
        for each in metadata.get("managedFields", ())
        if f"f:{_HELM_POLICY}" in each.get("fieldsV1", {}).get("f:metadata", {}).get("f:annotations", {})
    ]
    by_hand = bool(setters) and all(each.startswith("kubectl") for each in setters)
    return "meta.helm.sh/release-name" in notes and (notes.get(_HELM_POLICY) != "keep" or by_hand)


async def check_rights(kube: Kube, view: ClusterView, settings: Settings) -> Check:
    async def allowed(verb: str, group: str, resource: str) -> bool:
        resource, _, subresource = resource.partition("/")
        wanted = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        reply = await kube.request("POST", _OWN_REVIEWS, {"spec": {"resourceAttributes": wanted}})
        return bool(msgspec.json.decode(reply)["status"]["allowed"])

    needed = list(needed_rights(view, settings))
    answers = await asyncio.gather(*(allowed(*each) for each in needed))
    if denied := [f"{verb} {resource}" for (verb, _, resource), yes in zip(needed, answers, strict=True) if not yes]:
        return Check("rights", "failed", f"this user may not {', '.join(denied)}")
    return Check("rights", "ok", f"this user has all {len(needed)} that Joiner needs")


def needed_rights(view: ClusterView, settings: Settings) -> Iterator[tuple[str, str, str]]:
    unused = {*foreign_class_kinds(view.provider), *ADD_ONS} - {*feature_kinds(settings)}
    for kind in (each for each in WATCHED if each not in unused):
        yield from ((verb, _group(kind), kind.PLURAL) for verb in ("get", "list", "watch"))
        if kind in _WITH_STATUS:
            yield "patch", _group(kind), f"{kind.PLURAL}/status"
    for (group, resource), verbs in _WRITES.items():
        yield from ((verb, group, resource) for verb in verbs)
    if view.provider == "aws":  # cloud-gateway keeps the class's status and finalizer
        yield from (("patch", _group(view.class_kind), view.class_kind.PLURAL + each) for each in ("", "/status"))


async def read_objects(kube: Kube, view: ClusterView, report: Report) -> None:
    """Fills the view as the watcher would."""
    kinds: list[type[KubeObject]] = [KarpenterLease, NodePool, view.class_kind, NodeClaim, Node, Pod]
    for kind in (*kinds, *_WITH_STATUS):
        try:
            async for page in kube.pages(kind):
                for item in page.items or ():
                    try:
                        fact = trimmed(kind, item)
                        view.apply(type(fact), fact.uid, fact)
                        if isinstance(fact, EC2NodeClass):  # whole, as trimming drops what we do not know
                            report.unsupported += class_problems(msgspec.json.decode(item))
                    except (msgspec.DecodeError, ValueError) as error:
                        name = msgspec.json.decode(item)["metadata"]["name"]
                        report.unsupported.append(f"{kind.KIND} {name} cannot be read, and is set aside: {error}")
        except KubeError as error:
            if kind not in _WITH_STATUS:
                report.checks.append(Check(kind.PLURAL, "failed", f"cannot be listed: {error}"))
            elif error.status != HTTPStatus.NOT_FOUND:  # without its CRD there are none
                report.checks.append(Check(kind.PLURAL, "skipped", f"cannot be listed: {error}"))


async def check_karpenter(kube: Kube, view: ClusterView) -> Check:
    """Waits for a renewal, or for the lease's duration."""
    held = [each for each in view.all(KarpenterLease) if each.spec.holder_identity]
    for _ in range(min(60, int(max((each.lapses_after for each in held), default=0)))):
        await asyncio.sleep(1)
        for before in held:
            now = await kube.get(KarpenterLease, before.key)
            if now and now.spec.holder_identity and now.spec != before.spec:
                return Check("karpenter", "warning", f"it is renewing the lease {now.key}, so Joiner would wait")
    return Check("karpenter", "ok", "nobody renews its lease" if held else "nobody holds its lease")


async def _read(kube: Kube, path: str) -> Json:
    """Empty if it is not there, or not ours to see."""
    try:
        return msgspec.json.decode(await kube.request("GET", path), type=dict)
    except KubeError as error:
        if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
            raise
        return {}


def _group(kind: type[KubeObject]) -> str:
    return kind.API_VERSION.rpartition("/")[0]
