"""Why a node has to be replaced, whatever that costs: it has drifted, or it will expire. Pure."""

import re
from collections import defaultdict
from datetime import datetime, timedelta

from shared.events.fleet import Machine
from shared.model import conditions, names
from shared.model.catalog import Catalog
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.meta import Condition
from shared.model.pods import PodRecord
from shared.model.quantities import fits, parse_resources, total
from shared.model.view import ClusterView
from shared.planning.rules import matchable_labels, unaliased

_CATALOG_GRACE = timedelta(hours=1)  # a type may be launched before the catalog lists it
_PROVIDER_DRIFT = re.compile(r"([A-Za-z]{1,100})(?:: (.{0,4096}))?", re.DOTALL)
_EXPIRY_LEAD_SHARE, _LONGEST_EXPIRY_LEAD = 0.1, timedelta(hours=24)


class DriftCheck:
    """For one look at the cluster."""

    def __init__(self, view: ClusterView, catalog: Catalog | None, now: datetime) -> None:
        self._view, self._now = view, now
        self._types = {each.name: each for each in catalog.types} if catalog else {}
        self._shut_out: defaultdict[str, list[PodRecord]] = defaultdict(list)  # daemon pods, by the node they are for
        for pod in view.unbound_pods():
            for name in nodes_that_shut_out(pod):
                self._shut_out[name].append(pod)

    def of(self, member: Machine, pool: NodePool) -> Condition | None:
        claim = member.claim
        if not claim.status.is_true(conditions.LAUNCHED):
            return None
        if _hash_differs(claim, pool):
            return _drifted("NodePoolDrifted", "the NodePool's template has changed")
        labels = matchable_labels(claim.name, claim.labels, starting=False)
        for requirement in map(unaliased, pool.spec.template.spec.requirements):
            if not requirement.allows(labels.get(requirement.key)):
                return _drifted("RequirementsDrifted", f"it no longer meets the NodePool's {requirement.key}")
        if found := _PROVIDER_DRIFT.fullmatch(claim.annotations.get(names.PROVIDER_DRIFT, "")):
            return _drifted(found[1], found[2] or "")
        if self._left_the_catalog(claim):
            return _drifted("InstanceTypeNotFound", "the cloud no longer lists its offering")
        if member.node and (daemon := self._crowded_out(member.node)):
            return _drifted(
                "DaemonSetDoesNotFit", f"DaemonSet {daemon.namespace}/{daemon.owner_name} has no room on it"
            )
        return None

    def _left_the_catalog(self, claim: NodeClaim) -> bool:
        created, labels = claim.metadata.creation_timestamp, claim.labels
        if not (self._types and created and created + _CATALOG_GRACE < self._now):
            return False
        found, bought_as = self._types.get(labels.get(names.INSTANCE_TYPE, "")), labels.get(names.CAPACITY_TYPE)
        as_good = (bought_as, names.ON_DEMAND) if bought_as == names.RESERVED else (bought_as,)
        return not (
            found
            and any(each.zone == labels.get(names.ZONE) and each.capacity_type in as_good for each in found.offerings)
        )

    def _crowded_out(self, node: Node) -> PodRecord | None:
        """Only for lack of room: a new node would not cure a clash of ports."""
        if node.name not in self._shut_out:
            return None
        used = [pod.shape.requests for pod in self._view.pods_on(node.name) if pod.active]
        allocatable = parse_resources(node.status.allocatable)
        return next(
            (pod for pod in self._shut_out[node.name] if not fits(total([pod.shape.requests, *used]), allocatable)),
            None,
        )


def nodes_that_shut_out(pod: PodRecord | None) -> set[str]:
    """The node that a DaemonSet's pod is meant for, if kube-scheduler has found no place for it there."""
    if not (pod and pod.daemon and pod.active and pod.unschedulable) or pod.nominated_node_name:
        return set()
    required = pod.shape.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    return {name for term in terms for field in term.match_fields for name in field.values}


def _drifted(reason: str, message: str) -> Condition:
    return conditions.true(conditions.DRIFTED, reason, message)


def _hash_differs(claim: NodeClaim, pool: NodePool) -> bool:
    versions, hashes = (
        {each.annotations.get(key) for each in (claim, pool)}
        for key in (names.NODEPOOL_HASH_VERSION, names.NODEPOOL_HASH)
    )
    return len(versions) == 1 and len(hashes) == 2 and None not in versions | hashes


def retires_at(claim: NodeClaim) -> datetime | None:
    """When to start replacing it, so that it has gone gracefully by its deadline."""
    if claim.expires_at is None or claim.metadata.creation_timestamp is None:
        return None
    lifetime = claim.expires_at - claim.metadata.creation_timestamp
    return claim.expires_at - min(lifetime * _EXPIRY_LEAD_SHARE, _LONGEST_EXPIRY_LEAD)


def expiry_of(claim: NodeClaim, now: datetime) -> Condition | None:
    if (start := retires_at(claim)) is None or now < start:
        return None
    reason, state = ("Expired", "up") if claim.expires_at and now >= claim.expires_at else ("ExpiresSoon", "nearly up")
    return conditions.true(conditions.EXPIRED, reason, f"its expireAfter of {claim.spec.expire_after} is {state}")
