"""Random volumes, and the parts of a CSI driver: it reports attach limits and provisions claims."""

from shared.catalogs.ec2 import ZONES
from shared.model import names
from tests.oracle.pod_rules import some
from tests.support.manifests import requirement
from tests.support.waiting import eventually

DRIVER = "disk.example.com"
_CLASS = "disk"
_SIZE = {"storage": "1Gi"}
_BOUND = {"pv.kubernetes.io/bind-completed": "yes"}


def add_volumes(rng, cluster):
    """Only where a node exists, since attach limits are learned from the nodes that have reported theirs."""
    if not cluster.of("Node") or rng.random() < 0.4:
        return
    cluster.attach_limit = rng.choice([2, 3, 5])
    cluster.manifests += [_storage_class(some(rng, ZONES)), *csi_nodes(cluster, cluster.of("Node"))]
    for workload in cluster.of("Deployment"):
        if add := rng.choice([None, None, _shared_claim, _own_claims]):
            cluster.rules[workload["metadata"]["name"]] |= set(add(rng, cluster, workload))
    for pod in cluster.of("Pod"):
        if "ownerReferences" not in pod["metadata"] and rng.random() < 0.4:
            name = f"disk-{pod['metadata']['name']}"
            cluster.manifests += _bound_claim(pod["metadata"]["namespace"], name, None)
            pod["spec"]["volumes"] = [*pod["spec"].get("volumes", ()), _mount("own", name)]


def csi_nodes(cluster, nodes):
    for name in (node["metadata"]["name"] for node in nodes if cluster.attach_limit):
        spec = {"drivers": [{"name": DRIVER, "nodeID": name, "allocatable": {"count": cluster.attach_limit}}]}
        yield {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": name}, "spec": spec}


def claim_volumes(workload, pod_name):
    """What the StatefulSet controller adds to a pod."""
    templates = (each["metadata"]["name"] for each in workload["spec"].get("volumeClaimTemplates", ()))
    return [_mount(name, f"{name}-{pod_name}") for name in templates]


def provision(scheduler, pod):
    """Makes a volume for each unbound claim, in the zone of the node that the scheduler has selected."""
    kube, namespace = scheduler.kube, pod["metadata"]["namespace"]

    def selected_node(name):
        claim = kube.get("PersistentVolumeClaim", name, namespace)
        return claim["metadata"].get("annotations", {}).get("volume.kubernetes.io/selected-node")

    for name in (each["persistentVolumeClaim"]["claimName"] for each in pod["spec"]["volumes"]):
        if not kube.get("PersistentVolumeClaim", name, namespace)["spec"].get("volumeName"):
            node = kube.get("Node", eventually(lambda name=name: selected_node(name)))
            volume, claim = _bound_claim(
                namespace, name, requirement(names.ZONE, node["metadata"]["labels"][names.ZONE])
            )
            scheduler.create(volume)
            kube.patch("PersistentVolumeClaim", name, claim, namespace)


def _shared_claim(rng, cluster, workload):
    meta = workload["metadata"]
    name = f"shared-{meta['name']}"
    cluster.manifests += _bound_claim(meta["namespace"], name, requirement(names.ZONE, *some(rng, ZONES)))
    residents = (pod for pod in cluster.of("Pod") if pod["metadata"]["labels"]["app"] == meta["name"])
    for holder in (workload["spec"]["template"], *residents):
        holder["spec"]["volumes"] = [_mount("shared", name)]
    yield "volumes: a shared claim"


def _own_claims(rng, cluster, workload):
    meta, spec = workload["metadata"], workload["spec"]
    templates = ["data", "log"][: rng.randint(1, 2)]
    workload["kind"] = "StatefulSet"
    spec["volumeClaimTemplates"] = [_claim(meta["namespace"], name) for name in templates]
    bound = rng.random() < 0.6
    for index in range(spec["replicas"]):
        places = [requirement(names.ZONE, zone) for zone in ZONES] + [requirement(names.HOSTNAME, "old-0"), None]
        place = rng.choice(places)
        for name in (f"{template}-{meta['name']}-{index}" for template in templates):
            unbound = [_claim(meta["namespace"], name)]
            cluster.manifests += _bound_claim(meta["namespace"], name, place) if bound else unbound
    yield "volumes: own, bound" if bound else "volumes: own, WaitForFirstConsumer"


def _storage_class(zones):
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": _CLASS},
        "provisioner": DRIVER,
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": [{"matchLabelExpressions": [{"key": names.ZONE, "values": zones}]}],
    }


def _claim(namespace, name):
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": _SIZE}, "storageClassName": _CLASS},
    }


def _bound_claim(namespace, name, place):
    """A volume that can be attached where the requirement holds, and its claim."""
    spec = {
        "accessModes": ["ReadWriteMany"],
        "capacity": _SIZE,
        "storageClassName": _CLASS,
        "csi": {"driver": DRIVER, "volumeHandle": name},
        "claimRef": {"namespace": namespace, "name": name},
    }
    if place:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [place]}]}}
    claim = _claim(namespace, name) | {"status": {"phase": "Bound"}}
    claim["metadata"]["annotations"] = _BOUND
    claim["spec"]["volumeName"] = name
    return [{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}, claim]


def _mount(name, claim):
    return {"name": name, "persistentVolumeClaim": {"claimName": claim}}
