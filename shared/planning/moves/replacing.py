"""Replaces nodes that have to go, at whatever price."""

from shared.model.catalog import Catalog
from shared.planning.moves.review import Move, Review, Verdict
from shared.planning.moves.static_pools import replace_replicas
from shared.planning.moves.trials import Ground

_MOST_TRIALS = 8


def replace_outdated(review: Review, catalog: Catalog) -> Verdict:
    """Takes each pool's candidates in their order. One whose pods fit nowhere makes way for the next.

    No move spans pools, or a pool whose new nodes fail would stop the others' rolls too.
    """
    of_static = replace_replicas(review, catalog) if review.keeps_replicas else Verdict()
    static = {each.pool.name for each in review.problem.pools if each.pool.static and review.keeps_replicas}
    if of_static.moves or review.budgets.keys() <= static:  # the others follow in the next pass
        return of_static
    ground = Ground(review, catalog)
    moves: list[Move] = []
    for pool, budget in sorted(each for each in review.budgets.items() if each[0] not in static):
        waiting = [each for each in review.candidates if each.nodepool == pool and each.node not in ground.hosts]
        for _ in range(_MOST_TRIALS):
            targets, waiting = waiting[:budget], waiting[budget:]
            if not targets:
                break
            trial = ground.attempt(targets)
            ground.accept(trial)
            moves += trial.moves()
            budget -= len(trial.targets)
        if review.terminate_first:
            cramped = (each.node for each in review.candidates if each.nodepool == pool and each.node in ground.cramped)
            for node in [each for each in cramped if each in ground.kept][:budget]:
                del ground.kept[node]
                moves.append(Move((node,)))
    return Verdict(tuple(moves), kept=of_static.kept | ground.kept)
