"""The reasons to move pods. Each picks its prospects from a survey; the search for moves does the rest."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from services.disruption.pod_activity import PodActivity
from services.disruption.reviews import Prospect, eviction_cost
from services.disruption.rolls import Rolls
from services.disruption.survey import Survey
from services.disruption.turns import Rota
from shared.capacity.charges import prices_of
from shared.capacity.outdated import DriftCheck, expiry_of, retires_at
from shared.capacity.pools import is_unchecked
from shared.events import types as ev
from shared.events.fleet import Machine
from shared.model.calm import AnnotationError, calm_of, consolidate_after
from shared.model.catalog import Catalog
from shared.model.karpenter import NodePool
from shared.model.view import ClusterView
from shared.planning.moves.consolidating import consolidate
from shared.planning.moves.replacing import replace_outdated
from shared.planning.moves.review import Review, Verdict

_NEARLY_DUE = timedelta(seconds=30)  # a scale-in reaches its nodes a little apart, and they should be planned together
_LEAST_POOL_SHARE, _LEAST_NODE_SHARE = 0.01, 0.25
# Each search finds a slightly better packing than the last, so without this the same pods would be moved on and on.
_JUST_MOVED_FOR = timedelta(hours=1)
_GROWING_SHARE = 0.02
_FEW_STARTING = 0.05  # of its cost: a large pool may never be without a starting node


@dataclass
class Method:
    reason: ev.RemovalReason
    search: Callable[[Review, Catalog], Verdict]
    prospects: list[Prospect] = field(default_factory=list)
    budgets: dict[str, int] = field(default_factory=dict)
    whole_budgets: dict[str, int] = field(default_factory=dict)
    usd_per_eviction: dict[str, float] = field(default_factory=dict)
    least_saving: dict[str, float] = field(default_factory=dict)
    par: dict[str, float] = field(default_factory=dict)  # by pool: its cost over its evictions
    causes: dict[str, str] = field(default_factory=dict)  # by node
    drain_seconds: dict[str, int] = field(default_factory=dict)  # likewise


class Findings:
    """What one survey means for each method."""

    def __init__(
        self,
        survey: Survey,
        view: ClusterView,
        catalog: Catalog,
        activity: PodActivity,
        rolls: Rolls,
        leaving: Collection[str],
        stuck: Rota,
        with_static: bool = False,
    ) -> None:
        """`leaving` nodes are to go for a saving. `stuck` has the outdated ones whose pods found no place."""
        self._survey, self._view, self._activity, self._rolls = survey, view, activity, rolls
        self._leaving, self._stuck = leaving, stuck
        self._drift_check = DriftCheck(view, catalog, survey.now)
        self._prices = prices_of((each for members in survey.members.values() for each in members), catalog)
        self.drift, self.expiry = Method("Drifted", replace_outdated), Method("Expired", replace_outdated)
        self.consolidation = Method("Underutilized", consolidate)
        self.repair = Method("Unhealthy", replace_outdated)
        self.unhealthy: set[str] = set()  # nodes with a fault, which must be given no pods
        self.outdated: set[str] = set()  # nodes that should be replaced
        self.doomed: set[str] = set()  # those of them that soon will be
        self.idle: set[str] = set()  # nodes that will be removed as empty
        self.stoppages: dict[str, tuple[str, str] | None] = {}  # by pool, where there is a roll
        for pool in survey.pools:
            self._find_faults(pool)
            if not pool.deleting and (with_static or not pool.static):
                staying = survey.staying(pool)
                self._find_drift(pool, staying)
                self._find_expiry(pool, staying)
                self._find_waste(pool, staying)

    def _find_faults(self, pool: NodePool) -> None:
        survey, members = self._survey, self._survey.members[pool.name]
        self.unhealthy |= {each.node.name for each in members if each.node and any(survey.health.faults(each.node))}
        due = [(each, ailment) for each, ailment in survey.ailing(pool.name) if not ailment.reboot]
        if due and not (survey.health.legacy or pool.deleting or survey.health.breaker(pool, members)):
            for each, ailment in due:
                node = each.claim.status.node_name
                self.repair.causes[node], self.repair.drain_seconds[node] = ailment.message, ailment.drain_seconds
            self._offer(self.repair, pool, [each for each, _ in due], len(due))

    def _find_drift(self, pool: NodePool, staying: list[Machine]) -> None:
        found = [(each, cause) for each in staying if (cause := self._drift_check.of(each, pool))]
        drifted, width = [each for each, _ in found], self._rolls.width(pool)
        if not drifted and width:
            self._rolls.forget(pool)
            return
        stoppage = self.stoppages[pool.name] = self._rolls.stoppage(
            pool, drifted, self._activity.unready_pods, self._survey.now
        )
        if stoppage or not width:
            self._survey.look_again_at(self._survey.now + timedelta(seconds=5))
        if not stoppage:  # else the old nodes may be the only good ones
            self.drift.causes |= {each.claim.status.node_name: cause.message for each, cause in found}
            # The first wave is the test, so it takes the node with the least at stake.
            drifted.sort(key=lambda each: (eviction_cost(self._view.pods_on(each.claim.status.node_name)), each.name))
            self._offer(self.drift, pool, drifted, width)

    def _find_expiry(self, pool: NodePool, staying: list[Machine]) -> None:
        expiring: list[tuple[datetime, str, Machine]] = []
        for each in staying:
            if (start := retires_at(each.claim)) and (cause := expiry_of(each.claim, self._survey.now)):
                self.expiry.causes[each.claim.status.node_name] = cause.message
                expiring.append((start, each.name, each))
            elif start:
                self._survey.look_again_at(start)
        self._offer(self.expiry, pool, [each for *_, each in sorted(expiring)], len(expiring))

    def _offer(self, method: Method, pool: NodePool, members: list[Machine], most: int) -> None:
        survey, free = self._survey, []
        is_open = bool(members) and survey.is_open(pool, method.reason)
        for each in members:
            prospect = Prospect(each, self._prices[each.name] or 0, bounded=method is self.repair)
            blocker = survey.blocker(each, method.reason)
            if not blocker:
                free.append(prospect)
            if not (blocker and blocker.by_user and not blocker.brief):
                self.outdated.add(prospect.node)
                if is_open and not self._stuck.tried_lately(prospect.node, survey.now):
                    self.doomed.add(prospect.node)
        # Until an edit has been checked the pool launches nothing, so every node would seem stuck.
        if free and most and not is_unchecked(pool) and (allowed := min(most, survey.allowance(pool, method.reason))):
            method.budgets[pool.name] = allowed
            method.prospects += sorted(free, key=lambda each: self._stuck.place_of(each.node))

    def _find_waste(self, pool: NodePool, staying: list[Machine]) -> None:
        if consolidate_after(pool) is None:
            return
        survey, prospects, growing = self._survey, [], self._is_growing(pool, staying)
        for each in staying:
            node, price = each.claim.status.node_name, self._prices[each.name]
            if self._activity.is_empty(each.claim) and node not in self._activity.buffered:
                self.idle.add(node)
            elif price and node not in self.doomed and pool.spec.disruption.consolidation_policy != "WhenEmpty":
                blocker = survey.blocker(each, "Underutilized")
                if not blocker or blocker.brief or (blocker.until and blocker.until < survey.now + _NEARLY_DUE):
                    reluctance = "the pool has just grown" if growing else self._reluctance(each)
                    prospects.append(Prospect(each, price, not blocker, node in self._leaving, reluctance))
        # While nodes are starting, what looks like waste may be room that pods are about to take.
        members, prices = survey.members[pool.name], [self._prices[each.name] or 0 for each in staying]
        starting = (each for each in members if not (each.claim.initialized or each.going or each.doubtful))
        cost = sum(prices)
        settled = sum(self._prices[each.name] or cost / (len(prices) or 1) for each in starting) <= _FEW_STARTING * cost
        allowed = survey.allowance(pool, "Underutilized") if any(each.due for each in prospects) and settled else 0
        if prospects and (whole_budget := survey.whole_budget(pool, "Underutilized")):
            # A saving that hardly shows on the bill is not worth any move, however few pods it takes.
            typical = sum(each * each for each in prices) / cost
            self.consolidation.least_saving[pool.name] = min(_LEAST_POOL_SHARE * cost, _LEAST_NODE_SHARE * typical)
            evictions = sum(eviction_cost(self._view.pods_on(each.claim.status.node_name)) for each in staying)
            self.consolidation.usd_per_eviction[pool.name] = calm_of(pool).min_saving * cost / evictions
            self.consolidation.par[pool.name] = cost / evictions
            self.consolidation.budgets[pool.name] = allowed
            self.consolidation.whole_budgets[pool.name] = max(whole_budget, allowed)  # a dry run allows more
            self.consolidation.prospects += prospects

    def _is_growing(self, pool: NodePool, staying: list[Machine]) -> bool:
        """Whether a fair share of the pool was just bought for new pods, as opposed to moved ones."""
        try:
            calm_for = calm_of(pool).after_growth
        except AnnotationError:  # it blocks every node
            return False
        prices = {each.name: self._prices[each.name] or 0 for each in staying}
        histories = (each.history for each in staying if each.history and each.history.decision)
        bought = {each.name: each.opened_at + calm_for for each in histories if not (each.replaces or each.failure)}
        recent = {name: until for name, until in bought.items() if self._survey.now < until}
        if growing := sum(prices[name] for name in recent) > _GROWING_SHARE * sum(prices.values()):
            self._survey.look_again_at(min(recent.values()))
        return growing

    def _reluctance(self, member: Machine) -> str:
        history = member.history
        recent = history and history.replaces and self._survey.now < history.opened_at + _JUST_MOVED_FOR
        if history and recent:
            self._survey.look_again_at(history.opened_at + _JUST_MOVED_FOR)
        return "its pods were moved lately" if recent else ""
