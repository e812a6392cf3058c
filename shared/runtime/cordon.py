"""The taint that keeps new pods off a departing node."""

from datetime import datetime, timedelta

import msgspec

from shared.model.cluster import Node
from shared.model.meta import Json
from shared.model.taints import DISRUPTED
from shared.runtime.patches import taints_patch

# kube-scheduler may still bind pods that it placed before it saw the taint.
SETTLE_TIME = timedelta(seconds=5)


def cordon_patch(node: Node, now: datetime) -> Json:
    """The taint carries its own time, so the wait survives a restart and is paid only once."""
    if settled_at(node):
        return {}
    same_key = [taint for taint in node.spec.taints if taint.key == DISRUPTED.key]
    rounded_up = now.replace(microsecond=0) + timedelta(seconds=1)
    return taints_patch(node, add=[msgspec.structs.replace(DISRUPTED, time_added=rounded_up)], remove=same_key)


def settled_at(node: Node, wait: timedelta = SETTLE_TIME) -> datetime | None:
    """When no more pods can arrive, or None if the node is not cordoned."""
    times = [taint.time_added for taint in node.spec.taints if taint.among([DISRUPTED])]
    return times[0] + wait if times and times[0] else None
