"""The fleet as the view and the log show it together, so that work in flight counts."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from shared.events.state import ClaimHistory, State
from shared.events.types import RemovalReason
from shared.model import conditions
from shared.model.budgets import allowed_disruptions
from shared.model.cluster import Node
from shared.model.halts import why_halted
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.quantities import Quantities, Resources, parse_resources, total
from shared.model.view import ClusterView

HOLD_TIME = timedelta(seconds=20)  # outlasts kube-scheduler's back-off, and the provisioner's recheck
UNTIL_RELEASED = datetime(9999, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Machine:
    """One claim, from the moment that it is planned."""

    claim: NodeClaim  # the planned manifest, while the view does not show it
    history: ClaimHistory | None
    node: Node | None
    in_removal: bool

    @property
    def name(self) -> str:
        return self.claim.name

    @property
    def launched(self) -> bool:
        return bool(self.claim.provider_id)

    @property
    def deleting(self) -> bool:
        return self.claim.deleting or bool(self.node and self.node.deleting)

    @property
    def going(self) -> bool:
        return self.deleting or self.in_removal

    @property
    def rebooting(self) -> bool:
        return bool(self.history and self.history.reboot)

    @property
    def down(self) -> bool:
        """It was ready once, and its Node is now NotReady or has gone."""
        return self.claim.initialized and not (self.node and self.node.ready)

    @property
    def doubtful(self) -> bool:
        return bool(self.history and self.history.doubtful) and not (self.launched or self.going)

    @property
    def initialized_at(self) -> datetime | None:
        condition = self.claim.status.condition(conditions.INITIALIZED)
        return condition.last_transition_time if condition and condition.status == "True" else None

    @property
    def outdated(self) -> bool:
        return any(map(self.claim.status.is_true, (conditions.DRIFTED, conditions.EXPIRED)))

    def vetoing(self, annotation: str) -> list[Node | NodeClaim]:
        """Which of its Node and its claim have it. A mistyped value errs on the safe side."""
        holders: tuple[Node | NodeClaim | None, ...] = (self.node, self.claim)
        return [each for each in holders if each and each.annotations.get(annotation, "false") != "false"]

    def held(self, now: datetime) -> bool:
        return bool(self.history and self.history.held_until and now < self.history.held_until)

    @property
    def capacity(self) -> Resources:
        if not self.launched and self.history and self.history.expected:
            return self.history.expected.ceiling
        return self._best_known(self.claim.status.capacity, self.node.status.capacity if self.node else {})

    @property
    def allocatable(self) -> Resources:
        if not self.launched and self.history and self.history.expected:
            return self.history.expected.allocatable
        return self._best_known(self.claim.status.allocatable, self.node.status.allocatable if self.node else {})

    def _best_known(self, estimated: Quantities, reported: Quantities) -> Resources:
        actual = parse_resources(reported)
        if self.node and self.claim.initialized:
            return actual
        # A starting kubelet reports no GPUs, for one, until their plugin runs.
        estimate = parse_resources(estimated or self.claim.spec.resources.requests)
        return estimate | {name: amount for name, amount in actual.items() if amount}


def machine(view: ClusterView, state: State, name: str) -> Machine | None:
    history = state.claims.get(name)
    claim = view.get(NodeClaim, name) or (history.manifest if history and not history.deletion else None)
    if claim is None or not view.owns(claim.node_class_ref):
        return None
    return Machine(claim, history, view.node_of(claim), name in state.removal_of)


def fleet(view: ClusterView, state: State) -> list[Machine]:
    claim_names = sorted({claim.name for claim in view.all(NodeClaim)} | state.claims.keys())
    return [found for name in claim_names if (found := machine(view, state, name))]


def by_pool(machines: Iterable[Machine]) -> defaultdict[str, list[Machine]]:
    pools: defaultdict[str, list[Machine]] = defaultdict(list)
    for each in machines:
        pools[each.claim.pool_name].append(each)
    return pools


def usage(machines: Iterable[Machine]) -> Resources:
    """What counts against limits. Nodes being deleted do not, or a full pool could never replace one."""
    return total(each.capacity | {"nodes": 1} for each in machines if not each.deleting)


def pool_usage(pool: NodePool, machines: Collection[Machine]) -> Resources:
    """A static pool's node counts until it has gone, as its limit may stand for licences or reserved machines."""
    return usage(machines) | {"nodes": len(machines)} if pool.static else usage(machines)


def vacancies(pool: NodePool, machines: Iterable[Machine]) -> int:
    """How many claims a static pool lacks. One that awaits its replacement still counts."""
    return (pool.spec.replicas or 0) - sum(not each.deleting for each in machines)


def budget_left(
    view: ClusterView, pool: NodePool, machines: Iterable[Machine], reason: RemovalReason, now: datetime
) -> int:
    """How many more of the pool's nodes may go. Any that is down or going uses the budget, whatever the cause.

    For repair, one that is only down does not: it would use up the budget that its own repair needs.
    """
    if why_halted(view, pool, reason, now):
        return 0
    counted, in_use = budget_use(machines, reason)
    return max(0, allowed_disruptions(pool.spec.disruption.budgets, reason, counted, now) - in_use)


def budget_use(machines: Iterable[Machine], reason: RemovalReason) -> tuple[int, int]:
    """How many nodes a budget is a share of, and how many of them use it."""
    counted = [
        each
        for each in machines
        if each.claim.initialized and not each.claim.status.is_true(conditions.INSTANCE_TERMINATING)
    ]
    return len(counted), sum(each.going or each.rebooting or (reason != "Unhealthy" and each.down) for each in counted)
