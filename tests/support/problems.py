"""Builders of the planner's inputs."""

from collections import Counter

import msgspec

from shared.model import names
from shared.model.catalog import InstanceType, Offering
from shared.model.karpenter import NodePool
from shared.model.pod_spec import Pod
from shared.model.pods import record_of
from shared.model.policy import Cap
from shared.model.quantities import parse_resources, peak, total
from shared.model.selectors import NodeSelector
from shared.planning.problem import CapState, Daemon, ExistingNode, PodGroup, PoolState, VolumeNeeds
from tests.support import manifests

GIB = 2**30
CSI = "csi.example.com"
RESERVATION_ID = "example.com/reservation-id"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def machine(name, cpu, gib, usd, *, zones="ab", spot=None, labels=None, extra=None):
    resources = {"cpu": cpu * 1000, "memory": gib * GIB, "pods": 110, **(extra or {})}
    prices = {names.ON_DEMAND: usd} | ({names.SPOT: spot} if spot else {})
    offerings = tuple(Offering(zone, kind, price) for kind, price in prices.items() for zone in zones)
    return InstanceType(
        name, {names.ARCH: "amd64", "cores": str(cpu), **(labels or {})}, resources, resources, offerings
    )


def reserved(instance_type, name, slots, zone="a", usd=0.001):
    """The type, with a capacity reservation among its offerings."""
    offering = Offering(zone, names.RESERVED, usd, {RESERVATION_ID: name}, name, slots)
    return msgspec.structs.replace(instance_type, offerings=(*instance_type.offerings, offering))


def pods(name, count=1, *, cpu="1", memory="1Gi", extra=None, namespace="default", labels=None, ports=(), **spec):
    """A group, labelled app=NAME. Further keyword arguments are fields of the pod's spec."""
    containers = [{"resources": {"requests": {"cpu": cpu, "memory": memory, **(extra or {})}}, "ports": ports}]
    metadata = {"name": name, "namespace": namespace, "labels": {"app": name, **(labels or {})}}
    record = record_of(msgspec.convert({"metadata": metadata, "spec": {"containers": containers, **spec}}, Pod))
    return PodGroup(record.shape, tuple(f"{record.key}-{index}" for index in range(count)))


def with_volumes(group, *reach, own=0, shared=()):
    """Each reach is a list of terms, of which one must hold."""
    selectors = (node_affinity(*terms)["nodeAffinity"][REQUIRED] for terms in reach)
    needs = VolumeNeeds(
        tuple(msgspec.convert(each, NodeSelector) for each in selectors),
        ((CSI, own),) if own else (),
        tuple((CSI, each) for each in shared),
    )
    return msgspec.structs.replace(group, volumes=needs)


def daemon(name, **fields):
    return Daemon(f"default/{name}", pods(name, **fields).shape)


def pool(name="default", *requirements, usage=None, unusable="", taints=(), troubled=False, observed=None, **fields):
    manifest = manifests.node_pool(name, requirements=requirements, template={"taints": taints}, **fields)
    return PoolState(
        msgspec.convert(manifest, NodePool), parse_resources(usage or {}), unusable, troubled, observed or {}
    )


def cap(*, staying=(), leaving=(), **limits):
    """`staying` and `leaving` list the nodes that there are, each as (CPUs, dollars an hour)."""
    staying, leaving = ([Cap(1, *each).limits for each in nodes] for nodes in (staying, leaving))
    return CapState(Cap(**limits).limits, total(staying), total(leaving), peak(staying))


def node(name, cpu=4, labels=None, **fields):
    labels = {names.HOSTNAME: name, **(labels or {})}
    return ExistingNode(name, labels, {"cpu": cpu * 1000, "memory": 64 * GIB, "pods": 110}, **fields)


def node_affinity(*terms):
    """Each term is a list of requirements."""
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": term} for term in terms]}}}


def preferring(*requirements):
    """Preferred node affinity, heaviest first."""
    terms = [{"weight": 99 - at, "preference": {"matchExpressions": [each]}} for at, each in enumerate(requirements)]
    return {"nodeAffinity": {PREFERRED: terms}}


def term(app, key=names.HOSTNAME, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def spread(app, key=names.ZONE, skew=1, **fields):
    return term(app, key, maxSkew=skew, whenUnsatisfiable="DoNotSchedule") | fields


def counted(*groups):
    """As a node lists its residents."""
    return {group.shape.fingerprint: len(group.pods) for group in groups}


def shapes_of(*groups):
    return {group.shape.fingerprint: group.shape for group in groups}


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

    used = Counter(problem.reservations_used) + Counter(new.reservation for new in plan.nodes if new.reservation)
    return msgspec.structs.replace(
        problem, nodes=problem.nodes + in_flight, pools=tuple(map(charged, problem.pools)), reservations_used=dict(used)
    )
