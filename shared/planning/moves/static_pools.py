"""Replaces the outdated nodes of static pools, one for one. Where their pods go is not planned."""

from collections.abc import Sequence

from msgspec.structs import replace

from shared.catalogs.kwok import reservation_of
from shared.model import names
from shared.model.catalog import Catalog
from shared.model.cluster import Node
from shared.model.quantities import parse_resources, total
from shared.planning.causes import Cause, Subject
from shared.planning.moves.review import Candidate, Move, Review, Verdict
from shared.planning.moves.trials import Ground
from shared.planning.outcomes import charged
from shared.planning.problem import ExistingNode, PoolState, Problem
from shared.planning.replicas import Vacancies, fill, why_unfilled

_MOST_TRIALS = 8


def replace_replicas(review: Review, catalog: Catalog) -> Verdict:
    problem = replace(review.problem, cautious=True)
    moves: list[Move] = []
    kept: dict[str, Cause] = {}
    for state in problem.pools:
        name, replicas = state.pool.name, state.pool.spec.replicas
        if replicas is None or not (budget := review.budgets.get(name)):
            continue
        waiting = [each for each in review.candidates if each.nodepool == name]
        staying = [each for each in problem.nodes if each.labels.get(names.NODEPOOL) == name and each.allocatable]
        if not waiting or len(staying) > replicas:  # scale-down comes first
            continue
        found = fill(Vacancies.of(state, len(waiting[:budget]), problem), catalog)
        if found.nodes:
            moves += (Move((old.node,), (new,)) for old, new in zip(waiting, found.nodes, strict=False))
            problem = charged(problem, found, catalog)
        elif _is_at_rest(state, staying):
            why = f"no replacement can be launched first: {why_unfilled(found)}"
            targets = _drainable(waiting, budget, review, catalog) if review.static_terminate_first else []
            if targets and _can_follow(targets, state, staying, problem, catalog):
                moves += (Move((old.node,)) for old in targets)
                continue
            if review.static_terminate_first and not targets:
                why += "; and to remove it first would take down a whole Deployment, which has nowhere else to go"
            kept |= {each.node: Cause("no_place", why, Subject(Node.KIND, each.node)) for each in waiting}
    return Verdict(tuple(moves), kept=kept)


def _drainable(waiting: Sequence[Candidate], most: int, review: Review, catalog: Catalog) -> list[Candidate]:
    """A drain that waits for a pod's successor, which waits for the node's successor, would never end."""
    if free := [each for each in waiting if not each.hands_over]:
        return free[:most]
    ground = Ground(review, catalog)
    return next(([each] for each in waiting[:_MOST_TRIALS] if ground.attempt([each]).targets), [])


def _is_at_rest(state: PoolState, staying: Sequence[ExistingNode]) -> bool:
    """No node is starting or leaving, so waiting would free no room."""
    return sum(not each.in_flight for each in staying) == state.usage.get("nodes", 0)


def _can_follow(
    targets: Sequence[Candidate], state: PoolState, staying: Sequence[ExistingNode], problem: Problem, catalog: Catalog
) -> bool:
    """Whether the pool is whole, and these nodes' own places under its limit and in reservations are all it lacks."""
    replicas = state.pool.spec.replicas or 0
    if state.troubled or len(staying) < min(replicas, parse_resources(state.pool.spec.limits).get("nodes", replicas)):
        return False
    going = {each.node for each in targets}
    freed = ({reservation_of(each.labels): -1} for each in staying if each.name in going)
    after = replace(problem, cautious=False, reservations_used=total([problem.reservations_used, *freed]))
    if cap := problem.cap:  # scale-up buys the successors, so its rules for the cap hold. Dollars are not given back
        after = replace(after, cap=replace(cap, staying=total([cap.staying, {"nodes": -len(targets)}])))
    smaller = replace(state, usage=total([state.usage, {"nodes": -len(targets)}]))
    return len(fill(Vacancies.of(smaller, len(targets), after), catalog).nodes) == len(targets)
