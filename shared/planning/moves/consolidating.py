"""Finds the nodes whose removal, or replacement by cheaper ones, pays for its evictions.

For each pool it first settles everything that should go, whatever the budget, and only then what goes now. So pods are
never moved onto a node that is next in line, and each is moved once.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from shared.model import names
from shared.model.catalog import Catalog
from shared.planning.causes import SearchCode
from shared.planning.moves.price_guard import listed_types, no_dearer_than
from shared.planning.moves.review import Candidate, Move, Review, Verdict
from shared.planning.moves.trials import Ground, Trial
from shared.planning.moves.waste import Appraiser
from shared.planning.problem import Plan

_MOST_SIZES_TRIED = 8
_MANY_PODS, _FEW_SIZES_TRIED = 1000, 4  # a node more or less matters little to so large a move, and each try is slow
_TURNS_AROUND_A_DRAIN = 3  # the taint and the instance's end take about as long as this many replicas
_HORIZON = 10  # budgets' worth of nodes that are planned ahead
_SPOT_CHOICES = 15  # with fewer cheaper types, a spot node would be swapped for one that is soon reclaimed
_NOTHING = Trial((), Plan())


def consolidate(review: Review, catalog: Catalog) -> Verdict:
    ground, appraiser, by_pool = Ground(review, catalog), Appraiser(review, catalog), defaultdict(list)
    for each in review.candidates:
        by_pool[each.nodepool].append(each)
    moves: list[Move] = []
    leaving: list[str] = []
    for pool, members in sorted(by_pool.items()):
        members = [each for each in members if each.node not in ground.hosts]
        if not members or not review.budgets.get(pool):
            leaving += (each.node for each in members if each.leaving)
            continue
        in_later_pools = (each.node for each in review.candidates if each.leaving and each.nodepool > pool)
        search = _PoolSearch(ground, appraiser, members, spared=[*leaving, *in_later_pools])
        for whole in search.sets_that_should_go():
            first = search.first_part(whole)
            if first.targets or not all(each.due for each in whole.targets):
                going = {each.node for each in first.targets}
                leaving += (each.node for each in whole.targets if each.node not in going)
                ground.accept(first)
                moves += first.moves(review.usd_per_eviction.get(pool, 0))
                break
        else:
            if review.budgets[pool] < review.whole_budgets.get(pool, 0):  # more of it may make a part that pays
                leaving += (each.node for each in members if each.leaving)
    kept = {node: why for node, why in ground.kept.items() if node not in leaving}
    return Verdict(tuple(moves), tuple(leaving), kept, ground.slight_savings)


class _PoolSearch:
    def __init__(
        self, ground: Ground, appraiser: Appraiser, members: Sequence[Candidate], spared: Sequence[str]
    ) -> None:
        self._ground, self._appraiser, self._spared, pool = ground, appraiser, tuple(spared), members[0].nodepool
        self._budget, self._usd_per_eviction = ground.review.budgets[pool], ground.review.usd_per_eviction.get(pool, 0)
        self._least_saving = ground.review.least_saving.get(pool, 0)
        # Not from what drains have left of the budget: nodes would drop out of line, take pods, and then go after all.
        self._horizon = _HORIZON * ground.review.whole_budgets.get(pool, self._budget)
        waste = appraiser.waste_of(members)
        # Those that were meant to go stay in front, or each review would start on other nodes.
        order = np.lexsort(
            (-waste / [each.eviction_cost for each in members], np.array([not each.leaving for each in members]))
        )
        self._ranked, self._waste = [members[each] for each in order.tolist()], waste[order]

    def sets_that_should_go(self) -> Iterator[Trial]:
        """A sketch of the best run from the top of the ranking. Then, should that fail, nodes whose turn it is."""
        spare = float(np.maximum(self._waste, 0).sum())
        longest = min(len(self._ranked), self._horizon)
        best = _NOTHING

        def gain_of_first(count: int) -> float:
            nonlocal best
            targets = self._ranked[:count]
            if (most := self._gain_from(targets, self._appraiser.most_saved_by(targets, self._spared))) <= 0:
                return most
            trial = self._attempt(targets, self._spared, sketch=True)
            best = max(best, trial, key=lambda each: (self._gain(each), -len(each.targets)))
            return self._gain(trial)

        if spare > self._usd_per_eviction * min(each.eviction_cost for each in self._ranked):
            starts = self._likely_counts(spare, longest)
            pods = sum(len(pods) for each in self._ranked[: starts[0]] for pods in each.pods.values())
            _climb(gain_of_first, starts, longest, _MOST_SIZES_TRIED if pods < _MANY_PODS else _FEW_SIZES_TRIED)
            if self._gain(best) > 0:
                yield best
        singles = (self._alone(each) for each in self._ranked if each.node in self._ground.review.look_at)
        yield from (trial for trial in singles if self._gain(trial) > 0)

    def _likely_counts(self, spare: float, longest: int) -> list[int]:
        """As many as were meant to go; or as the waste would pay for, and as pay for their own evictions if fewer."""
        if meant_to_go := sum(each.leaving for each in self._ranked):
            return [min(meant_to_go, longest)]
        prices = np.cumsum([each.usd_per_hour for each in self._ranked])
        by_waste = min(longest, max(1, int(np.searchsorted(prices, spare))))
        paying = int((self._waste > [self._usd_per_eviction * each.eviction_cost for each in self._ranked]).sum())
        return [paying, by_waste] if 0 < paying < by_waste else [by_waste]

    def _alone(self, target: Candidate) -> Trial:
        most = self._appraiser.most_saved_by([target], self._spared)
        if self._gain_from([target], most) > 0:
            return self._attempt([target], self._spared)
        if most <= 0:
            self._ground.keep([target], "no_cheaper_home", "nothing cheaper would hold its pods")
        else:
            self._not_worth_it(target, most)
        return _NOTHING

    def _not_worth_it(self, target: Candidate, saving: float) -> None:
        if (hurdle := self._hurdle([target])) == self._least_saving:
            why = f"and no move in this pool is made for ${hurdle:.4f} or less"
        elif target.reluctance:  # it passes, and a figure would stay on record
            why = f"too little for the evictions, which count for more as {target.reluctance}"
        else:
            why = f"and it takes over ${hurdle:.4f} to be worth the evictions"
        message = f"moving its pods would save at most ${max(saving, 0):.4f} an hour, {why}"
        self._ground.keep([target], "saving_too_small", message)
        self._ground.slight_savings[target.node] = saving

    def first_part(self, whole: Trial) -> Trial:
        """As many of those nodes as the budget allows. It has to pay by itself: the rest may never follow."""
        due = sorted((each for each in whole.targets if each.due), key=_urgency, reverse=True)[: self._budget]
        if len(due) == len(whole.targets) and not whole.plan.nodes:
            return whole
        spared = [*self._spared, *(each.node for each in whole.targets)]
        while due:
            trial = self._attempt(due, spared)
            if self._gain(trial) > 0:
                return self._guarded(trial, spared)
            due = due[: len(due) // 2]
        return _NOTHING

    def _attempt(self, targets: Sequence[Candidate], spared: Sequence[str], *, sketch: bool = False) -> Trial:
        """A node that would be swapped for its like stays instead."""
        for _ in range(2):
            trial = self._ground.attempt(targets, spared, sketch=sketch)
            unmatched = list(trial.targets)
            for node in trial.plan.nodes:
                alike = (
                    each
                    for each in reversed(unmatched)
                    if (each.instance_type, each.capacity_type) == (node.instance_type, node.capacity_type)
                )
                if twin := next(alike, None):
                    unmatched.remove(twin)
                    self._ground.keep([twin], "no_cheaper_home", "its pods would need another node just like it")
            if len(unmatched) == len(trial.targets):
                return self._judged(trial)
            targets = unmatched
        return _NOTHING

    def _judged(self, trial: Trial) -> Trial:
        if _is_spot_for_spot(trial.bundle(self._usd_per_eviction)) and not self._ground.review.spot_to_spot:
            why = "only another spot node would be cheaper, and SpotToSpotConsolidation is off"
            return self._keep(trial, "spot_to_spot_off", why)
        if len(trial.targets) == 1 and self._gain(trial) <= 0:
            self._not_worth_it(trial.targets[0], trial.saving)
        return trial

    def _guarded(self, trial: Trial, spared: Sequence[str]) -> Trial:
        """The replacements may use up the gain, but no more."""
        if not trial.plan.nodes:
            return trial
        if self._gain(trial := self._ground.rehearsed(trial, spared)) <= 0:
            return self._keep(
                trial, "saving_would_not_hold", "the saving would not hold under kube-scheduler's own placement"
            )
        bundle = trial.bundle(self._usd_per_eviction)
        leeway = 1 + min(self._gain(trial), bundle.surplus(self._usd_per_eviction)) / max(trial.plan.usd_per_hour, 1e-9)
        guarded = [no_dearer_than(each, each.usd_per_hour * leeway, self._ground.catalog) for each in trial.plan.nodes]
        nodes = tuple(filter(None, guarded))
        if len(nodes) < len(guarded):
            return self._keep(
                trial, "too_few_types", "too few cheaper instance types are left for the pool's minValues"
            )
        single_spot = [each.capacity_type for each in bundle.targets] == [names.SPOT]
        if single_spot and any(
            each.capacity_type == names.SPOT and listed_types(each) < _SPOT_CHOICES for each in nodes
        ):
            return self._keep(
                trial, "too_few_spot_types", f"fewer than {_SPOT_CHOICES} cheaper spot instance types suit its pods"
            )
        return Trial(trial.targets, replace(trial.plan, nodes=nodes))

    def _keep(self, trial: Trial, code: SearchCode, why: str) -> Trial:
        self._ground.keep(trial.targets, code, why)
        return _NOTHING

    def _gain(self, trial: Trial) -> float:
        return self._gain_from(trial.targets, trial.saving)

    def _gain_from(self, targets: Sequence[Candidate], saving: float) -> float:
        """Rounded, so that a swap at the same price never counts as a saving."""
        return round(saving - (self._hurdle(targets) if targets else 0), 6)

    def _hurdle(self, targets: Sequence[Candidate]) -> float:
        return max(self._usd_per_eviction * sum(each.eviction_cost for each in targets), self._least_saving)


def _urgency(target: Candidate) -> float:
    """Its price, over how long its drain will use the budget: replicas that share a node leave one at a time."""
    return target.usd_per_hour / (_TURNS_AROUND_A_DRAIN + max(map(len, target.pods.values()), default=0))


def _is_spot_for_spot(trial: Trial) -> bool:
    bought = {each.capacity_type for each in trial.plan.nodes}
    return names.SPOT in bought and all(each.capacity_type == names.SPOT for each in trial.targets)


def _climb(gain: Callable[[int], float], starts: Sequence[int], longest: int, tries: int) -> None:
    """Tries counts near the one with the highest gain so far."""
    tried, step = {count: gain(count) for count in starts}, math.ceil(starts[0] / 4)
    while len(tried) < tries:
        best = max(tried, key=lambda count: (tried[count], -count))
        near = (min(max(best + offset, 1), longest) for offset in (step, -step, 2 * step, -2 * step))
        if count := next((each for each in near if each not in tried), None):
            tried[count] = gain(count)
        elif step > 1:
            step //= 2
        else:
            break
