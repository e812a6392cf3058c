"""For tests that share one whole stack: each gets a pool of its own, and can read the cloud and the log."""

import json
import sqlite3
from collections import Counter
from contextlib import closing

import asyncpg

from tests.support import manifests
from tests.support.kube import condition
from tests.support.stack import in_own_loop
from tests.support.waiting import eventually

POOL_LABEL = "karpenter.sh/nodepool"
DISRUPTED = "karpenter.sh/disrupted"
PODS_PER_NODE = 3  # of a `Team`'s pods, on its one instance type


def sql(stack, statement, *arguments):
    async def fetch():
        connection = await asyncpg.connect(stack.postgres.url)
        try:
            return await connection.fetch(statement, *arguments)
        finally:
            await connection.close()

    return in_own_loop(fetch())


def logged(stack, event_type):
    rows = sql(stack, "SELECT data::text FROM events WHERE type = $1 ORDER BY position", event_type)
    return [json.loads(data) for (data,) in rows]


def instance_owners(stack):
    """The claim UID of each instance in the simulated cloud."""
    with closing(sqlite3.connect(stack.state.folder("cloud") / "simulator.db")) as database:
        return sorted(uid for (uid,) in database.execute("SELECT claim_uid FROM machines"))


def decisions(stack, **filters):
    """In full, newest first."""
    page = stack.api.get("/api/v1/decisions", params=filters).raise_for_status().json()
    return [stack.api.get(f"/api/v1/decisions/{each['id']}").raise_for_status().json() for each in page["items"]]


def notices(stack, name, reason):
    """The messages of our Kubernetes Events about one object."""
    events = stack.kube.list("Event", fields=f"involvedObject.name={name},reason={reason},source=joiner")
    return [event["message"] for event in events]


def nothing_is_left(stack):
    assert not stack.kube.names("NodeClaim")
    assert not stack.kube.names("Node")
    assert not instance_owners(stack)
    assert not sql(stack, "SELECT stream FROM open_streams")
    return True


def is_tainted(node):
    return any(taint["key"] == DISRUPTED for taint in node["spec"].get("taints", ()))


def name_of(obj):
    return obj["metadata"]["name"]


class Team:
    """A node class, a pool and a Deployment of one name. Its pods are alike, so the right number of nodes is known."""

    def __init__(self, stack, name, *, types=("m5.large",), **pool):
        self.stack, self.kube, self.name = stack, stack.kube, name
        requirements = [
            manifests.requirement("karpenter.sh/capacity-type", "on-demand"),
            manifests.requirement("node.kubernetes.io/instance-type", *types),
        ]
        self.selector = {POOL_LABEL: name}
        self.kube.apply(
            manifests.node_class(name), manifests.node_pool(name, node_class=name, requirements=requirements, **pool)
        )
        eventually(lambda: condition(self.kube.get("NodePool", name), "Ready") == "True")

    def scale(self, replicas, cpu="500m", **template):
        self.kube.apply(manifests.deployment(self.name, replicas, cpu=cpu, nodeSelector=self.selector, **template))
        return self

    def simulate(self, fault, value):
        self.kube.patch("KWOKNodeClass", self.name, {"metadata": {"annotations": {fault: value}}})

    def set_disruption(self, **fields):
        self.kube.patch("NodePool", self.name, {"spec": {"disruption": fields}})

    def claims(self):
        return self.kube.list("NodeClaim", labels=f"{POOL_LABEL}={self.name}")

    def nodes(self):
        return self.kube.list("Node", labels=f"{POOL_LABEL}={self.name}")

    def pods(self):
        return self.kube.list("Pod", labels=f"app={self.name}")

    def running(self):
        return self.kube.running_pods(labels=f"app={self.name}")

    def pods_by(self, label):
        """How many run under each value of a Node label."""
        nodes = (self.kube.get("Node", pod["spec"]["nodeName"]) for pod in self.running())
        return Counter(node["metadata"]["labels"].get(label) for node in nodes)

    def told(self):
        """What REST says of the pool."""
        pools = self.stack.api.get("/api/v1/nodepools").raise_for_status().json()["items"]
        return next(pool for pool in pools if pool["name"] == self.name)

    def wait_until_running(self, replicas):
        def check():
            assert len(self.running()) == replicas
            assert all(condition(claim, "Initialized") == "True" for claim in self.claims())
            return True

        eventually(check, timeout=90)
        return self

    def planned(self):
        """Every claim that was ever planned for the pool."""
        events = logged(self.stack, "ClaimPlanned")
        return [each["claim"] for each in events if each["manifest"]["metadata"]["labels"][POOL_LABEL] == self.name]

    def removals(self, **filters):
        return decisions(self.stack, kind="remove", nodepool=self.name, **filters)

    def untouched(self, count):
        """Whether it has that many nodes, and none is marked or deleted."""
        nodes, claims = self.nodes(), self.claims()
        deleted = any("deletionTimestamp" in each["metadata"] for each in nodes + claims)
        return len(nodes) == len(claims) == count and not deleted and not any(map(is_tainted, nodes))
