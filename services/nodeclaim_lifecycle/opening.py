"""Opens new nodes to pods: once their daemons have landed, and those of one decision together.

kube-scheduler takes the oldest pods first, so a backlog fills a node before its DaemonSets' pods get their turn. And it
fills a node that comes up alone with the next few workloads in its queue, whose mix of CPU and memory is seldom the mix
that the node was bought for. Nodes that open together each get a share of every workload.

A node waits under a cordon, which DaemonSets tolerate by themselves. Its annotation tells our cordon from a user's.
"""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from services.nodeclaim_lifecycle.daemons import awaits_daemons
from shared.events.fleet import Machine, machine
from shared.events.state import ClaimHistory, State
from shared.model import names
from shared.model.cluster import DaemonSet, Node
from shared.model.karpenter import NodeClaim
from shared.model.meta import Json
from shared.model.pods import PodRecord
from shared.model.taints import CORDONED, is_ephemeral
from shared.model.view import ClusterView
from shared.runtime.context import Context
from shared.runtime.patches import taints_patch
from shared.runtime.work_queue import WorkQueue

_OPT_OUT = "joiner.sh/cordon-new-nodes"
_LEAST_PODS = 16  # a node with fewer gets no cross-section anyway, and packs better when it is filled alone
_QUIET_TIME, _LONGEST_WAIT = timedelta(seconds=3), timedelta(seconds=20)
_LONGEST_CORDON = timedelta(minutes=1)  # in case what would make the node usable is itself a pod that has to land there
_DAEMON_PATIENCE = timedelta(seconds=15)  # a DaemonSet may be unable to make its pod
_GATHERING_SECONDS = 0.1


def opening_group(claim: NodeClaim, view: ClusterView, state: State) -> str | None:
    """The decision whose nodes it opens with, its own name if it waits alone, or None if it needs no cordon."""
    if claim.annotations.get(_OPT_OUT) == "false":
        return None
    history, decision = state.claims.get(claim.name), claim.annotations.get(names.DECISION)
    if decision and history and _wants_mix(history) and _has_siblings(history, state):
        return decision
    return claim.name if view.all(DaemonSet) else None


def _has_siblings(history: ClaimHistory, state: State) -> bool:
    return any(each.decision == history.decision and each is not history for each in state.claims.values())


def _wants_mix(history: ClaimHistory) -> bool:
    promised = history.expected.promised if history.expected else {}
    return len(promised) > 1 and sum(promised.values()) >= _LEAST_PODS


@dataclass
class _Wait:
    first_seen: datetime
    started_since: dict[str, datetime] = field(default_factory=dict)  # by node
    usable_since: dict[str, datetime] = field(default_factory=dict)

    def ends_at(self) -> datetime:
        times = self.usable_since.values()
        if times:
            return min(max(times) + _QUIET_TIME, min(times) + _LONGEST_WAIT)
        return min(self.patience_ends(), default=self.first_seen + _LONGEST_CORDON)

    def patience_ends(self) -> list[datetime]:
        return [since + _DAEMON_PATIENCE for name, since in self.started_since.items() if name not in self.usable_since]


class Opener:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("opening", self._reconcile, workers=4)
        self._waits: dict[str, _Wait] = {}  # by group

    async def run(self) -> None:
        self._context.view.observe(Node, self._on_node)
        self._context.view.on_change(PodRecord, self._on_pod)
        await self._queue.run()

    def _on_node(self, node: Node) -> None:
        if (group := node.annotations.get(names.OPENS_WITH)) and self._context.view.class_label in node.labels:
            self._queue.add(group, after=_GATHERING_SECONDS)

    def _on_pod(self, _old: PodRecord | None, pod: PodRecord | None) -> None:
        if pod and pod.daemon and (node := self._context.view.get(Node, pod.node_name)):
            self._on_node(node)

    async def _reconcile(self, group: str) -> float | None:
        context, view, now = self._context, self._context.view, self._context.now()
        closed = [node for node in view.all(Node) if node.annotations.get(names.OPENS_WITH) == group]
        if not closed:
            self._waits.pop(group, None)
            return None
        wait = self._waits.setdefault(group, _Wait(now))
        started = [node for node in closed if self._has_started(node)]
        wait.started_since = {node.name: wait.started_since.get(node.name, now) for node in started}
        usable = [
            node
            for node in started
            if now >= wait.started_since[node.name] + _DAEMON_PATIENCE or not awaits_daemons(view, node)
        ]
        wait.usable_since = {node.name: wait.usable_since.get(node.name, now) for node in usable}
        if now < wait.ends_at() and (len(usable) < len(closed) or self._more_are_coming(group)):
            return context.seconds_until(min([wait.ends_at(), *wait.patience_ends()]))
        await asyncio.gather(*(context.effects.edit(node, opening_patch) for node in usable or closed))
        wait.usable_since = {}
        return _QUIET_TIME.total_seconds()  # for those that stay closed

    def _has_started(self, node: Node) -> bool:
        claim = self._context.view.claim_of(node)
        startup = (claim.spec.startup_taints if claim else None) or ()
        return not any(is_ephemeral(taint) or taint.among(startup) for taint in node.spec.taints)

    def _more_are_coming(self, decision: str) -> bool:
        view, state = self._context.view, self._context.state
        siblings = (machine(view, state, name) for name, each in state.claims.items() if each.decision == decision)
        return any(each and not each.going and not _has_registered(each) for each in siblings)


def _has_registered(member: Machine) -> bool:
    return member.node is not None and member.node.registered


def opening_patch(node: Node) -> Json:
    """It lifts the cordon's taint too: the node controller would take its time over so many."""
    if names.OPENS_WITH not in node.annotations:
        return {}
    spec = taints_patch(node, remove=[CORDONED]).get("spec", {}) | {"unschedulable": None}
    return {"metadata": {"annotations": {names.OPENS_WITH: None}}, "spec": spec}
