"""The few offerings that packing has to look at: those that no cheaper one can stand in for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shared.planning.blueprints import Blueprint, Pool
from shared.planning.columns import Amounts, Indices, Mask
from shared.planning.demand import Demand, as_matrix
from shared.planning.rules import NodeRules


@dataclass(frozen=True)
class Candidates:
    """Each array has one row for each candidate."""

    blueprints: Sequence[Blueprint]
    offering: Indices
    pool: Indices  # its place among the pools that were asked
    cost: Amounts
    room: Amounts  # by resource
    capacity: Amounts  # by limited resource
    takes: Mask  # by demand: whether one such pod could run there


def candidates_for(demands: Sequence[Demand], pools: Sequence[Pool], *, soft_taints: bool) -> Candidates | None:
    market = pools[0].market
    requests = as_matrix([demand.requests for demand in demands], market.resources)
    everything = np.array([len(demand.pods) for demand in demands]) @ requests
    places = {rules: place for place, rules in enumerate(dict.fromkeys(demand.rules for demand in demands))}
    rules_of_demand = [places[demand.rules] for demand in demands]

    blueprints: list[Blueprint] = []
    parts = []
    for place, pool in enumerate(pools):
        welcome = [rules for rules in places if not rules.untolerated(pool.taints, soft=soft_taints)]
        for blueprint in dict.fromkeys(each for rules in welcome for each in pool.blueprints_for(rules)):
            kept = _undominated(blueprint, welcome, requests.min(axis=0), everything)
            selected = np.zeros((len(kept), len(places)), np.bool_)
            for rules in welcome:
                selected[:, places[rules]] = blueprint.selected_by(rules)[kept]
            blueprints += [blueprint] * len(kept)
            parts.append((kept, np.full(len(kept), place), blueprint.room[:, kept].T, selected[:, rules_of_demand]))
    if not blueprints:
        return None

    offering, pool_of, room, takes = map(np.concatenate, zip(*parts, strict=True))
    for resource in range(len(market.resources)):
        takes &= room[:, resource, None] >= requests[:, resource]
    capacity = market.capacity[market.columns.type_of[offering]]
    return Candidates(blueprints, offering, pool_of, market.columns.cost[offering], room, capacity, takes)


def _undominated(blueprint: Blueprint, welcome: Sequence[NodeRules], least: Amounts, everything: Amounts) -> Indices:
    """An offering goes if one that costs no more has as much room, suits the same pods and uses no more of a limit."""
    pool, market = blueprint.pool, blueprint.pool.market
    selections = {id(mask): mask for mask in map(blueprint.selected_by, welcome)}
    selected = np.array(list(selections.values()))
    within_limits = market.types_within(pool.headroom)[market.columns.type_of]
    rest = np.flatnonzero(
        pool.offerings & market.on_sale & within_limits & selected.any(axis=0) & blueprint.holding(least)
    )

    useful_room = np.minimum(blueprint.room[:, rest], everything[:, None])
    charge = market.capacity[:, np.isfinite(pool.headroom)][market.columns.type_of[rest]].T
    merits = np.vstack([useful_room, -charge])
    suits = np.packbits(selected[:, rest], axis=0)
    kept = []
    while len(rest):
        kept.append(rest[0])
        better = (merits > merits[:, :1]).any(axis=0) | (suits & ~suits[:, :1]).any(axis=0)
        rest, merits, suits = rest[better], merits.compress(better, axis=1), suits.compress(better, axis=1)
    return np.array(kept, np.intp)
