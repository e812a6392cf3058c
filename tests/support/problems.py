"""Builders of the planner's inputs."""

from collections import Counter

import msgspec

from shared.model import names
from shared.model.catalog import InstanceType, Offering
from shared.model.karpenter import NodePool
from shared.model.pod_spec import Pod
from shared.model.pods import record_of
from shared.model.quantities import parse_resources
from shared.planning.problem import Daemon, ExistingNode, PodGroup, PoolState
from tests.support import manifests

GIB = 2**30
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def machine(name, cpu, gib, usd, *, zones="ab", spot=None, labels=None, extra=None):
    resources = {"cpu": cpu * 1000, "memory": gib * GIB, "pods": 110, **(extra or {})}
    prices = {names.ON_DEMAND: usd} | ({names.SPOT: spot} if spot else {})
    offerings = tuple(Offering(zone, kind, price) for kind, price in prices.items() for zone in zones)
    return InstanceType(
        name, {names.ARCH: "amd64", "cores": str(cpu), **(labels or {})}, resources, resources, offerings
    )


def pods(name, count=1, *, cpu="1", memory="1Gi", extra=None, namespace="default", **spec):
    """A group, labelled app=NAME. Further keyword arguments are fields of the pod's spec."""
    containers = [{"resources": {"requests": {"cpu": cpu, "memory": memory, **(extra or {})}}}]
    metadata = {"name": name, "namespace": namespace, "labels": {"app": name}}
    record = record_of(msgspec.convert({"metadata": metadata, "spec": {"containers": containers, **spec}}, Pod))
    return PodGroup(record.shape, tuple(f"{record.key}-{index}" for index in range(count)))


def daemon(name, **fields):
    return Daemon(f"default/{name}", pods(name, **fields).shape)


def pool(name="default", *requirements, usage=None, unusable="", taints=(), **fields):
    manifest = manifests.node_pool(name, requirements=requirements, template={"taints": taints}, **fields)
    return PoolState(msgspec.convert(manifest, NodePool), parse_resources(usage or {}), unusable)


def node(name, cpu=4, labels=None, **fields):
    return ExistingNode(name, labels or {}, {"cpu": cpu * 1000, "memory": 64 * GIB, "pods": 110}, **fields)


def node_affinity(*terms):
    """Each term is a list of requirements."""
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": term} for term in terms]}}}


def after_launch(problem, plan):
    """The same problem, with the plan's nodes on their way."""
    fingerprints = {pod: group.shape.fingerprint for group in problem.groups for pod in group.pods}
    taints = {state.pool.name: state.pool.spec.template.spec.taints or () for state in problem.pools}
    in_flight = tuple(
        ExistingNode(
            f"claim-{index}",
            new.node_labels,
            new.allocatable,
            taints[new.nodepool],
            in_flight=True,
            promised=dict(Counter(fingerprints[pod] for pod in new.pods)),
        )
        for index, new in enumerate(plan.nodes)
    )

    def charged(state):
        usage = Counter(state.usage)
        for new in plan.nodes:
            if new.nodepool == state.pool.name:
                usage.update(new.ceiling | {"nodes": 1})
        return msgspec.structs.replace(state, usage=dict(usage))

    return msgspec.structs.replace(problem, nodes=problem.nodes + in_flight, pools=tuple(map(charged, problem.pools)))
