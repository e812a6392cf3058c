"""The EC2NodeClass controller on a real API server and moto, stepped by hand on a clock that tests move."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from services.cloud_gateway.aws.classes.node_classes import NodeClasses
from shared.model.ec2 import EC2NodeClass
from shared.model.karpenter import NodeClaim
from shared.model.view import ClusterView
from shared.runtime.effects import LiveEffects, ObservingEffects
from shared.runtime.kube import Kube
from tests.support.aws import DISCOVERY


async def _always_leading():
    pass


class Bench:
    """Has one class, which is named after the account's cluster."""

    def __init__(self, account, kube, client):
        self.account, self.kube, self.client, self.name = account, kube, client, account.cluster
        self.now, self.view, self.claims, self.notices = datetime.now(UTC), ClusterView(), [], []
        self.restart()

    def restart(self, **settings):
        recorder = SimpleNamespace(post=lambda _, notice: self.notices.append(notice))
        live = LiveEffects(self.client, None, SimpleNamespace(confirm=_always_leading), recorder)
        context = SimpleNamespace(
            now=lambda: self.now,
            view=self.view,
            kube=self.client,
            feed=SimpleNamespace(is_fresh=lambda: True),
            effects=ObservingEffects() if settings.get("observe") else live,
        )
        self.classes = NodeClasses(self.account.connect(**{"cluster_ca_bundle": "Y2E="} | settings), context)
        self.controller, self.templates = self.classes._controller, self.classes._templates

    def create(self, **spec):
        discovered = [{"tags": {DISCOVERY: self.name}}]
        usual = {
            "role": self.account.role,
            "amiFamily": "AL2023",
            "amiSelectorTerms": [{"id": self.account.images[arch]} for arch in ("x86_64", "arm64")],
            "subnetSelectorTerms": discovered,
            "securityGroupSelectorTerms": discovered,
        }
        spec = {key: value for key, value in (usual | spec).items() if value is not None}
        kind = {"apiVersion": EC2NodeClass.API_VERSION, "kind": EC2NodeClass.KIND}
        self.kube.apply(kind | {"metadata": {"name": self.name}, "spec": spec})

    def edit(self, **spec):
        self.kube.patch("EC2NodeClass", self.name, {"spec": spec})

    def store(self, manifest):
        self.kube.apply({key: value for key, value in manifest.items() if key != "status"})
        kind, name = manifest["kind"], manifest["metadata"]["name"]
        self.kube.patch(kind, name, {"status": manifest["status"]}, subresource="status")
        if kind == "NodeClaim":
            self.claims.append(name)

    @property
    def stored(self):
        return self.kube.get("EC2NodeClass", self.name)

    def condition(self, name="Ready"):
        return next(each for each in self.stored["status"]["conditions"] if each["type"] == name)

    async def look(self):
        keys = [(EC2NodeClass, self.name), *((NodeClaim, name) for name in self.claims)]
        found = [await self.client.get(*key) for key in keys]
        self.view.replace({(type(each), each.uid): each for each in found if each})

    async def step(self, minutes=0):
        self.now += timedelta(minutes=minutes)
        await self.look()
        await self.controller.reconcile(self.name)
        await self.controller.drift.check(self.name)
        await self.look()

    def close(self):
        for name in self.claims:
            self.kube.delete("NodeClaim", name)
        if self.stored:
            self.kube.patch("EC2NodeClass", self.name, {"metadata": {"finalizers": None}})
            self.kube.delete("EC2NodeClass", self.name)


@asynccontextmanager
async def class_bench(account, kube, control_plane):
    async with Kube.connect(control_plane.kubeconfig) as client:
        bench = Bench(account, kube, client)
        try:
            yield bench
        finally:
            bench.close()
