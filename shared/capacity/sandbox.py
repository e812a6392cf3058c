"""A private copy of the cluster, in which changes can be tried."""

import copy
from collections.abc import Callable
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from shared.capacity.buffers import Seater, with_buffers
from shared.capacity.market import Market
from shared.capacity.settings import PlannerSettings
from shared.capacity.snapshot import Snapshots, kinds_for
from shared.events.fleet import Machine, fleet
from shared.events.state import State
from shared.model.buffers import resolve_all
from shared.model.pods import PodRecord
from shared.model.view import ClusterView, Fact
from shared.planning.planner import plan
from shared.planning.problem import Plan
from shared.planning.replicas import plan_with_replicas


class Sandbox:
    def __init__(
        self, view: ClusterView, state: State, settings: PlannerSettings, market: Market, now: datetime
    ) -> None:
        self.view, self.state, self.market, self.now = view, state, market, now
        self._snapshots = Snapshots(self.view, state, settings)
        self._seater = Seater(self.view, settings.scheduler_config)
        self._keeps_replicas = settings.feature_gates.static_capacity

    def put(self, *facts: Fact) -> None:
        for each in facts:
            self.view.apply(type(each), each.uid, each)

    def drop(self, *facts: Fact | None) -> None:
        for each in filter(None, facts):
            self.view.apply(type(each), each.uid, None)

    def machines(self) -> list[Machine]:
        return fleet(self.view, self.state)

    def remove(self, member: Machine) -> None:
        """Its pods wait for room again, unless they would end with it."""
        pods = list(self.view.pods_on(member.claim.status.node_name))
        self.drop(member.claim, member.node, *pods)
        self.put(*(waiting(pod) for pod in pods if pod.reschedulable))
        self.state.claims.pop(member.name, None)

    def plan(self) -> Plan:
        """What the provisioner would do now."""
        catalog = self.market.catalog
        snapshot = self._snapshots.take(self.market.sold_out, self.now, catalog)
        problem = snapshot.problem
        real = plan_with_replicas(problem, catalog)[0] if self._keeps_replicas else plan(problem, catalog)
        if not (virtual := [pod for each in resolve_all(self.view) for pod in each.pods()]):
            return real
        return with_buffers(real, self._seater.question(virtual, snapshot, catalog), catalog)


def capture(
    view: ClusterView, state: State, settings: PlannerSettings, market: Market, now: datetime
) -> Callable[[], Sandbox]:
    """Notes the present in one quick step. The slow part, counting its pods, can then run off the event loop."""
    own = copy.copy(state)
    for name, held in vars(state).items():
        if isinstance(held, dict):
            setattr(own, name, {key: copy.copy(value) for key, value in held.items()})
    return partial(Sandbox, view.copy({*kinds_for(settings), view.class_kind}), own, settings, market, now)


def waiting(pod: PodRecord) -> PodRecord:
    """As kube-scheduler leaves one that it found no node for."""
    return replace(
        pod,
        node_name="",
        nominated_node_name="",
        unschedulable=True,
        queued=False,
        deletion_deadline=None,
        generated_claims=None,
    )
