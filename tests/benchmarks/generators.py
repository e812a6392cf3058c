"""Seeded manifests for the benchmarks."""

import random

from shared.catalogs.ec2 import ZONES
from shared.model import names
from tests.support import manifests
from tests.support.problems import PREFERRED, apart, near, spread, term

PODS_PER_APPLICATION = 40
PODS_PER_NODE = 30

_MILLICPU = (100, 250, 250, 500, 500, 1000, 1000, 2000, 4000)
_MIB_PER_MILLICPU = (1, 2, 2, 4, 4, 8)


def backlog(applications, seed):
    """Applications of skewed sizes, two in three with a topology rule, beside three DaemonSets."""
    rng = random.Random(seed)
    weights = [min(rng.lognormvariate(0, 1), 12) for _ in range(applications)]
    scale = applications * PODS_PER_APPLICATION / sum(weights)
    deployments = [
        _application(f"app{index}", max(1, round(weight * scale)), rng) for index, weight in enumerate(weights)
    ]
    return [*_daemon_sets(), *deployments]


def all_different(pods, seed):
    """No two pods ask for the same."""
    rng = random.Random(seed)
    sizes = (divmod(each, 8000) for each in rng.sample(range(4000 * 8000), pods))
    return [
        manifests.pod(f"job{index}", cpu=f"{50 + cpu}m", memory=f"{64 + mib}Mi")
        for index, (cpu, mib) in enumerate(sizes)
    ]


def full_cluster(nodes, new_pods, seed):
    """Nodes with little room left, their pods, and five Deployments that are yet to start."""
    rng = random.Random(seed)
    applications = [
        manifests.pod(f"old{index}", cpu="500m", **(zone_spread(f"old{index}") if index % 2 else {}))
        for index in range(nodes // 5)
    ]
    items = []
    for index in range(nodes):
        name, room = f"node{index}", {"cpu": f"{PODS_PER_NODE * 500 + 200}m", "memory": "60Gi", "pods": "110"}
        labels = {names.HOSTNAME: name, names.ZONE: ZONES[index % 3], names.NODEPOOL: "default"}
        metadata, status = {"name": name, "labels": labels}, {"capacity": room, "allocatable": room}
        items.append({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})
        items += (_running(each, name) for each in rng.sample(applications, PODS_PER_NODE))
    rules = ({}, zone_spread("new1"), _host_spread("new2"), one_per_host("new3"), same_zone("old0"))
    return items + [
        manifests.deployment(f"new{index}", new_pods // len(rules), cpu="500m", **each)
        for index, each in enumerate(rules)
    ]


def _running(pod, node):
    metadata = pod["metadata"] | {"name": f"{pod['metadata']['name']}-{node}"}
    return pod | {"metadata": metadata, "spec": pod["spec"] | {"nodeName": node}, "status": {"phase": "Running"}}


def _daemon_sets():
    return [manifests.daemon_set(name) for name in ("network", "logs", "metrics")]


def _application(name, replicas, rng):
    millicpu = rng.choice(_MILLICPU)
    rule = rng.choices(
        (lambda _: {}, zone_spread, _host_spread, one_per_host, _rather_apart, same_zone),
        weights=(35, 30, 10, 10 if replicas <= PODS_PER_APPLICATION else 0, 10, 5),
    )[0]
    memory = f"{millicpu * rng.choice(_MIB_PER_MILLICPU)}Mi"
    return manifests.deployment(name, replicas, cpu=f"{millicpu}m", memory=memory, **rule(name))


def zone_spread(app):
    return {"topologySpreadConstraints": [spread(app)]}


def _host_spread(app):
    return {"topologySpreadConstraints": [spread(app), spread(app, names.HOSTNAME, skew=5)]}


def one_per_host(app):
    return {"affinity": apart(term(app))}


def _rather_apart(app):
    return {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": term(app)}]}}}


def same_zone(app):
    return {"affinity": near(term(app, names.ZONE))}
