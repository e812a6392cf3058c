"""How a NodePool that Karpenter ran is told from one that is new or ours. All that it takes is on the objects."""

import zlib
from datetime import datetime, timedelta
from typing import ClassVar

from shared.model import names
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.meta import KubeObject, KubeValue, Labels, parse_timestamp, timestamp
from shared.model.view import ClusterView

# On a NodePool:
MANAGED = "joiner.sh/managed-after"  # we run it, and these terms of Karpenter's lease had ended by then
TAKEN_OVER_AT = "joiner.sh/taken-over-at"

SETTLING_TIME = timedelta(minutes=15)  # after a takeover, nothing expires or is collected as garbage
_BACKLOG_TIME = timedelta(hours=1)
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


def settling_seconds(view: ClusterView, now: datetime, started: datetime) -> float:
    """How much longer any pool is settling. One that cannot be marked counts from when the caller `started`."""
    ends = (_settles_at(each, view, now, started) for each in view.all(NodePool))
    return max(((end - now).total_seconds() for end in ends if end and end > now), default=0)


def earliest_expiry(claim: NodeClaim, view: ClusterView, now: datetime) -> datetime | None:
    """Claims that fall due before their pool has settled are spread out, or they would all go in one moment."""
    pool = view.get(NodePool, claim.pool_name)
    end = _settles_at(pool, view, now, now) if pool else None
    if not (end and claim.expires_at and claim.expires_at < end):
        return None
    return end + _BACKLOG_TIME * (zlib.crc32(claim.uid.encode()) / 2**32)


def _settles_at(pool: NodePool, view: ClusterView, now: datetime, if_unmarked: datetime) -> datetime | None:
    start = if_unmarked if is_karpenters(pool, view) else parse_timestamp(pool.annotations.get(TAKEN_OVER_AT))
    # A time far ahead is a mistake, and holds nothing.
    return start + SETTLING_TIME if start and start - now < SETTLING_TIME else None


def _is_marked(pool: NodePool, view: ClusterView) -> bool:
    return MANAGED in pool.annotations and _terms(view) <= set(pool.annotations[MANAGED].split(","))


def _terms(view: ClusterView) -> set[str]:
    """Each new holder of a lease starts a new term."""
    return {f"{each.uid}/{each.spec.lease_transitions}" for each in view.all(KarpenterLease)}
