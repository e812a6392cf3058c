"""Seeded random clusters, as the manifests that a user would give to `joiner plan`."""

from dataclasses import dataclass, field

from shared.catalogs.ec2 import ZONES, ec2_catalog
from shared.model import names
from tests.oracle import pod_rules, storage
from tests.oracle.machines import daemon_pods, node
from tests.oracle.pod_rules import APPS, CATEGORY, CORES, DEDICATED, NAMESPACES, RACK, RACKS, TEAM, TEAMS, some
from tests.support import manifests
from tests.support.manifests import requirement

_EXISTING_TYPES = ("m5.large", "m6a.xlarge", "c6g.xlarge", "r5.large", "c5.2xlarge", "g4dn.xlarge")
_TAINT = {"key": DEDICATED, "value": "yes"}


@dataclass
class Cluster:
    manifests: list
    rules: dict = field(default_factory=dict)  # the kinds of rule that each waiting workload has, by its name
    attach_limit: int = 0  # that every node reports, if there are volumes

    def of(self, *kinds):
        return [each for each in self.manifests if each["kind"] in kinds]


def random_cluster(rng):
    cluster = Cluster([namespace(name, labels) for name, labels in NAMESPACES.items()])
    pools = [_pool(rng, f"pool-{index}") for index in range(rng.randint(1, 3))]
    daemons = [_daemon_set(rng, index) for index in range(rng.randint(0, 2))]
    nodes = [_node(rng, f"old-{index}", pools) for index in range(rng.choice([0, 1, 2, 3, 5]))]
    cluster.manifests += [*pools, *daemons, *nodes]
    for each in nodes:  # a daemon's pod may still be on its way
        cluster.manifests += [pod for pod in daemon_pods(daemons, each) if rng.random() < 0.8]

    apps = APPS[: rng.randint(2, len(APPS))]
    for app in apps:
        workload, cluster.rules[app] = pod_rules.workload(rng, app, apps)
        cluster.manifests.append(workload)
        for index in range(rng.choice([0, 0, 1, 3]) if nodes else 0):
            cluster.manifests.append(_resident(rng, workload, index, rng.choice(nodes)))
    storage.add_volumes(rng, cluster)
    return cluster


def namespace(name, labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def _pool(rng, name):
    options = [
        (0.6, requirement(names.CAPACITY_TYPE, *some(rng, [names.SPOT, names.ON_DEMAND]))),
        (0.3, requirement(names.ZONE, *some(rng, ZONES))),
        (0.3, requirement(names.ARCH, "amd64")),
        (0.2, requirement(CATEGORY, "c", "m", "r", "g")),
        (0.4, requirement(CORES, rng.choice(["5", "9", "33"]), operator="Lt")),
        (0.1, requirement(names.INSTANCE_TYPE, operator="Exists") | {"minValues": 5}),
        (0.7, requirement(RACK, *some(rng, RACKS, least=2))),
    ]
    effect = rng.choice(["NoSchedule", "NoExecute", "PreferNoSchedule"])
    spec = {"weight": rng.choice([10, 50])} if rng.random() < 0.5 else {}
    if rng.random() < 0.25:
        spec["limits"] = rng.choice([{"cpu": "16"}, {"cpu": "48"}, {"memory": "64Gi"}])
    return manifests.node_pool(
        name,
        requirements=[each for chance, each in options if rng.random() < chance],
        labels={TEAM: rng.choice(TEAMS)} if rng.random() < 0.7 else {},
        template={"taints": [_TAINT | {"effect": effect}] if rng.random() < 0.25 else []},
        **spec,
    )


def _daemon_set(rng, index):
    selectors = [{}, {}, {names.ARCH: "arm64"}, {names.ZONE: ZONES[0]}, {CATEGORY: "c"}, {RACK: RACKS[0]}]
    daemon_set = manifests.daemon_set(
        f"agent-{index}",
        namespace=rng.choice(list(NAMESPACES)),
        cpu=rng.choice(["50m", "400m"]),
        memory=rng.choice(["64Mi", "512Mi"]),
        labels={"tier": "agent"},
        nodeSelector=rng.choice(selectors),
        tolerations=rng.choice([[], [{"operator": "Exists"}]]),
    )
    if rng.random() < 0.3:
        port = {"containerPort": 80, "hostPort": pod_rules.PORTS[index]}
        daemon_set["spec"]["template"]["spec"]["containers"][0]["ports"] = [port]
    return daemon_set


def _node(rng, name, pools):
    wanted = rng.choice(_EXISTING_TYPES)
    instance_type = next(each for each in ec2_catalog().types if each.name == wanted)
    options = [(0.7, RACK, RACKS), (0.6, TEAM, TEAMS), (0.6, names.NODEPOOL, [p["metadata"]["name"] for p in pools])]
    labels = {key: rng.choice(values) for chance, key, values in options if rng.random() < chance}
    taints = [_TAINT | {"effect": "NoSchedule"}] if rng.random() < 0.15 else []
    manifest = node(name, instance_type, rng.choice(instance_type.offerings), labels, taints)
    if rng.random() < 0.08:
        manifest["spec"]["unschedulable"] = True
        taints.append({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})
    return manifest


def _resident(rng, workload, index, home):
    """An earlier pod of the workload. Its rules were not checked: they need hold only while it is scheduled."""
    template, meta = workload["spec"]["template"], workload["metadata"]
    labels = template["metadata"]["labels"] | {"revision": rng.choice(["old", "new"])}
    metadata = {"name": f"{meta['name']}-earlier-{index}", "namespace": meta["namespace"], "labels": labels}
    if rng.random() < 0.25:
        metadata["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    spec = template["spec"] | {"nodeName": home["metadata"]["name"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
