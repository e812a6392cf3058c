"""The real AWS provider on moto, with a clock of its own and Kubernetes objects that live only in its view."""

import json
import uuid
from datetime import UTC, datetime, timedelta
from functools import cache
from types import SimpleNamespace

import msgspec

from services.cloud_gateway.aws.classes.resolved import CountedReservation, CountedSubnet, ResolvedClass
from services.cloud_gateway.aws.classes.user_data.bootstrap import Cluster
from services.cloud_gateway.aws.provider import AwsCloud
from shared.model.ec2 import EC2NodeClass
from shared.model.karpenter import NodeClaim
from shared.model.view import ClusterView
from tests.support.aws import DISCOVERY, ZONES
from tests.support.manifests import requirement

TYPES = ("m5.large", "m5.xlarge", "c5.large", "g4dn.xlarge")
TYPE, ZONE, CAPACITY_TYPE = (
    "node.kubernetes.io/instance-type",
    "topology.kubernetes.io/zone",
    "karpenter.sh/capacity-type",
)
READY = [{"type": "Ready", "status": "True", "observedGeneration": 1}]


def ec2_node_class(account, **spec):
    found = [{"tags": {DISCOVERY: account.cluster}}]
    spec = {
        "amiFamily": "AL2023",
        "amiSelectorTerms": [{"id": account.images["x86_64"]}],
        "subnetSelectorTerms": found,
        "securityGroupSelectorTerms": found,
        "role": account.role,
        **spec,
    }
    return {"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default"}, "spec": spec}


def ec2_event(kind, instance_id, at, **detail):
    detail = {"instance-id": instance_id, **detail}
    return json.dumps(
        {"version": "0", "source": "aws.ec2", "detail-type": kind, "time": at.isoformat(), "detail": detail}
    )


def no_capacity(request, code="InsufficientInstanceCapacity"):
    """CreateFleet's HTTP 200 with an error for each override."""
    errors = [{"ErrorCode": code, "LaunchTemplateAndOverrides": {"Overrides": each}} for each in overrides_of(request)]
    return {"Instances": [], "Errors": errors}


def overrides_of(request):
    return [each for config in request["LaunchTemplateConfigs"] for each in config["Overrides"]]


def market_of(request):
    return request["TargetCapacitySpecification"]["DefaultTargetCapacityType"]


class World:
    """What both providers are given."""

    class_ref = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}

    def __init__(self):
        self.view, self.time = ClusterView(), datetime.now(UTC).replace(microsecond=0)
        self.kube = SimpleNamespace(get=self._get)

    def now(self):
        return self.time

    def wait(self, **duration):
        self.time += timedelta(**duration)

    def put(self, kind, manifest):
        known = self.view.get(kind, manifest["metadata"]["name"])
        metadata = {"uid": known.uid if known else str(uuid.uuid4()), "generation": 1, **manifest["metadata"]}
        stored = msgspec.convert({**manifest, "metadata": metadata}, kind)
        self.view.apply(kind, stored.uid, stored)
        return stored

    def claim(self, types=("m5.large",), capacity_types=("on-demand",), zones=ZONES, cpu="1", node_class="default"):
        wanted = [requirement(TYPE, *types), requirement(CAPACITY_TYPE, *capacity_types), requirement(ZONE, *zones)]
        spec = {
            "nodeClassRef": self.class_ref | {"name": node_class},
            "requirements": wanted,
            "resources": {"requests": {"cpu": cpu}},
        }
        metadata = {"name": f"pool-{uuid.uuid4().hex[:6]}", "labels": {"karpenter.sh/nodepool": "pool"}}
        return self.put(NodeClaim, {"metadata": metadata, "spec": spec})

    async def launched(self, **wanted):
        """A claim with its launch written down."""
        claim = self.claim(**wanted)
        instance, manifest = await self.cloud.launch(claim), msgspec.to_builtins(claim)
        manifest["metadata"]["labels"] = instance.labels
        return self.put(NodeClaim, manifest | {"status": {"providerID": instance.provider_id}})

    async def _get(self, kind, name):
        return self.view.get(kind, name)


@cache
def _described(ec2):
    return {"InstanceTypes": ec2.describe_instance_types(InstanceTypes=list(TYPES))["InstanceTypes"]}


class AwsWorld(World):
    class_ref = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}

    def __init__(self, account):
        super().__init__()
        self.account, self.notices, self.fresh = account, [], True
        effects = SimpleNamespace(notify=lambda claim, notice: self.notices.append((claim.name, notice.reason)))
        feed = SimpleNamespace(is_fresh=lambda: self.fresh)
        self.context = SimpleNamespace(now=self.now, view=self.view, kube=self.kube, effects=effects, feed=feed)
        offerings = [{"InstanceType": name, "Location": zone} for name in TYPES for zone in ZONES]
        account.answer("DescribeInstanceTypes", _described(account.client("ec2")))
        account.answer("DescribeInstanceTypeOfferings", {"InstanceTypeOfferings": offerings})
        self.set_class()

    def set_class(self, free_addresses=None, **status):
        account = self.account
        status = {
            "conditions": READY,
            "subnets": [{"id": each, "zone": zone, "zoneID": f"id-{zone}"} for zone, each in account.subnets.items()],
            "securityGroups": [{"id": account.security_group}],
            "amis": [{"id": account.images["x86_64"], "requirements": [requirement("kubernetes.io/arch", "amd64")]}],
            "instanceProfile": "nodes",
            **status,
        }
        stored = self.put(EC2NodeClass, ec2_node_class(account, tags={"team": "a"}) | {"status": status})
        free, found = free_addresses or {}, stored.status
        subnets = tuple(CountedSubnet(each, free.get(each.id, 250), self.time) for each in found.subnets)
        reservations = {each.id: CountedReservation(each, 2, 2, self.time) for each in found.capacity_reservations}
        cluster = Cluster(account.cluster, "https://127.0.0.1", "Y2E=", "172.20.0.0/16", "172.20.0.10")
        self.resolved = ResolvedClass("default", stored.uid, 1, stored.spec, found, cluster, subnets, reservations)

    async def restart(self):
        """A gateway that remembers nothing."""
        self.cloud = AwsCloud(self.account.connect(), self.context)
        await self.cloud.offerings.refresh_types()
        controller = self.cloud.classes._controller  # it has tests of its own
        controller.resolved["default"], controller._reservations["default"] = self.resolved, self.resolved.reservations
        return self

    async def sell_out(self, capacity_type):
        self.account.answer(
            "CreateFleet", lambda asked: no_capacity(asked) if market_of(asked) == capacity_type else None
        )

    async def let_shutdowns_end(self):
        """moto's end at once."""
