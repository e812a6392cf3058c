"""Plays the cloud, the kubelet and the DaemonSet controller: claims become Nodes, with their daemons' pods."""

from shared.catalogs.ec2 import ec2_catalog
from shared.model import names


def launch(rng, name, claim, pool):
    """The cloud may pick any offering that the claim allows. The tightest fits are the likeliest to go wrong."""
    listed = next(set(each.values) for each in claim.requirements if each.key == names.INSTANCE_TYPE)
    types = [each for each in ec2_catalog().types if each.name in listed]
    rng.shuffle(types)
    if scarce := rng.choice([None, None, "cpu", "memory"]):
        types.sort(key=lambda each: each.allocatable[scarce])
    for instance_type in types:
        for offering in rng.sample(instance_type.offerings, len(instance_type.offerings)):
            labels = {**claim.claim_labels, **instance_type.node_labels(offering)}
            if all(each.allows(labels.get(each.key)) for each in claim.requirements):
                taints = pool["spec"]["template"]["spec"].get("taints", [])
                return node(name, instance_type, offering, claim.claim_labels, taints)
    raise AssertionError(f"no offering meets {claim.requirements}")


def node(name, instance_type, offering, own_labels, taints):
    labels = {**own_labels, **instance_type.node_labels(offering), names.HOSTNAME: name}
    labels |= {alias: labels[key] for alias, key in names.LABEL_ALIASES.items()}
    status = {"capacity": _quantities(instance_type.capacity), "allocatable": _quantities(instance_type.allocatable)}
    metadata = {"name": name, "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"taints": taints}, "status": status}


def daemon_pods(daemon_sets, node):
    """For DaemonSets that have at most a node selector, and tolerate either everything or nothing."""
    name, labels = node["metadata"]["name"], node["metadata"]["labels"]
    tainted = any(
        each["effect"] != "PreferNoSchedule" and not each["key"].startswith("node.kubernetes.io/")
        for each in node["spec"]["taints"]
    )
    for daemon_set in daemon_sets:
        meta, template = daemon_set["metadata"], daemon_set["spec"]["template"]
        spec = template["spec"]
        if spec.get("nodeSelector", {}).items() <= labels.items() and (spec.get("tolerations") or not tainted):
            owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": meta["name"], "uid": meta["name"]}
            own = {"name": f"{meta['name']}-{name}", "ownerReferences": [owner | {"controller": True}]}
            metadata = meta | template["metadata"] | own
            yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec | {"nodeName": name}}


def _quantities(resources):
    return {name: f"{amount}m" if name == "cpu" else str(amount) for name, amount in resources.items()}
