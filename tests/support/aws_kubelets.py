"""Kubelets for moto's instances: each joins the cluster as a Node, and its pods start and stop. Nothing really runs."""

import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from tests.support.kube import KubeError


def instances_of(account, state="running"):
    filters = [
        {"Name": "tag:eks:eks-cluster-name", "Values": [account.cluster]},
        {"Name": "instance-state-name", "Values": [state]},
    ]
    reply = account.client("ec2").describe_instances(Filters=filters)
    return {each["InstanceId"]: each for group in reply["Reservations"] for each in group["Instances"]}


def tags_of(instance):
    return {each["Key"]: each["Value"] for each in instance["Tags"]}


@contextmanager
def kubelets(account, kube):
    stopped, joined = threading.Event(), set()

    def run():
        while not stopped.wait(0.5):
            with suppress(KubeError):  # an object went meanwhile
                _join(account, kube, joined)
                _run_pods(kube)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def _ready():
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return [{"type": "Ready", "status": "True", "lastHeartbeatTime": now, "lastTransitionTime": now}]


def _join(account, kube, joined):
    for name, instance in instances_of(account).items():
        if name in joined:
            with suppress(KubeError):
                kube.patch("Node", name, {"status": {"conditions": _ready()}}, subresource="status")
            continue
        zone, size = instance["Placement"]["AvailabilityZone"], {"cpu": "1930m", "memory": "6903Mi", "pods": "29"}
        assert instance["InstanceType"] == "m5.large", "the only size that these kubelets know"
        taints = [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]
        node = {
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
            "spec": {"providerID": f"aws:///{zone}/{name}", "taints": taints},
            "status": {"capacity": size, "allocatable": size, "conditions": _ready()},
        }
        kube.request("POST", kube.path("Node"), node)
        joined.add(name)


def _run_pods(kube):
    for pod in kube.list("Pod", "default", fields="spec.nodeName!="):
        name = pod["metadata"]["name"]
        if "deletionTimestamp" in pod["metadata"]:
            kube.delete("Pod", name, grace_seconds=0)
        elif pod["status"]["phase"] == "Pending":
            kube.patch("Pod", name, {"status": {"phase": "Running", "conditions": _ready()}}, subresource="status")
