"""Estimates the nodes that a set of pods needs, without placing any.

kube-scheduler deals each workload out over all the nodes that are open, so each node gets the same mix. A fleet of
one type, matched to that mix, therefore packs well in any order, where a cleverly mixed fleet falls apart. So a design
is some nodes of one type and a smaller one for the rest. A rehearsal tells how far a second type may be mixed in.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shared.planning.candidates import Candidates
from shared.planning.columns import Amounts, Indices
from shared.planning.demand import Demand

NEARLY = 1.01  # among choices this close in cost, fewer nodes win: disks, addresses and agents cost per node
_EVEN_FLEET_PREMIUM = 1.03  # a small node among large ones fills up early, and is then no host for a pod that needs one
_SHORTLIST = 16
_SLACK = 1e-9


@dataclass(frozen=True)
class Caution:
    rounding: float  # 0: pods fill nodes like a liquid. 1: each pod takes a whole fraction of a node, as if alone on it
    margin: float = 0  # more room on top, as a share
    runner_up: int = 0  # take the type that comes this many places behind the best
    blend: float = 0  # how much of a spare resource to give up, by swapping nodes for a type that has less of it


@dataclass(frozen=True)
class Lot:
    """Pods to be bought for together."""

    demands: Sequence[Demand]
    columns: Indices  # their places in the candidates' arrays
    counts: Amounts
    most_nodes: float = np.inf  # pods that must share hosts cannot use more


class Sizing:
    def __init__(self, lot: Lot, candidates: Candidates, rows: Indices) -> None:
        present = np.flatnonzero(lot.counts)
        demands, counts = [lot.demands[each] for each in present.tolist()], lot.counts[present]
        requests = np.array([each.vector for each in demands])
        takes = candidates.takes[rows][:, lot.columns[present]]
        useful = takes.any(axis=1)
        self.rows, takes = rows[useful], takes[useful]
        self.cost, self._room, self._most_nodes = candidates.cost[self.rows], candidates.room[self.rows], lot.most_nodes
        self.need: Amounts = counts @ requests

        # Each figure is for the pods that the candidate takes, which are this share of the lot.
        weight = counts * (requests / np.maximum(self.need, 1)).max(axis=1)
        self.whole, self._share = takes.all(axis=1), takes @ weight / weight.sum()
        taken = takes * counts
        with np.errstate(divide="ignore", invalid="ignore"):
            self._liquid = np.nan_to_num(taken @ requests / self._room)
            self._rounded = np.column_stack(
                [
                    np.nansum(taken / np.floor(self._room[:, resource, None] / requests[:, resource]), axis=1)
                    for resource in range(requests.shape[1])
                ]
            )
        per_host = np.array([each.per_host for each in demands])
        capped = np.isfinite(per_host)
        self._capped = counts[capped], per_host[capped], requests[capped]
        self.hosts = float(np.ceil(counts[capped] / per_host[capped]).max(initial=1))

    def nodes_needed(self, caution: Caution) -> Amounts:
        """By candidate, in fractions of a node."""
        liquid = self._liquid.max(axis=1)
        blended = (self._liquid + caution.rounding * (self._rounded - self._liquid)).max(axis=1) * (1 + caution.margin)
        # On a single node, the order of the pods cannot matter.
        return np.asarray(np.where(liquid <= 1, liquid, blended) - _SLACK)

    def design(self, caution: Caution) -> list[int]:
        """Candidates, one for each node. Empty if none takes every pod."""
        needed, whole = self.nodes_needed(caution), np.flatnonzero(self.whole)
        if not len(whole):
            return []
        nodes = np.maximum(np.ceil(needed), self.hosts)
        if (nodes[whole] > self._most_nodes).all():
            return [int(self.rows[whole[needed[whole].argmin()]])] * int(self._most_nodes)
        whole = whole[nodes[whole] <= self._most_nodes]
        thrifty, even = (whole[np.argsort((each * self.cost)[whole], kind="stable")] for each in (needed, nodes))
        bulk = np.unique(np.concatenate([thrifty[:_SHORTLIST], even[: _SHORTLIST // 4]]))

        full, tail, tails, cost = self._with_tails(bulk, needed)
        alike = nodes[bulk] * self.cost[bulk] <= cost
        tail, tails = np.where(alike, bulk, tail), np.where(alike, nodes[bulk] - full, tails)
        cost = np.minimum(cost, nodes[bulk] * self.cost[bulk])
        for _ in range(min(caution.runner_up, len(bulk) - 1) + 1):
            good = np.flatnonzero(cost <= cost.min() * NEARLY)
            best = min(good.tolist(), key=lambda each: (full[each] + tails[each], cost[each]))
            cost[best] = np.inf
        fleet = [int(bulk[best])] * int(full[best]) + [int(tail[best])] * int(tails[best])
        return [int(self.rows[each]) for each in self._blended(fleet, caution.blend)]

    def within(self, affordable: Amounts, caution: Caution) -> list[int]:
        """As much of the lot as these numbers of nodes can hold, for when limits rule out the design."""
        needed = self.nodes_needed(caution)
        nodes = np.minimum(np.minimum(np.maximum(np.ceil(needed), self.hosts), affordable[self.rows]), self._most_nodes)
        held = self._share * np.minimum(nodes / np.maximum(needed, self.hosts if self.hosts > 1 else _SLACK), 1)
        if not held.any():
            return []
        fullest = np.flatnonzero(held >= (held.max() / NEARLY if held.max() < 1 - _SLACK else 1 - _SLACK))
        best = fullest[(nodes * self.cost)[fullest].argmin()]
        return [int(self.rows[best])] * int(nodes[best])

    def least_cost(self) -> float:
        """Of a fleet for the whole lot, as a quick guess. Infinite if no candidate takes every pod."""
        nodes = np.maximum(self.nodes_needed(Caution(0.5)), self.hosts)
        return float((nodes * self.cost)[self.whole].min(initial=np.inf))

    def _blended(self, fleet: list[int], share: float) -> list[int]:
        if not share:
            return fleet
        asked, bulk = self.need > 0, fleet[0]
        room, need = self._room[:, asked], self.need[asked]
        total = room[fleet].sum(axis=0)
        spare = total - need * (total / need).min()
        loss = room[bulk] - room
        with np.errstate(divide="ignore", invalid="ignore"):
            swaps = np.where(loss > 0, spare / loss, np.inf).min(axis=1)
        swaps = np.floor(np.minimum(swaps * share, fleet.count(bulk))) * self.whole
        leaner = int((swaps * (self.cost[bulk] - self.cost)).argmax())
        count = int(swaps[leaner]) if self.cost[leaner] < self.cost[bulk] else 0
        return [*fleet[count:], *[leaner] * count]

    def _with_tails(self, bulk: Indices, needed: Amounts) -> tuple[Amounts, Indices, Amounts, Amounts]:
        """For each bulk type: how many full nodes, which type for the rest, how many of that, and the cost."""
        full = np.floor(needed[bulk])
        rest = 1 - full / np.maximum(needed[bulk], _SLACK)
        tails = np.maximum(self.hosts - full, 1)
        holds = self._share * np.minimum(tails[:, None] / np.maximum(needed, _SLACK), 1) >= rest[:, None] - _SLACK

        counts, per_host, requests = self._capped
        homeless = np.ceil(np.maximum(counts - full[:, None] * per_host, 0) / tails[:, None]) @ requests
        holds &= (self._room >= homeless[:, None, :]).all(axis=2)
        tail = holds.argmax(axis=1)  # the cheapest comes first
        cost = np.where(holds.any(axis=1), full * self.cost[bulk] + tails * self.cost[tail], np.inf)
        return full, tail, tails, cost * np.where((tails > 1) & (full > 0), _EVEN_FLEET_PREMIUM, 1)
