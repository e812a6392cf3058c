"""Carries out the steps of a drain."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from services.termination.drain import DrainStep
from services.termination.handover import Drain, Handover
from services.termination.workloads import Workload, workload_of
from shared.capacity.pdbs import PdbIndex
from shared.events import types as ev
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim
from shared.model.pods import PodRecord
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice
from shared.runtime.work_queue import Backoff

_BACKOFF = Backoff(0.1, 10)
_LONGEST_REST = timedelta(seconds=15)


@dataclass(frozen=True)
class _Refusal:
    pod: PodRecord
    count: int
    retry_at: datetime


class Evictor:
    """One for each node, since it remembers which of its pods were refused."""

    def __init__(self, context: Context, handover: Handover) -> None:
        self._context, self._handover = context, handover
        self.workloads: set[Workload] = set()  # those that had pods to evict at the last step
        self._refusals: dict[str, _Refusal] = {}  # by pod UID
        self._stepped_at = context.now()

    def forget_refusals(self, workload: Workload) -> bool:
        """Says whether there were any."""
        before = len(self._refusals)
        self._refusals = {uid: each for uid, each in self._refusals.items() if workload_of(each.pod) != workload}
        return len(self._refusals) < before

    def next_retry(self) -> datetime | None:
        now = self._context.now()
        return min((each.retry_at for each in self._refusals.values() if each.retry_at > now), default=None)

    def may_skip(self, step: DrainStep, drain: Drain) -> bool:
        """Whether the step would only wait, and the last one is recent."""
        now = self._context.now()
        if step.delete or not step.remaining or now >= self._stepped_at + _LONGEST_REST:
            return False
        return all(self._handover.holds_back(pod, drain) for pod in step.evict if self._is_due(pod, now))

    def _is_due(self, pod: PodRecord, now: datetime) -> bool:
        return pod.uid not in self._refusals or self._refusals[pod.uid].retry_at <= now

    async def carry_out(self, step: DrainStep, drain: Drain, claim: NodeClaim | None, pdbs: PdbIndex) -> None:
        context, now, node = self._context, self._context.now(), drain.node
        self._stepped_at = now
        for pod in step.remaining:
            for notice in _protection_notices(pod, now):
                context.effects.notify(pod, notice)
        self.workloads = set(filter(None, map(workload_of, step.evict)))
        due: defaultdict[Workload | None, list[PodRecord]] = defaultdict(list)
        for pod in step.evict:
            if self._is_due(pod, now):
                due[workload_of(pod)].append(pod)
        removed: list[tuple[str, bool]] = []

        async def evict(pod: PodRecord) -> bool:
            if evicted := await self._evict(pod, node):
                removed.append((pod.key, False))
            return evicted

        async def delete(pod: PodRecord) -> None:
            await self._delete(pod, node, step.grace_seconds)
            removed.append((pod.key, True))

        results = await asyncio.gather(
            *map(evict, due[None]),
            *(self._handover.see_off(each, pods, drain, pdbs, evict) for each, pods in due.items() if each),
            *map(delete, step.delete),
            return_exceptions=True,
        )
        if claim:
            await context.gate.try_record(*(ev.PodEvicted(claim.name, key, forced) for key, forced in removed))
        for result in results:
            if isinstance(result, BaseException):
                raise result

    async def _evict(self, pod: PodRecord, node: Node) -> bool:
        effects = self._context.effects
        eviction = await effects.evict(pod)
        if eviction.outcome == "evicted":
            claim = self._context.view.claim_of(node)
            history = self._context.state.claims.get(claim.name) if claim else None
            why = f" ({history.deletion.reason}: {history.deletion.message})" if history and history.deletion else ""
            fate = "removed" if node.deleting else "rebooted"
            effects.notify(pod, Notice("Evicted", f"evicted, as node {node.name} is being {fate}{why}"))
        elif eviction.outcome == "refused":
            count = self._refusals[pod.uid].count + 1 if pod.uid in self._refusals else 1
            retry_at = self._context.now() + timedelta(seconds=_BACKOFF.seconds(count))
            self._refusals[pod.uid] = _Refusal(pod, count, retry_at)
            effects.notify(node, Notice("FailedDraining", f"cannot evict {pod.key}: {eviction.message}", warning=True))
        return eviction.outcome == "evicted"

    async def _delete(self, pod: PodRecord, node: Node, grace_seconds: int) -> None:
        await self._context.effects.delete(pod, grace_seconds)
        message = f"deleted with {grace_seconds} s of grace, to meet the drain deadline of node {node.name}"
        self._context.effects.notify(pod, Notice("Disrupted", message))


def _protection_notices(pod: PodRecord, now: datetime) -> Iterator[Notice]:
    if not (pod.active and pod.protected_for):
        return
    if pod.protected(now):
        yield Notice("DoNotDisruptUntil", f"protected for {pod.do_not_disrupt} from its start")
    else:
        yield Notice("DoNotDisruptGracePeriodElapsed", f"its protection of {pod.do_not_disrupt} has ended")
