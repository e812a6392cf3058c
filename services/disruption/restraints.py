"""What keeps all the nodes of a pool. Pure."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from shared.events.types import RemovalReason
from shared.model import conditions, names
from shared.model.calm import AnnotationError, calm_of, consolidate_after
from shared.model.halts import why_halted, why_paused
from shared.model.karpenter import NodePool
from shared.model.policy import POLICY_NAME, ClusterPolicy
from shared.model.view import ClusterView
from shared.planning.causes import Cause, Subject


def halt_of(view: ClusterView, pool: NodePool, reason: RemovalReason, now: datetime) -> Cause | None:
    if not (why := why_halted(view, pool, reason, now)):
        return None
    paused = why_paused(view, pool)
    unannotated = replace(pool, metadata=replace(pool.metadata, annotations={}))
    if why == why_halted(view, unannotated, reason, now):
        subject = Subject(ClusterPolicy.KIND, POLICY_NAME)
    else:
        subject = Subject.of(pool, names.PAUSED if paused else names.MAINTENANCE_WINDOWS)
    return Cause("paused" if paused else "maintenance_window", why, subject)


def settings_against(pool: NodePool, reason: RemovalReason) -> Iterator[Cause]:
    subject = Subject.of(pool)
    if pool.static and reason in ("Empty", "Underutilized"):
        yield Cause("static_pool", f"NodePool {pool.name} has a fixed number of replicas", subject)
    elif reason in ("Empty", "Underutilized") and consolidate_after(pool) is None:
        yield Cause("never_consolidated", f"NodePool {pool.name} is never consolidated", subject)
    if reason != "Underutilized":
        return
    if pool.spec.disruption.consolidation_policy == "WhenEmpty":
        yield Cause("only_when_empty", f"NodePool {pool.name} consolidates only empty nodes", subject)
    try:
        calm_of(pool)
    except AnnotationError as error:
        yield Cause("invalid_annotation", f"NodePool {pool.name}: {error}", Subject.of(pool, error.annotation))


def stopped_roll(pool: NodePool) -> Cause | None:
    roll = pool.status.condition(conditions.DRIFT_ROLL_HEALTHY)
    if not (roll and roll.status == "False"):
        return None
    return Cause("roll_stopped", f"its pool's drift roll has stopped: {roll.message}", Subject.of(pool))
