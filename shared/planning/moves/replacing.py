"""Replaces nodes that have to go, at whatever price."""

from collections import Counter

from shared.model.catalog import Catalog
from shared.planning.moves.review import Move, Review, Verdict
from shared.planning.moves.trials import Ground

_MOST_TRIALS = 8


def replace_outdated(review: Review, catalog: Catalog) -> Verdict:
    """Takes the candidates in their order. One whose pods fit nowhere makes way for the next."""
    ground, budgets = Ground(review, catalog), Counter(review.budgets)
    waiting = [each for each in review.candidates if each.due and each.node not in ground.hosts]
    moves: list[Move] = []
    for _ in range(_MOST_TRIALS):
        room, targets = budgets.copy(), []
        for each in waiting:
            if room[each.nodepool] > 0:
                room[each.nodepool] -= 1
                targets.append(each)
        if not targets:
            break
        trial = ground.attempt(targets)
        ground.accept(trial)
        moves += trial.moves()
        budgets -= Counter(each.nodepool for each in trial.targets)
        tried = {each.node for each in targets}
        waiting = [each for each in waiting if each.node not in tried]
    return Verdict(tuple(moves), kept=ground.kept)
