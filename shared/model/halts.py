"""What stops voluntary disruption outright, whatever the budgets allow: the brake, and maintenance windows."""

from collections.abc import Callable, Sequence
from datetime import datetime

from shared.model import names
from shared.model.karpenter import NodePool
from shared.model.policy import ClusterPolicy, Window, policy_of
from shared.model.takeover import is_karpenters
from shared.model.view import ClusterView
from shared.model.windows import next_opening, parse_windows


def is_paused(pool: NodePool) -> bool:
    """By its own annotation. A mistyped value errs on the safe side."""
    return pool.annotations.get(names.PAUSED, "false") != "false"


def awaits_pause(view: ClusterView, pool: NodePool) -> bool:
    """A pool that Karpenter ran counts as paused before that is written, as the write may be refused."""
    return view.in_charge and is_karpenters(pool, view)


def why_paused(view: ClusterView, pool: NodePool) -> str:
    if policy_of(view).paused:
        return "voluntary disruption is paused for all pools"
    if is_paused(pool) or awaits_pause(view, pool):
        return f"voluntary disruption is paused for NodePool {pool.name}"
    return ""


def why_halted(view: ClusterView, pool: NodePool, reason: str, now: datetime) -> str:
    """Empty if the pool's nodes may go for that reason now."""
    policy, own_windows = policy_of(view), pool.annotations.get(names.MAINTENANCE_WINDOWS, "[]")
    if pause := why_paused(view, pool):
        return pause
    return _why_closed(f"the {ClusterPolicy.KIND}", lambda: policy.maintenance_windows, reason, now) or _why_closed(
        f"NodePool {pool.name}", lambda: parse_windows(own_windows), reason, now
    )


def _why_closed(owner: str, read_windows: Callable[[], Sequence[Window]], reason: str, now: datetime) -> str:
    try:
        opening = next_opening(read_windows(), reason, now)
    except ValueError as error:
        return f"the maintenance windows of {owner} cannot be read, so no node may go: {error}"
    if opening is None:
        return ""
    return (
        f"it is outside the maintenance windows of {owner} for {reason}; "
        f"the next opens at {opening:%Y-%m-%d %H:%M} {opening.tzinfo}"
    )
