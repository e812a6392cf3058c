"""Pods that stay pending although a running node has room: kube-scheduler goes by a rule that the planner lacks."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from shared.capacity.snapshot import Snapshot
from shared.model.view import Fact
from shared.planning.problem import Plan
from shared.runtime.kube_events import Notice

_PATIENCE = timedelta(minutes=2)
_QUIET_TIME = timedelta(minutes=15)


class Holdouts:
    def __init__(self) -> None:
        self._seated_since: dict[str, datetime] = {}  # by pod UID

    def among(self, plan: Plan, snapshot: Snapshot, now: datetime) -> dict[str, str]:
        """The node that each is seated on, by pod key. Call it with every plan."""
        pods, running = snapshot.demand.pods, {node.name for node in snapshot.problem.nodes if not node.in_flight}
        seats = {
            key: node for node, keys in plan.seated.items() if node in running for key in keys if pods[key].awaits_node
        }
        since = self._seated_since = {pods[key].uid: self._seated_since.get(pods[key].uid, now) for key in seats}
        return {key: node for key, node in seats.items() if now >= since[pods[key].uid] + _PATIENCE}


def notices_of(holdouts: dict[str, str], snapshot: Snapshot) -> Iterator[tuple[Fact, Notice]]:
    for key, node in holdouts.items():
        message = (
            f"kube-scheduler keeps refusing pod {key}, though by the rules that Joiner knows it fits on node {node}. "
            "No node is launched for it, and that one is kept. The pod's PodScheduled condition gives the cause"
        )
        notice = Notice("StillPending", message, warning=True, quiet_for=_QUIET_TIME)
        yield snapshot.demand.pods[key], notice
        if (machine := snapshot.machines.get(node)) and machine.node:
            yield machine.node, notice
