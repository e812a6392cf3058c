"""Finds room on the nodes that run already or are on their way."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from shared.model import names
from shared.planning.board import Board, NodeColumns
from shared.planning.columns import Amounts, as_matrix, sums_by
from shared.planning.demand import ATTACHMENTS, Demand
from shared.planning.placement import Assignment, Style, place, place_all
from shared.planning.problem import ExistingNode, Problem
from shared.planning.rules import matchable_labels, rules_of
from shared.planning.topology import Tally, Topology

NO_LIMIT = 2.0**40


def in_seating_order(nodes: Iterable[ExistingNode]) -> list[ExistingNode]:
    return sorted(nodes, key=lambda node: (node.in_flight, node.name))


def board_of(
    problem: Problem, nodes: Sequence[ExistingNode], demands: Sequence[Demand], topology: Topology, resources: list[str]
) -> Board:
    allocatable = as_matrix([node.allocatable for node in nodes], resources).T.copy()
    requested = as_matrix([node.requested for node in nodes], resources).T
    for row, name in enumerate(resources):
        if (driver := name.removeprefix(ATTACHMENTS)) != name:
            allocatable[row] = [_attach_limit(problem, node, driver) for node in nodes]
            requested[row] = [len(node.volumes.get(driver, ())) for node in nodes]

    labels = [matchable_labels(node.name, node.labels, starting=node.in_flight) for node in nodes]
    columns = NodeColumns(labels, [node.taints for node in nodes])
    usable = np.array([not node.doubtful for node in nodes], np.bool_)
    board = Board(columns, allocatable, np.maximum(allocatable - requested, 0), usable)
    for daemon in problem.daemons:
        coming = columns.admitting(rules_of(daemon.shape)) & np.array(
            [daemon.key not in n.daemons for n in nodes], bool
        )
        board.free = np.maximum(board.free - as_matrix([daemon.shape.requests], resources).T * coming, 0)
        board.count(topology.fed_by(daemon.shape), coming.astype(np.float64))
    for tally, counts in _resident_counts(problem, nodes, demands, topology).items():
        board.count([tally], counts)
    return board


def seat(
    board: Board, nodes: Sequence[ExistingNode], demands: Sequence[Demand], cautious: bool = False
) -> list[Assignment]:
    """A node goes first to the pods that it was bought for. Any other order could strand some, and buy again."""
    if not nodes:
        return []
    owed: defaultdict[str, dict[int, int]] = defaultdict(dict)  # by fingerprint and node
    for index, node in enumerate(nodes):
        for fingerprint, promised in node.promised.items():
            owed[fingerprint][index] = max(0, promised - node.residents.get(fingerprint, 0))

    def keep_promises(board: Board, demand: Demand, count: int) -> Amounts:
        debts = [(owed[each], node) for each in demand.fingerprints for node in owed.get(each, ())]
        allowed = sums_by([node for _, node in debts], [debt[node] for debt, node in debts], len(board))
        placed = place(board, demand, count, Style.FIRST_FIT, allowed)
        paid = placed.copy()
        for debt, node in debts:
            settled = min(debt[node], int(paid[node]))
            debt[node] -= settled
            paid[node] -= settled
        return placed

    awaited = [(each, len(each.pods)) for each in demands if not owed.keys().isdisjoint(each.fingerprints)]
    kept = place_all(board, awaited, keep_promises)
    # Other pods would be stuck with it, though a claim of their own might launch.
    board.open[[index for index, node in enumerate(nodes) if node.doubtful and node.promised]] = False
    rest = [(each, len(each.pods) - int(kept[each].sum()) if each in kept else len(each.pods)) for each in demands]
    if cautious:  # small pods first take the room that large ones would need
        return [kept, place_all(board, reversed(rest), partial(place, style=Style.SCHEDULER))]
    return [kept, place_all(board, rest, partial(place, style=Style.FIRST_FIT))]


def _attach_limit(problem: Problem, node: ExistingNode, driver: str) -> float:
    if node.attach_limits is not None and (driver in node.attach_limits or not node.in_flight):
        return node.attach_limits.get(driver, NO_LIMIT)
    if not node.in_flight:
        return NO_LIMIT
    known = problem.attach_limits.get(driver, {})
    return known.get(node.labels.get(names.INSTANCE_TYPE, ""), known.get("", NO_LIMIT))


def _resident_counts(
    problem: Problem, nodes: Sequence[ExistingNode], demands: Sequence[Demand], topology: Topology
) -> dict[Tally, Amounts]:
    feeds = {name: fed for name, shape in problem.resident_shapes.items() if (fed := topology.fed_by(shape))}
    shared = {tally for demand in demands for tally, _ in demand.shared_volumes}
    counts: defaultdict[Tally, Amounts] = defaultdict(lambda: np.zeros(len(nodes)))
    for index, node in enumerate(nodes if feeds or shared else ()):
        for fingerprint in node.residents.keys() & feeds.keys():
            for tally in feeds[fingerprint]:
                counts[tally][index] += node.residents[fingerprint]
        for fingerprint in node.terminating.keys() & feeds.keys():
            for tally in feeds[fingerprint] - topology.skips_terminating:
                counts[tally][index] += node.terminating[fingerprint]
        for driver, volumes in node.volumes.items() if shared else ():
            for tally in shared.intersection(topology.tally(("volume", driver, each)) for each in volumes):
                counts[tally][index] = 1
    return counts
