"""Buys nodes from pools of equal weight.

Designs are only estimates. A node is bought once pods have really been placed on it, so a poor estimate can cost money
but cannot break a rule. What a design leaves over is bought for in the next turn.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from shared.planning.alternatives import Cargo, with_enough_types
from shared.planning.apportioning import apportion
from shared.planning.board import Board
from shared.planning.candidates import Candidates, Round, candidates_for
from shared.planning.columns import Amounts, Indices
from shared.planning.demand import Demand, keys_of
from shared.planning.draft import Draft, Purchase
from shared.planning.lots import lots_of, rows_for
from shared.planning.market import Budget
from shared.planning.openings import openings_for
from shared.planning.placement import Assignment, Style, place, place_all, unplaced
from shared.planning.rehearsal import Effort, choose_design
from shared.planning.rules import NodeRules
from shared.planning.sizing import Caution, Lot, Sizing

_UNDER_LIMITS = Caution(0.5)


def buy(draft: Draft, demands: Sequence[Demand], terms: Round, effort: Effort) -> None:
    """Goes on until no node of these pools would place another pod."""
    while demands := [each for each in demands if each.pods]:
        candidates = candidates_for(demands, terms, draft.budget)
        if candidates is None or not _Buyer(draft, demands, candidates, terms, effort).take_turn():
            return


class _Asks(NamedTuple):
    """What some pods, between them, ask of a node's labels."""

    rules: frozenset[NodeRules]
    keys: frozenset[str]

    @classmethod
    def of(cls, demands: Collection[Demand]) -> "_Asks":
        return cls(frozenset(each.rules for each in demands), keys_of(demands))


class _Buyer:
    def __init__(
        self, draft: Draft, demands: Sequence[Demand], candidates: Candidates, terms: Round, effort: Effort
    ) -> None:
        self._draft, self._demands, self._candidates, self._terms, self._effort = (
            draft,
            demands,
            candidates,
            terms,
            effort,
        )

    def take_turn(self) -> bool:
        """Says whether anything was bought."""
        wanted = np.asarray(self._candidates.takes.any(axis=0))
        bought = [self._buy_lot(lot) for lot in lots_of(self._demands, self._candidates, wanted)]
        return any(bought) or any([self._buy_singly(each) for each in np.flatnonzero(wanted).tolist()])  # noqa: C419

    def _buy_lot(self, lot: Lot) -> bool:
        parts, wanted = apportion(lot, self._draft.board, self._candidates, self._rows(lot))
        parts = [part for part in parts if len(part.rows)]
        if not parts:
            return False
        design = choose_design(parts, wanted, self._draft.board, self._candidates, self._effort)
        if not self._within_budget(design):
            design = self._limited_design(parts, design)
        return self._open(design, wanted)

    def _buy_singly(self, column: int) -> bool:
        """The last resort, where estimates fail: the cheapest node on which one such pod may run."""
        demand, candidates = self._demands[column], self._candidates
        rows = np.flatnonzero(candidates.takes[:, column] & (candidates.affordable(self._draft.budget) > 0))
        if not (demand.pods and len(rows)):
            return False
        trial = self._draft.board.extended([candidates.site(each) for each in rows.tolist()])
        allowed = openings_for(trial, demand, trial.fitting(demand)).for_one_pod() > 0
        return any(self._open([row], {demand: 1}) for row in rows[allowed[-len(rows) :]].tolist())

    def _rows(self, lot: Lot) -> Indices:
        candidates, need = self._candidates, lot.counts @ np.array([each.alone for each in lot.demands])
        rows, asks = rows_for(lot, candidates), _Asks.of(lot.demands)
        rows = rows[candidates.affordable(self._draft.budget)[rows] > 0]

        def has_enough_peers(row: int) -> bool:
            cargo = self._cargo(row, np.minimum(candidates.room[row], need), asks)
            return bool(with_enough_types(cargo, self._draft.budget))

        if self._terms.min_values and any(pool.min_values for pool in self._terms.pools):
            return np.array(list(filter(has_enough_peers, rows.tolist())), np.intp)
        return rows

    def _within_budget(self, design: Sequence[int]) -> bool:
        budget = self._draft.budget.copy()
        return all(self._spend(budget, each) for each in design)

    def _spend(self, budget: Budget, candidate: int) -> bool:
        candidates = self._candidates
        pool, offerings = candidates.pool(candidate).name, [int(candidates.offering[candidate])]
        return budget.spend(pool, candidates.capacity[candidate], candidates.reservation(candidate), offerings)

    def _limited_design(self, parts: Sequence[Sizing], ideal: Sequence[int]) -> list[int]:
        """Uses up the pools that would have been best. Others of the same weight get their turn with what is left."""
        candidates, budget, design = self._candidates, self._draft.budget.copy(), []
        best_pools = {candidates.pool(each) for each in ideal}
        in_best = np.array([each.pool in best_pools for each in candidates.blueprints])
        for done, part in enumerate(parts):
            affordable = np.where(in_best, candidates.affordable(budget, share=1 / (len(parts) - done)), 0)
            design += [each for each in part.within(affordable, _UNDER_LIMITS) if self._spend(budget, each)]
        return design

    def _open(self, design: Sequence[int], wanted: Mapping[Demand, int]) -> bool:
        """Places the pods on the design, and buys the nodes that got some."""
        draft, first, asks = self._draft, len(self._draft.board), _Asks.of(wanted)
        while design:
            board, assignment = self._best_placement(design, wanted)
            budget, complete = draft.budget.copy(), len(design) > 1 and not any(unplaced(wanted, assignment))
            purchases = {
                first + offset: purchase
                for offset, candidate in enumerate(design)
                if (purchase := self._purchase(candidate, board, first + offset, asks, budget, complete))
            }
            if len(purchases) == len(design):
                for node, purchase in purchases.items():  # other pods could rule out the types that minValues needs
                    board.open[node] = not purchase.blueprint.pool.min_values
                draft.board, draft.budget = board, budget
                draft.purchases |= purchases
                draft.settle(assignment)
                draft.fill_gaps(self._demands)
                return True
            design = [design[node - first] for node in purchases]
        return False

    def _best_placement(self, design: Sequence[int], wanted: Mapping[Demand, int]) -> tuple[Board, Assignment]:
        """Evenly if that works, since it leaves every node its share of the slack."""
        empty, tries = self._draft.board.extended([self._candidates.site(each) for each in design]), []
        for style in (Style.EVEN, Style.FIRST_FIT):
            board = empty.copy()
            assignment = place_all(board, wanted.items(), partial(place, style=style))
            if not any(unplaced(wanted, assignment)):
                return board, assignment
            tries.append((board, assignment))
        scale = np.maximum(empty.allocatable[:2].sum(axis=1), 1)
        return min(tries, key=lambda each: float((each[0].free[:2].sum(axis=1) / scale).sum()))

    def _purchase(
        self, candidate: int, board: Board, node: int, asks: _Asks, budget: Budget, keeps_slack: bool
    ) -> Purchase | None:
        candidates, pool = self._candidates, self._candidates.pool(candidate)
        load = candidates.room[candidate] - board.free[:, node]
        if not load.any():
            return None
        cargo = self._cargo(candidate, load, asks)
        found = with_enough_types(cargo, budget)
        if not found and self._terms.min_values:
            return None
        cargo, essential = found or (cargo, (int(pool.market.columns.type_of[cargo.offering]),))
        charge = pool.market.capacity[list(essential)].max(axis=0)
        room = candidates.room[candidate]
        bought = Purchase(
            cargo.blueprint, cargo.offering, room, essential, charge, cargo.pinned, keeps_slack, not found
        )
        affordable = budget.spend(pool.name, charge, candidates.reservation(candidate), bought.essential_offerings())
        return bought if affordable else None

    def _cargo(self, candidate: int, load: Amounts, asks: _Asks) -> Cargo:
        return Cargo(self._candidates.blueprints[candidate], int(self._candidates.offering[candidate]), load, *asks)
