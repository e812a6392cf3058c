"""Opens the nodes of one decision to pods together.

kube-scheduler fills a node that comes up alone with the next few workloads in its queue, whose mix of CPU and memory is
seldom the mix that the node was bought for. Nodes that open together each get a share of every workload.

A node waits under a cordon, which DaemonSets tolerate by themselves. Its annotation tells our cordon from a user's.
"""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from shared.events.fleet import Machine, machine
from shared.events.state import ClaimHistory, State
from shared.model import names
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim
from shared.model.meta import Json
from shared.model.taints import CORDONED, is_ephemeral
from shared.runtime.context import Context
from shared.runtime.patches import taints_patch
from shared.runtime.work_queue import WorkQueue

_OPT_OUT = "joiner.sh/open-together"
_LEAST_PODS = 16  # a node with fewer gets no cross-section anyway, and packs better when it is filled alone
_QUIET_TIME, _LONGEST_WAIT = timedelta(seconds=3), timedelta(seconds=20)
_LONGEST_CORDON = timedelta(minutes=1)  # in case what would make the node usable is itself a pod that has to land there
_GATHERING_SECONDS = 0.1


def opens_with_others(claim: NodeClaim, state: State) -> bool:
    history = state.claims.get(claim.name)
    if (
        not (history and _wants_mix(history) and names.DECISION in claim.annotations)
        or claim.annotations.get(_OPT_OUT) == "false"
    ):
        return False
    return any(each.decision == history.decision and each is not history for each in state.claims.values())


def _wants_mix(history: ClaimHistory) -> bool:
    promised = history.expected.promised if history.expected else {}
    return len(promised) > 1 and sum(promised.values()) >= _LEAST_PODS


@dataclass
class _Wait:
    first_seen: datetime
    usable_since: dict[str, datetime] = field(default_factory=dict)  # by node

    def ends_at(self) -> datetime:
        times = self.usable_since.values()
        return min(max(times) + _QUIET_TIME, min(times) + _LONGEST_WAIT) if times else self.first_seen + _LONGEST_CORDON


class Opener:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("opening", self._reconcile, workers=4)
        self._waits: dict[str, _Wait] = {}  # by decision

    async def run(self) -> None:
        self._context.view.observe(Node, self._on_node)
        await self._queue.run()

    def _on_node(self, node: Node) -> None:
        if decision := node.annotations.get(names.OPENS_WITH):
            self._queue.add(decision, after=_GATHERING_SECONDS)

    async def _reconcile(self, decision: str) -> float | None:
        context, now = self._context, self._context.now()
        closed = [node for node in context.view.all(Node) if node.annotations.get(names.OPENS_WITH) == decision]
        if not closed:
            self._waits.pop(decision, None)
            return None
        wait = self._waits.setdefault(decision, _Wait(now))
        usable = [node for node in closed if self._is_usable(node)]
        wait.usable_since = {node.name: wait.usable_since.get(node.name, now) for node in usable}
        if now < wait.ends_at() and (len(usable) < len(closed) or self._more_are_coming(decision)):
            return context.seconds_until(wait.ends_at())
        del self._waits[decision]
        await asyncio.gather(*(context.effects.edit(node, _open) for node in usable or closed))
        return None

    def _is_usable(self, node: Node) -> bool:
        claim = self._context.view.claim_of(node)
        startup = (claim.spec.startup_taints if claim else None) or ()
        return not any(is_ephemeral(taint) or taint.among(startup) for taint in node.spec.taints)

    def _more_are_coming(self, decision: str) -> bool:
        view, state = self._context.view, self._context.state
        siblings = (machine(view, state, name) for name, each in state.claims.items() if each.decision == decision)
        return any(each and not each.going and not _has_registered(each) for each in siblings)


def _has_registered(member: Machine) -> bool:
    return member.node is not None and names.REGISTERED in member.node.labels


def _open(node: Node) -> Json:
    """It lifts the cordon's taint too: the node controller would take its time over so many."""
    if names.OPENS_WITH not in node.annotations:
        return {}
    spec = taints_patch(node, remove=[CORDONED]).get("spec", {}) | {"unschedulable": None}
    return {"metadata": {"annotations": {names.OPENS_WITH: None}}, "spec": spec}
