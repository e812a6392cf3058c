"""The demo's sample objects, and a count of what the cluster holds."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from shared.model import names
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim
from shared.model.pod_spec import Pod
from shared.runtime.kube import Kube

PRICE_LABEL = "eks-node-viewer/instance-price"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"


@dataclass(frozen=True)
class App:
    name: str
    replicas: int
    cpu: str
    memory: str


APPS = (App("web", 60, "500m", "768Mi"), App("worker", 16, "2", "3Gi"), App("cache", 4, "1", "14Gi"))

NODE_CLASS = {
    "apiVersion": "karpenter.kwok.sh/v1alpha1",
    "kind": "KWOKNodeClass",
    "metadata": {"name": "demo"},
    "spec": {"nodeRegistrationDelay": "2s"},
}
NODE_POOL = {
    "apiVersion": "karpenter.sh/v1",
    "kind": "NodePool",
    "metadata": {"name": "demo"},
    "spec": {
        "template": {
            "spec": {
                "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "demo"},
                "requirements": [
                    {"key": names.CAPACITY_TYPE, "operator": "In", "values": [names.ON_DEMAND]},
                    {"key": names.ARCH, "operator": "In", "values": ["amd64"]},
                    {"key": "karpenter.k8s.aws/instance-category", "operator": "In", "values": ["c", "m", "r"]},
                    {"key": "karpenter.k8s.aws/instance-cpu", "operator": "Lt", "values": ["17"]},
                ],
            }
        },
        "disruption": {"consolidateAfter": "3s", "budgets": [{"nodes": "100%"}]},
    },
}


async def apply_node_pool(kube: Kube) -> None:
    await _apply(kube, "/apis/karpenter.kwok.sh/v1alpha1/kwoknodeclasses", NODE_CLASS)
    await _apply(kube, "/apis/karpenter.sh/v1/nodepools", NODE_POOL)


async def apply_app(kube: Kube, app: App, replicas: int) -> None:
    labels = {"app": app.name}
    container = {"name": app.name, "image": "pause", "resources": {"requests": {"cpu": app.cpu, "memory": app.memory}}}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": app.name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    }
    await _apply(kube, DEPLOYMENTS, deployment)


async def _apply(kube: Kube, collection: str, manifest: dict[str, Any]) -> None:
    await kube.request(
        "PATCH",
        f"{collection}/{manifest['metadata']['name']}",
        manifest,
        query={"fieldManager": "joiner-demo", "force": "true"},
        content_type="application/apply-patch+yaml",
    )


@dataclass(frozen=True)
class Census:
    pods: list[Pod]
    claims: list[NodeClaim]
    nodes: list[Node]

    @classmethod
    async def take(cls, kube: Kube) -> "Census":
        apps = {app.name for app in APPS}
        pods = [pod for pod in await kube.all(Pod, "metadata.namespace=default") if pod.labels.get("app") in apps]
        return cls(pods, await kube.all(NodeClaim), await kube.all(Node))

    @property
    def running(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.status.phase == "Running" and not pod.deleting]

    @property
    def usd_per_hour(self) -> float:
        return sum(map(usd_per_hour, self.nodes))

    @property
    def pods_by_node(self) -> Counter[str]:
        return Counter(pod.spec.node_name for pod in self.running)

    @property
    def decision_ids(self) -> set[str]:
        return {claim.annotations[names.DECISION] for claim in self.claims if names.DECISION in claim.annotations}


def usd_per_hour(node: Node) -> float:
    return float(node.labels.get(PRICE_LABEL, 0))
