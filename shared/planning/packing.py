"""Chooses new nodes by value for money.

Each round prices the resources, fills every candidate that can take the most valuable waiting pod, and buys the one
whose pods are worth the most for each dollar. The large pods thus go first, and the small ones fill the gaps.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shared.planning.alternatives import Cargo, with_enough_types
from shared.planning.blueprints import Pool
from shared.planning.candidates import Candidates, candidates_for
from shared.planning.columns import Amounts, Indices, Mask
from shared.planning.demand import Demand, as_matrix
from shared.planning.filling import fill
from shared.planning.prices import resource_prices

_NEARLY = 1.01  # among choices this close in cost, fewer nodes win: disks, addresses and agents cost per node
_ROUND_SHARE = 1 / 8  # of the waiting pods' worth that one round may place, so that rounds grow with its logarithm
_ROUND_DECLINE = 0.95  # a round ends once its nodes are this much worse than its first
_CELLS_PER_ROUND = 20_000  # candidates times demands
_FEWEST_TRIED = 32
_LIMIT_SURCHARGES = (0.02, 0.2, 2, 100)  # what using up a whole limit costs, as a multiple of the bill


@dataclass(frozen=True)
class PackedNode:
    cargo: Cargo
    essential: tuple[int, ...]  # the types that its claim cannot do without
    charge: Amounts  # what those take from the pool's limits


def pack(demands: Sequence[Demand], pools: Sequence[Pool], *, soft_taints: bool) -> list[PackedNode]:
    """Nodes from pools of equal weight, for as many of the pods as those can take. Changes none of its arguments."""
    candidates = candidates_for(demands, pools, soft_taints=soft_taints)
    if candidates is None:
        return []
    fleets = [_Packer(demands, pools, candidates, candidates.cost).run()]

    # The cheapest nodes may use up a limit that others would stay under, so put a rising price on the limit itself.
    headroom = np.array([pool.headroom for pool in pools])[candidates.pool]
    share_of_limit = (candidates.capacity / np.maximum(headroom, 1)).max(axis=1, initial=0)
    placeable = sum(len(demands[each].pods) for each in np.flatnonzero(candidates.takes.any(axis=0)).tolist())
    for surcharge in _LIMIT_SURCHARGES:
        if _pods(fleets[-1]) == placeable or not share_of_limit.any():
            break
        whole_bill = _cost(fleets[0]) * placeable / max(_pods(fleets[0]), 1)
        fleets.append(
            _Packer(demands, pools, candidates, candidates.cost + surcharge * whole_bill * share_of_limit).run()
        )
    return _best(fleets)


def _pods(fleet: Sequence[PackedNode]) -> int:
    return sum(count for node in fleet for _, count in node.cargo.pods)


def _cost(fleet: Sequence[PackedNode]) -> float:
    return sum(node.cargo.cost for node in fleet)


def _best(fleets: list[list[PackedNode]]) -> list[PackedNode]:
    most = max(map(_pods, fleets))
    fullest = [fleet for fleet in fleets if _pods(fleet) == most]
    least = min(map(_cost, fullest))
    return min((each for each in fullest if _cost(each) <= least * _NEARLY), key=lambda each: (len(each), _cost(each)))


class _Packer:
    def __init__(self, demands: Sequence[Demand], pools: Sequence[Pool], candidates: Candidates, cost: Amounts) -> None:
        self._demands = demands
        self._candidates = candidates
        self._cost = cost
        self._requests = as_matrix([demand.requests for demand in demands], pools[0].market.resources)
        self._takes = candidates.takes.copy()
        self._left = np.array([len(demand.pods) for demand in demands], np.float64)
        self._headroom = np.array([pool.headroom for pool in pools])
        self._fleet: list[PackedNode] = []

    def run(self) -> list[PackedNode]:
        # Good value to the end can leave an awkward rest, so wherever one node could finish the job, that is kept too.
        endings = []
        while self._drop_hopeless():
            everything = self._smallest_holding(self._left)
            if everything is not None and (last := self._node(everything, self._left)):
                endings.append([*self._fleet, last])
                if self._left.sum() == 1:
                    break
            self._round()
        return _best([*endings, self._fleet])

    def _affordable(self) -> Mask:
        return np.asarray((self._candidates.capacity <= self._headroom[self._candidates.pool]).all(axis=1))

    def _drop_hopeless(self) -> bool:
        """Gives up on the pods that no candidate can take any more. Says whether others are left."""
        self._takes[~self._affordable()] = False
        self._left[~self._takes.any(axis=0)] = 0
        return bool(self._left.any())

    def _round(self) -> None:
        worth, promise = self._appraise()
        order = np.flatnonzero(self._left)
        order = order[np.argsort(-worth[order], kind="stable")]

        tried = np.flatnonzero(self._takes[:, order[0]])
        tried = tried[np.argsort(-promise[tried], kind="stable")[: max(_FEWEST_TRIED, _CELLS_PER_ROUND // len(order))]]
        fills = self._fill(tried, order)
        value = fills @ worth
        value_for_money = value / self._cost[tried]
        good = np.flatnonzero(value_for_money * _NEARLY >= value_for_money.max())
        best = max(good, key=lambda each: (value[each], value_for_money[each]))

        candidate, counts = int(tried[best]), fills[best]
        stop_at = (self._left @ worth) * (1 - _ROUND_SHARE)
        while self._buy(candidate, counts, order) and self._left @ worth - value[best] >= stop_at:
            if not self._affordable()[candidate]:
                break
            if (counts > self._left).any():
                counts = self._fill(np.array([candidate]), order)[0]
                if counts @ worth < value[best] * _ROUND_DECLINE:
                    break

    def _appraise(self) -> tuple[Amounts, Amounts]:
        """What a pod of each demand is worth, and the most value for money that each candidate could give."""
        needed = self._left @ self._requests
        useful = self._takes[:, self._left > 0].any(axis=1)
        room = np.minimum(self._candidates.room, needed)
        prices = resource_prices(room[useful], self._cost[useful], needed)
        promise = room @ prices / self._cost
        # A pod that only poor bargains can take is worth that much more.
        best_bargain = (self._takes * promise[:, None]).max(axis=0)
        worth = np.divide(self._requests @ prices, best_bargain, out=np.zeros(len(self._left)), where=self._left > 0)
        return worth, promise

    def _fill(self, candidates: Indices, order: Indices) -> Amounts:
        waiting = self._takes[candidates][:, order] * self._left[order]
        counts = np.zeros((len(candidates), len(self._left)))
        counts[:, order] = fill(self._candidates.room[candidates], waiting, self._requests[order])
        return counts

    def _smallest_holding(self, counts: Amounts) -> int | None:
        roomy = (self._candidates.room >= counts @ self._requests).all(axis=1)
        holding = np.flatnonzero(roomy & self._affordable() & self._takes[:, counts > 0].all(axis=1))
        return int(holding[self._cost[holding].argmin()]) if len(holding) else None

    def _buy(self, filled: int, counts: Amounts, order: Indices) -> bool:
        """Buys the cheapest node for these pods or, if `minValues` needs more types than hold them, for fewer."""
        while True:
            smallest = self._smallest_holding(counts)
            candidate = filled if smallest is None else smallest
            if node := self._node(candidate, counts):
                self._fleet.append(node)
                self._left -= counts
                self._headroom[self._candidates.pool[candidate]] -= node.charge
                return True
            if counts.sum() == 1:
                self._bar_short_of_types(candidate, int(counts.argmax()))
                return False
            running = np.minimum(np.cumsum(counts[order]), counts.sum() * 3 // 4)
            counts = np.zeros_like(counts)
            counts[order] = np.diff(running, prepend=0)

    def _bar_short_of_types(self, candidate: int, failed: int) -> None:
        """Bars the failed demand from the candidate's blueprint, and with it all others that would fail there alone."""
        blueprint = self._candidates.blueprints[candidate]
        own = np.array([each is blueprint for each in self._candidates.blueprints])
        self._takes[own, failed] = False
        usable = own & self._affordable()
        for demand in np.flatnonzero(self._takes[usable].any(axis=0) & (self._left > 0)):
            one_pod = (np.arange(len(self._left)) == demand).astype(np.float64)
            if not self._node(int((usable & self._takes[:, demand]).argmax()), one_pod):
                self._takes[own, demand] = False

    def _node(self, candidate: int, counts: Amounts) -> PackedNode | None:
        blueprint = self._candidates.blueprints[candidate]
        pods = tuple((self._demands[each], int(counts[each])) for each in np.flatnonzero(counts).tolist())
        cargo = Cargo(blueprint, int(self._candidates.offering[candidate]), pods)
        found = with_enough_types(cargo, self._headroom[self._candidates.pool[candidate]])
        if found is None:
            return None
        cargo, essential = found
        return PackedNode(cargo, essential, blueprint.pool.market.capacity[list(essential)].max(axis=0))
