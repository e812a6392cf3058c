"""Carries out the steps of a drain."""

import asyncio
from collections.abc import Iterator
from datetime import datetime, timedelta

from prometheus_client import Counter

from services.termination.drain import DrainStep
from shared.events import types as ev
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim
from shared.model.pods import PodRecord
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice
from shared.runtime.work_queue import Backoff

_BACKOFF = Backoff(0.1, 10)

_EVICTIONS = Counter("joiner_evictions_total", "Attempts to evict a pod", ["outcome"])


class Evictor:
    """One for each node, since it remembers which of its pods were refused."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._refusals: dict[str, tuple[int, datetime]] = {}  # pod UID -> how many, and when to try again

    async def carry_out(self, step: DrainStep, node: Node, claim: NodeClaim | None) -> None:
        context, now = self._context, self._context.now()
        for pod in step.remaining:
            for notice in _protection_notices(pod, now):
                context.effects.notify(pod, notice)
        due = [pod for pod in step.evict if self._refusals.get(pod.uid, (0, now))[1] <= now]
        results = await asyncio.gather(
            *(self._evict(pod, node) for pod in due),
            *(self._delete(pod, node, step.grace_seconds) for pod in step.delete),
            return_exceptions=True,
        )
        if claim:
            await context.gate.try_record(
                *(
                    ev.PodEvicted(claim.name, pod.key, forced=index >= len(due))
                    for index, (pod, result) in enumerate(zip(due + step.delete, results, strict=True))
                    if result is True
                )
            )
        for result in results:
            if isinstance(result, BaseException):
                raise result

    async def _evict(self, pod: PodRecord, node: Node) -> bool:
        effects = self._context.effects
        eviction = await effects.evict(pod)
        _EVICTIONS.labels(eviction.outcome).inc()
        if eviction.outcome == "evicted":
            effects.notify(pod, Notice("Evicted", f"evicted, as node {node.name} is being removed"))
        elif eviction.outcome == "refused":
            count = self._refusals[pod.uid][0] + 1 if pod.uid in self._refusals else 1
            self._refusals[pod.uid] = count, self._context.now() + timedelta(seconds=_BACKOFF.seconds(count))
            effects.notify(node, Notice("FailedDraining", f"cannot evict {pod.key}: {eviction.message}", warning=True))
        return eviction.outcome == "evicted"

    async def _delete(self, pod: PodRecord, node: Node, grace_seconds: int) -> bool:
        await self._context.effects.delete(pod, grace_seconds)
        message = f"deleted with {grace_seconds} s of grace, to meet the drain deadline of node {node.name}"
        self._context.effects.notify(pod, Notice("Disrupted", message))
        return True


def _protection_notices(pod: PodRecord, now: datetime) -> Iterator[Notice]:
    if pod.do_not_disrupt in (None, "true") or not pod.active:
        return
    if not pod.protected_for:
        message = f'do-not-disrupt is {pod.do_not_disrupt!r}, not "true" or a positive duration, so it is ignored'
        yield Notice("InvalidDoNotDisruptAnnotation", message, warning=True)
    elif pod.protected(now):
        yield Notice("DoNotDisruptUntil", f"protected for {pod.do_not_disrupt} from its start")
    else:
        yield Notice("DoNotDisruptGracePeriodElapsed", f"its protection of {pod.do_not_disrupt} has ended")
