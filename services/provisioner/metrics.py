"""Karpenter's metrics of its scheduler, which here is the planner."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import Gauge, Histogram

from shared.planning.problem import Plan
from shared.runtime.exposition import DURATION_BUCKETS

_PREFIX, _LABELS = "karpenter_scheduler", ["controller"]
_DURATION = Histogram(
    f"{_PREFIX}_scheduling_duration_seconds", "Time in the planner", _LABELS, buckets=DURATION_BUCKETS
)
_DEPTH = Gauge(f"{_PREFIX}_queue_depth", "Pods in the plan that is being made", _LABELS)
_UNFINISHED = Gauge(f"{_PREFIX}_unfinished_work_seconds", "The age of the plan that is being made", _LABELS)
_UNSCHEDULABLE = Gauge(f"{_PREFIX}_unschedulable_pods_count", "Pods that no pool can take", _LABELS)
_IGNORED = Gauge(f"{_PREFIX}_ignored_pods_count", "Those of them whose own volumes or device claims are the cause")
_OF_THE_POD = ("volume", "device_claim", "unsupported_device_claim")


def count_refused(result: Plan) -> int:
    refused = sum(len(each.pods) for each in result.unschedulable)
    _UNSCHEDULABLE.labels("provisioner").set(refused)
    ignored = (each for each in result.unschedulable if any(why.code in _OF_THE_POD for why in each.refusals))
    _IGNORED.set(sum(len(each.pods) for each in ignored))
    return refused


@contextmanager
def planning(pods: int) -> Iterator[None]:
    started, depth, unfinished = time.perf_counter(), _DEPTH.labels("provisioner"), _UNFINISHED.labels("provisioner")
    depth.set(pods)
    unfinished.set_function(lambda: time.perf_counter() - started)
    try:
        with _DURATION.labels("provisioner").time():
            yield
    finally:
        depth.set(0)
        unfinished.set_function(lambda: 0)
