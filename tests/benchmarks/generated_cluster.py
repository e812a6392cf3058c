"""The objects of a settled cluster of full nodes, as an API server would send them."""

import uuid
from datetime import UTC, datetime, timedelta
from functools import cache

import msgspec

from shared.catalogs import load_catalog
from shared.model import names
from shared.model.karpenter import NodePool
from shared.model.meta import timestamp
from shared.model.pool_hash import hash_annotations
from shared.model.quantities import format_resources
from shared.model.takeover import MANAGED
from tests.support import manifests

PODS_PER_NODE, REPLICAS = 30, 75
_TYPE = "m6a.4xlarge"
_BORN = timestamp(datetime.now(UTC) - timedelta(days=1))
_FINALIZERS = ["karpenter.sh/termination"]


def stamped(manifest, **metadata):
    uid = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{manifest['kind']}/{manifest['metadata']['name']}"))
    manifest["metadata"] |= {"uid": uid, "resourceVersion": "1", "generation": 1, "creationTimestamp": _BORN} | metadata
    return manifest


def _true(*kinds):
    return [{"type": each, "status": "True", "reason": each, "lastTransitionTime": _BORN} for each in kinds]


def all_but_pods(nodes):
    requirements = [(names.CAPACITY_TYPE, names.ON_DEMAND), (names.INSTANCE_TYPE, _TYPE)]
    pool = manifests.node_pool(
        requirements=[manifests.requirement(*each) for each in requirements], consolidate_after="30s", budget="10%"
    )
    parsed = msgspec.convert(pool, NodePool)
    hashes = hash_annotations(parsed)
    yield "nodepools", stamped(pool, annotations=hashes | {MANAGED: "none"})
    yield "kwoknodeclasses", node_class("default")
    yield "namespaces", stamped({"kind": "Namespace", "metadata": {"name": "default"}})

    found = next(each for each in load_catalog(None).types if each.name == _TYPE)
    offerings = [each for each in found.offerings if each.capacity_type == names.ON_DEMAND]
    size = {"capacity": format_resources(found.capacity), "allocatable": format_resources(found.allocatable)}
    for index in range(nodes):
        name, instance = f"node-{index}", f"kwok://node-{index}"
        labels = {**found.node_labels(offerings[index % len(offerings)]), **parsed.node_labels, names.HOSTNAME: name}
        claim = {"kind": "NodeClaim", "metadata": {"name": name}, "spec": pool["spec"]["template"]["spec"]}
        done = _true("Launched", "Registered", "Initialized", "Ready", "ConsistentStateFound", "Consolidatable")
        claim["status"] = size | {"providerID": instance, "nodeName": name, "conditions": done}
        yield "nodeclaims", stamped(claim, labels=labels, annotations=hashes, finalizers=_FINALIZERS)
        node = {"kind": "Node", "metadata": {"name": name}, "spec": {"providerID": instance}}
        node["status"] = size | {"conditions": _true("Ready")}
        labels = labels | {names.REGISTERED: "true", names.INITIALIZED: "true"}
        yield "nodes", stamped(node, labels=labels, finalizers=_FINALIZERS)

    for app in sorted({_app_of(slot) for slot in range(nodes * PODS_PER_NODE)}):
        yield "deployments", stamped(manifests.deployment(app, REPLICAS))
        yield "replicasets", stamped(manifests.deployment(app, REPLICAS) | {"kind": "ReplicaSet"})
        if app.endswith(("0", "5")):
            budget = manifests.disruption_budget(app, maxUnavailable="10%") | {"status": {"disruptionsAllowed": 7}}
            yield "poddisruptionbudgets", stamped(budget)


def node_class(name):
    return stamped(manifests.node_class(name) | {"status": {"conditions": _true("Ready")}})


def pod(slot, serial):
    """The `serial`th pod in one of a node's places, as JSON of about 4 KB."""
    name = f"{_app_of(slot)}-{slot}-{serial}"
    fields = {"name": name, "uid": uuid.UUID(int=serial << 32 | slot), "node": f"node-{slot // PODS_PER_NODE}"}
    return (_pod_template(slot % PODS_PER_NODE) % (fields | {"app": _app_of(slot), "version": serial})).encode()


def _app_of(slot):
    node, place = divmod(slot, PODS_PER_NODE)
    return f"app{node // REPLICAS}-{place}"


@cache
def _pod_template(place):
    """Three sizes, of which 30 fill a node. One in three prefers to spread over zones."""
    millicpu = (275, 525, 775)[place % 3]
    made = manifests.pod("%(app)s", cpu=f"{millicpu}m", memory=f"{millicpu * 7 // 2}Mi", nodeName="%(node)s")
    if place % 9 < 3:
        rule = {"maxSkew": 1, "topologyKey": names.ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
        made["spec"]["topologySpreadConstraints"] = [rule | {"labelSelector": {"matchLabels": {"app": "%(app)s"}}}]
    made["spec"]["containers"][0]["env"] = [{"name": f"SETTING_{n}", "value": "x" * 40} for n in range(20)]
    made["spec"]["tolerations"] = [
        {"key": f"node.kubernetes.io/{each}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for each in ("not-ready", "unreachable")
    ]
    conditions = _true("PodScheduled", "Initialized", "ContainersReady", "Ready")
    made["status"] = {"phase": "Running", "startTime": _BORN, "conditions": conditions}
    stamped(
        made,
        name="%(name)s",
        uid="%(uid)s",
        resourceVersion="%(version)s",
        ownerReferences=[{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "%(app)s", "controller": True}],
        managedFields=[{"manager": "kubelet", "fieldsV1": {f"f:field{n}": {} for n in range(80)}}],
    )
    return msgspec.json.encode(made).decode()
