"""The few offerings that a purchase has to look at: those that no cheaper one can stand in for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shared.planning.blueprints import Blueprint, Pool
from shared.planning.board import Site
from shared.planning.columns import Amounts, Indices, Mask
from shared.planning.demand import Demand, keys_of
from shared.planning.market import Budget
from shared.planning.rules import NodeRules


@dataclass(frozen=True)
class Round:
    """One try at buying: from which pools, and on what terms."""

    pools: Sequence[Pool]
    reserved: bool  # only reserved offerings, or only the others
    soft_taints: bool  # whether PreferNoSchedule keeps pods away
    min_values: bool = True


@dataclass(frozen=True)
class Candidates:
    """Each array has one row for each candidate. The cheapest comes first."""

    blueprints: Sequence[Blueprint]
    offering: Indices
    cost: Amounts
    room: Amounts  # by resource
    capacity: Amounts  # by limited resource
    selected: Mask  # by demand: whether its rules allow the candidate, whatever its size
    takes: Mask  # by demand: whether one such pod fits as well

    def site(self, candidate: int) -> Site:
        return self.blueprints[candidate].site(int(self.offering[candidate]))

    def pool(self, candidate: int) -> Pool:
        return self.blueprints[candidate].pool

    def reservation(self, candidate: int) -> str:
        return str(self.pool(candidate).market.columns.offerings[self.offering[candidate]].reservation)

    def affordable(self, budget: Budget, share: float = 1) -> Amounts:
        """How many of each the limits, the cap and reservations allow, out of that share of what is left of them."""
        headroom = np.array([budget.headroom[each.pool.name] for each in self.blueprints])
        with np.errstate(divide="ignore", invalid="ignore"):
            most = np.fmin.reduce(headroom / self.capacity, axis=1, initial=np.inf)
        if budget.cap:
            most = np.minimum(most, budget.cap.how_many(budget.cap.charges[self.offering]))
        shared = np.floor(np.maximum(most * share, np.minimum(most, 1)))
        if not budget.slots:
            return np.asarray(shared)
        slots = [budget.slots.get(self.reservation(each), np.inf) for each in range(len(shared))]
        return np.asarray(np.minimum(shared, slots))


def candidates_for(demands: Sequence[Demand], terms: Round, budget: Budget) -> Candidates | None:
    market = terms.pools[0].market
    requests = np.array([demand.alone for demand in demands])
    everything = np.array([len(demand.pods) for demand in demands]) @ requests
    keys = sorted(keys_of(demands))
    places = {rules: place for place, rules in enumerate(dict.fromkeys(demand.rules for demand in demands))}

    blueprints: list[Blueprint] = []
    parts = []
    for pool in terms.pools:
        welcome = [rules for rules in places if not rules.untolerated(pool.taints, soft=terms.soft_taints)]
        for_sale = pool.offerings & market.on_sale & (market.columns.reserved == terms.reserved)
        for_sale &= budget.affordable(pool.market, pool.name)
        for blueprint in dict.fromkeys(each for rules in welcome for each in pool.blueprints_for(rules, keys)):
            selections = [blueprint.selected_by(rules) for rules in welcome]
            distinct = np.array(list({id(mask): mask for mask in selections}.values()))
            possible = for_sale & distinct.any(axis=0) & blueprint.holding(requests.min(axis=0))
            for peers in _by_domain(blueprint, possible, keys):
                kept = peers if terms.reserved else _undominated(blueprint, peers, distinct, everything, budget)
                selected = np.zeros((len(kept), len(places)), np.bool_)
                selected[:, [places[rules] for rules in welcome]] = np.array([mask[kept] for mask in selections]).T
                blueprints += [blueprint] * len(kept)
                capacity = pool.market.capacity[market.columns.type_of[kept]]
                parts.append((kept, blueprint.room[:, kept].T, capacity, selected))
    if not blueprints:
        return None

    offering, room, capacity, selected = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(market.columns.cost[offering], kind="stable")
    offering, room, selected = (
        offering[order],
        room[order],
        selected[order][:, [places[each.rules] for each in demands]],
    )
    takes = selected.copy()
    for resource in range(len(market.resources)):
        takes &= room[:, resource, None] >= requests[:, resource]
    in_order = [blueprints[each] for each in order.tolist()]
    return Candidates(in_order, offering, market.columns.cost[offering], room, capacity[order], selected, takes)


def _by_domain(blueprint: Blueprint, possible: Mask, keys: Sequence[str]) -> Iterator[Indices]:
    """An offering can stand in only for one in the same topology domains."""
    offerings = np.flatnonzero(possible)
    domain = np.zeros(len(offerings), np.intp)
    for key in keys:
        column = blueprint.label(key)
        domain = np.unique(domain * len(column.values) + column.codes[offerings], return_inverse=True)[1]
    return (offerings[domain == each] for each in range(domain.max(initial=-1) + 1))


def _undominated(blueprint: Blueprint, rest: Indices, selected: Mask, everything: Amounts, budget: Budget) -> Indices:
    """An offering goes if one that costs no more has as much room, suits the same pods and uses no more of a limit."""
    market, limited = blueprint.pool.market, np.isfinite(budget.headroom[blueprint.pool.name])
    useful_room = np.minimum(blueprint.room[:, rest], everything[:, None])
    charge = market.capacity[:, limited][market.columns.type_of[rest]].T
    capped = budget.cap.charges[rest][:, np.isfinite(budget.cap.left)].T if budget.cap else charge[:0]
    merits = np.vstack([useful_room, -charge, -capped])
    suits = np.packbits(selected[:, rest], axis=0)
    kept = []
    while len(rest):
        kept.append(rest[0])
        better = (merits > merits[:, :1]).any(axis=0) | (suits & ~suits[:, :1]).any(axis=0)
        rest, merits, suits = rest[better], merits.compress(better, axis=1), suits.compress(better, axis=1)
    return np.array(kept, np.intp)


def launchable_offerings(
    demand: Demand, rules: NodeRules, pools: Sequence[Pool], budget: Budget
) -> Iterator[tuple[Blueprint, Mask]]:
    """All that could be launched for one such pod, if no other pod mattered."""
    for pool in pools:
        market = pool.market
        if rules.untolerated(pool.taints):
            continue
        for_sale = pool.offerings & market.on_sale & budget.affordable(market, pool.name)
        for blueprint in pool.blueprints_for(rules, demand.keys):
            if (offerings := for_sale & blueprint.selected_by(rules) & blueprint.holding(demand.alone)).any():
                yield blueprint, offerings
