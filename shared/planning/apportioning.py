"""Shares a lot out over locales: the combinations of topology domains in which its nodes could be launched."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from shared.planning.board import Board
from shared.planning.candidates import Candidates
from shared.planning.columns import Amounts, Indices
from shared.planning.demand import Demand, keys_of
from shared.planning.placement import Style, place, place_all
from shared.planning.sizing import NEARLY, Lot, Sizing
from shared.planning.topology import Need


def apportion(lot: Lot, board: Board, candidates: Candidates, rows: Indices) -> tuple[list[Sizing], dict[Demand, int]]:
    """The part for each locale that needs nodes, and how many pods of each demand could be placed in all.

    It places the pods on one boundless node for each locale. Real nodes come first, as a new domain may unblock them.
    """
    keys = sorted(keys_of(lot.demands))
    if not keys and np.isinf(lot.most_nodes):
        return [Sizing(lot, candidates, rows)], {each: len(each.pods) for each in lot.demands}

    by_domains: defaultdict[tuple[str | None, ...], list[int]] = defaultdict(list)
    for row in rows.tolist():
        by_domains[tuple(candidates.site(row).labels.get(key) for key in keys)].append(row)
    sized = (Sizing(lot, candidates, np.array(members)) for members in by_domains.values())
    locales = sorted((each for each in sized if each.whole.any()), key=Sizing.least_cost)
    if not locales:
        return [], {}

    boundless = 2 * locales[0].need + np.max([each.alone for each in lot.demands], axis=0) * len(lot.demands)
    sites = (candidates.site(int(each.rows[each.whole.argmax()])) for each in locales)
    trial = board.extended([replace(site, allocatable=boundless, room=boundless) for site in sites])
    costs = np.array([each.least_cost() for each in locales])
    cheap = costs <= costs[0] * NEARLY

    def put(trial: Board, demand: Demand, count: int) -> Amounts:
        placed = np.zeros(len(trial))
        if _freedom(demand) and np.isinf(lot.most_nodes):  # it evens out the cheap locales that are in use
            in_use = cheap & (trial.free[:, len(board) :] < boundless[:, None]).any(axis=0)
            chosen = in_use if in_use.any() else np.arange(len(locales)) == 0
            each = np.ceil(count / chosen.sum()) if np.isfinite(demand.per_host) and not demand.keys else np.inf
            allowed = np.concatenate([np.zeros(len(board)), np.where(chosen, each, 0)])
            placed = place(trial, demand, count, Style.EVEN, allowed, single_hosts=False)
        return placed + place(trial, demand, count - int(placed.sum()), Style.FIRST_FIT, single_hosts=False)

    assignment = place_all(trial, [(each, len(each.pods)) for each in sorted(lot.demands, key=_freedom)], put)
    nothing = np.zeros(len(trial))
    shares = np.array([assignment.get(each, nothing)[len(board) :] for each in lot.demands]).T
    parts = [
        Sizing(replace(lot, counts=counts), candidates, locale.rows)
        for locale, counts in zip(locales, shares, strict=True)
        if counts.any()
    ]
    return parts, {each: int(assignment[each].sum()) for each in lot.demands if each in assignment}


def _freedom(demand: Demand) -> int:
    """2 for pods that may go to any locale, 1 for those that only have to stay with others, and 0 for the rest."""
    kinds = {type(rule) for rule in demand.topology.rules if rule.key in demand.keys}
    return 2 if not demand.keys else int(kinds == {Need})
