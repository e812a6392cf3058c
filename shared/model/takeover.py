"""How a NodePool that Karpenter ran is told from one that is new or ours. All that it takes is on the objects."""

from datetime import datetime, timedelta
from typing import ClassVar

from shared.model import names
from shared.model.karpenter import NodePool
from shared.model.meta import KubeObject, KubeValue, Labels, parse_timestamp, timestamp
from shared.model.view import ClusterView

# On a NodePool:
MANAGED = "joiner.sh/managed-after"  # we run it, and these terms of Karpenter's lease had ended by then
TAKEN_OVER_AT = "joiner.sh/taken-over-at"

SETTLING_TIME = timedelta(minutes=15)  # after a takeover, nothing expires or is collected as garbage
_NO_TERM = "none"
_USUAL_LEASE_SECONDS = 15


class LeaseSpec(KubeValue, frozen=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    lease_transitions: int = 0
    renew_time: str = ""  # by its holder's clock, so all that counts is whether it changes


class KarpenterLease(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "coordination.k8s.io/v1"
    KIND: ClassVar[str] = "Lease"
    PLURAL: ClassVar[str] = "leases"
    FIELD_SELECTOR: ClassVar[str] = "metadata.name=karpenter-leader-election"

    spec: LeaseSpec = LeaseSpec()

    @property
    def lapses_after(self) -> float:
        """In seconds. One that was released names a single second, too short for a standby to take it up."""
        return max(self.spec.lease_duration_seconds, _USUAL_LEASE_SECONDS)


def is_karpenters(pool: NodePool, view: ClusterView) -> bool:
    """Whoever runs a pool gives it a hash, and we never do so before we have marked it."""
    return view.owns(pool.node_class_ref) and names.NODEPOOL_HASH in pool.annotations and not _is_marked(pool, view)


def takeover_annotations(pool: NodePool, view: ClusterView, now: datetime) -> Labels:
    """The mark and the brake go on in one write. Empty if the pool needs neither."""
    if not view.owns(pool.node_class_ref) or _is_marked(pool, view):
        return {}
    brake = {names.PAUSED: "true", TAKEN_OVER_AT: timestamp(now)} if is_karpenters(pool, view) else {}
    return {MANAGED: ",".join(sorted(_terms(view))) or _NO_TERM, **brake}


def settling_seconds(view: ClusterView, now: datetime, pool_name: str | None = None) -> float:
    """How much longer that pool, or any, is settling. One that we have yet to take over has all of it ahead."""
    pools = view.all(NodePool) if pool_name is None else filter(None, [view.get(NodePool, pool_name)])
    times = (
        now if is_karpenters(each, view) else parse_timestamp(each.annotations.get(TAKEN_OVER_AT)) for each in pools
    )
    ages = (now - each for each in times if each)
    # A time far ahead is a mistake, and holds nothing.
    return max(((SETTLING_TIME - age).total_seconds() for age in ages if abs(age) < SETTLING_TIME), default=0)


def _is_marked(pool: NodePool, view: ClusterView) -> bool:
    return MANAGED in pool.annotations and _terms(view) <= set(pool.annotations[MANAGED].split(","))


def _terms(view: ClusterView) -> set[str]:
    """Each new holder of a lease starts a new term."""
    return {f"{each.uid}/{each.spec.lease_transitions}" for each in view.all(KarpenterLease)}
