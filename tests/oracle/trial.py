"""Builds a plan's cluster on the control plane, and has kube-scheduler bind its pods."""

import json
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

from services.cli.plan.scenario import scenario_of
from shared.catalogs.ec2 import ec2_catalog
from shared.manifests.documents import read_documents
from shared.manifests.objects import decode_objects
from shared.planning.planner import plan
from tests.oracle import storage
from tests.oracle.machines import daemon_pods, launch
from tests.oracle.scheduler import PATIENCE_S
from tests.support.waiting import eventually

MOST_ORDERS = 6

_STORED = ("StorageClass", "PersistentVolume", "PersistentVolumeClaim", "Node", "CSINode", "Pod")  # in this order


@dataclass
class Verdict:
    at_first: dict  # the objection to each pod that stayed pending in the first, random order
    at_last: dict  # likewise in the last order tried: empty if some order binds every pod


def plan_for(cluster, folder):
    """Through a file, as `joiner plan` reads it."""
    path = folder / "cluster.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": cluster.manifests}))
    problem = scenario_of(decode_objects(read_documents([path])), ec2_catalog())[0].problem
    return plan(problem, ec2_catalog())


def judge(scheduler, cluster, planned, rng):
    """A rule between pods is checked only as each is bound, so some plans hold in one order and not in another."""
    pools = {each["metadata"]["name"]: each for each in cluster.of("NodePool")}
    claims = {f"new-{index}": claim for index, claim in enumerate(planned.nodes)}
    nodes = [launch(rng, name, claim, pools[claim.nodepool]) for name, claim in claims.items()]
    daemons = [pod for node in cluster.of("Node") + nodes for pod in daemon_pods(cluster.of("DaemonSet"), node)]
    objects = [*cluster.manifests, *nodes, *storage.csi_nodes(cluster, nodes)]
    objects += [pod for pod in daemons if pod not in cluster.manifests]

    seats = planned.seated | {name: claim.pods for name, claim in claims.items()}
    homes = {pod: node for node, pods in seats.items() for pod in pods}
    pods = _waiting_pods(cluster)
    urgency, results = Counter(), []
    while len(results) < MOST_ORDERS and all(results):
        # Workloads that were left pending go first from then on, and are offered again after every binding.
        order = sorted(rng.sample(sorted(homes), len(homes)), key=lambda pod: -urgency[workload_of(pod)])
        with _built(scheduler, objects):
            results.append(_bind(scheduler, {key: (pods[key], homes[key]) for key in order}, eager=bool(results)))
        urgency |= Counter(dict.fromkeys(map(workload_of, results[-1]), len(results)))
    return Verdict(results[0], results[-1])


def workload_of(pod):
    return pod.partition("/")[2].rpartition("-")[0]


def _waiting_pods(cluster):
    pods = {}
    for workload in cluster.of("Deployment", "StatefulSet"):
        meta, template = workload["metadata"], workload["spec"]["template"]
        for name in (f"{meta['name']}-{index}" for index in range(workload["spec"]["replicas"])):
            volumes = template["spec"].get("volumes", []) + storage.claim_volumes(workload, name)
            pods[f"{meta['namespace']}/{name}"] = {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": meta | template["metadata"] | {"name": name},
                "spec": template["spec"] | {"volumes": volumes},
            }
    return pods


@contextmanager
def _built(scheduler, objects):
    kube = scheduler.kube
    namespaces = [each for each in objects if each["kind"] == "Namespace"]
    kube.apply(*namespaces)  # they stay: only a controller manager could remove one
    stored = sorted((each for each in objects if each["kind"] in _STORED), key=lambda each: _STORED.index(each["kind"]))
    try:
        for each in stored:
            meta = scheduler.create(each)["metadata"]
            if "deletionTimestamp" in each["metadata"]:  # with no kubelet, it never ends
                kube.delete("Pod", meta["name"], meta["namespace"], grace_seconds=3600)
        yield
    finally:
        for path in {kube.path(kind, namespace=each["metadata"]["name"]) for kind in _STORED for each in namespaces}:
            kube.request("DELETE", path, {"gracePeriodSeconds": 0})


def _bind(scheduler, placements, *, eager):
    """Goes round until no more pods bind, and returns the objections to those that are left."""
    waiting, objections = list(placements), {}
    while untried := [key for key in waiting if key not in objections]:
        for key in untried:
            pod, node = placements[key]
            if objection := scheduler.offer(pod, node):
                objections[key] = f"on {node}: {objection}"
                continue
            storage.provision(scheduler, pod)
            waiting.remove(key)
            objections.clear()
            if eager:
                break

    def bound():
        return {
            f"{pod['metadata']['namespace']}/{pod['metadata']['name']}": pod["spec"].get("nodeName")
            for pod in scheduler.kube.list("Pod")
        }

    accepted = {key: node for key, (_, node) in placements.items() if key not in objections}
    eventually(lambda: accepted.items() <= bound().items(), timeout=PATIENCE_S)
    return objections
