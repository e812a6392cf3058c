"""Which of a departing node's pods go now, and how. Pure."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from shared.model.pods import PodRecord

_OVERDUE = timedelta(minutes=1)  # past its deletion time, a pod is taken to be stuck on a dead kubelet


@dataclass(frozen=True)
class DrainStep:
    remaining: list[PodRecord]  # all that the drain still waits for
    evict: list[PodRecord]
    delete: list[PodRecord]  # they would outlast the deadline otherwise
    grace_seconds: int  # for those deleted


def is_awaited(pod: PodRecord, now: datetime) -> bool:
    return pod.evictable and not (pod.deletion_deadline and now > pod.deletion_deadline + _OVERDUE)


def next_step(pods: Iterable[PodRecord], now: datetime, deadline: datetime | None) -> DrainStep:
    remaining = [pod for pod in pods if is_awaited(pod, now)]
    seconds_left = (deadline - now).total_seconds() if deadline else float("inf")
    # Never 0, which would free a StatefulSet pod's name while the pod still runs.
    grace_seconds = max(1, int(seconds_left)) if deadline else 0

    def out_of_time(pod: PodRecord) -> bool:
        if pod.deletion_deadline:
            return (pod.deletion_deadline - now).total_seconds() > max(1, seconds_left) + 1
        return pod.grace_seconds > seconds_left

    first_tier = min(map(_tier, remaining), default=None)
    return DrainStep(
        remaining=remaining,
        evict=[
            pod
            for pod in remaining
            if _tier(pod) == first_tier and pod.active and not pod.protected(now) and not out_of_time(pod)
        ],
        delete=[pod for pod in remaining if out_of_time(pod)],
        grace_seconds=grace_seconds,
    )


def _tier(pod: PodRecord) -> tuple[bool, bool]:
    """Applications go first, then the daemons that serve them, and what is critical last."""
    return pod.critical, pod.daemon
