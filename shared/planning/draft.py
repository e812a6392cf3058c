"""A plan while it is being made: the board, the nodes bought so far, and which pod went where."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from shared.planning.blueprints import Blueprint
from shared.planning.board import Board
from shared.planning.columns import Amounts, Mask
from shared.planning.demand import Demand
from shared.planning.market import Budget
from shared.planning.placement import Assignment, Style, place, place_all


@dataclass(frozen=True, eq=False)
class Purchase:
    blueprint: Blueprint
    offering: int
    room: Amounts  # that it had on the board, when empty
    essential: tuple[int, ...]  # the types that its claim cannot do without
    charge: Amounts  # what those take from the pool's limits
    pinned: frozenset[str]
    keeps_slack: bool  # its spare room is what lets kube-scheduler place the pods in its own way
    min_values_relaxed: bool

    def essential_offerings(self) -> Mask | list[int]:
        """Those that the cap must not trim from its claim."""
        pool = self.blueprint.pool
        if self.min_values_relaxed or not pool.min_values:
            return [self.offering]
        return pool.offerings & np.isin(pool.market.columns.type_of, self.essential)


@dataclass
class Draft:
    board: Board
    budget: Budget
    purchases: dict[int, Purchase] = field(default_factory=dict)  # by their place on the board
    pods: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    guests: defaultdict[int, dict[Demand, int]] = field(default_factory=lambda: defaultdict(dict))

    def load(self, node: int) -> Amounts:
        """What the pods of a new node take."""
        return self.purchases[node].room - self.board.free[:, node]

    def settle(self, assignment: Assignment) -> None:
        """Names the pods of an assignment that is on the board already."""
        for demand, counts in assignment.items():
            nodes = np.flatnonzero(counts)
            for node, count in zip(nodes.tolist(), counts[nodes].astype(np.intp).tolist(), strict=True):
                self.pods[node] += demand.take(count)
                self.guests[node][demand] = self.guests[node].get(demand, 0) + count

    def fill_gaps(self, demands: Sequence[Demand]) -> bool:
        """Seats waiting pods wherever there is room. Says whether any found some."""
        roomiest = self.board.free[:, self.board.open].max(axis=1, initial=0)
        waiting = [(each, len(each.pods)) for each in demands if each.pods and (each.vector <= roomiest).all()]
        assignment = place_all(self.board, waiting, partial(place, style=Style.FIRST_FIT))
        self.settle(assignment)
        return bool(assignment)
