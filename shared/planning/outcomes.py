"""A problem as a plan leaves it, for the next plan to start from."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from shared.model.catalog import Catalog
from shared.model.quantities import total
from shared.planning.cap import with_claims
from shared.planning.columns import columns_of
from shared.planning.device_plans import awaiting
from shared.planning.problem import ExistingNode, Plan, PodGroup, Problem


def charged(problem: Problem, result: Plan, catalog: Catalog) -> Problem:
    """With that plan's nodes counted against limits, reservations and the cap."""
    added: defaultdict[str, list[Mapping[str, int]]] = defaultdict(list)
    for node in result.nodes:
        added[node.nodepool].append(node.ceiling | {"nodes": 1})
    reserved = Counter(node.reservation for node in result.nodes if node.reservation)
    cap, claims = problem.cap, (node.requirements for node in result.nodes)
    return replace(
        problem,
        pools=tuple(replace(each, usage=total([each.usage, *added[each.pool.name]])) for each in problem.pools),
        reservations_used=dict(reserved + Counter(problem.reservations_used)),
        cap=with_claims(cap, claims, columns_of(catalog)) if cap else None,
    )


def with_guests(node: ExistingNode, guests: Sequence[PodGroup]) -> ExistingNode:
    """With one more pod of each of these groups."""
    return replace(
        node,
        residents=dict(Counter(node.residents) + Counter(each.shape.fingerprint for each in guests)),
        requested=total([node.requested, *(each.shape.requests for each in guests)]),
        devices=awaiting(node, guests),
    )


def hosting(problem: Problem, seated: Mapping[str, Sequence[str]]) -> Problem:
    """With those of its pods on their nodes, and only the others still waiting."""
    group_of = {pod: group for group in problem.groups for pod in group.pods}
    placed = {pod for pods in seated.values() for pod in pods}
    groups = (replace(each, pods=tuple(pod for pod in each.pods if pod not in placed)) for each in problem.groups)
    return replace(
        problem,
        groups=tuple(each for each in groups if each.pods),
        nodes=tuple(
            with_guests(each, [group_of[pod] for pod in seated[each.name]]) if each.name in seated else each
            for each in problem.nodes
        ),
        resident_shapes={each.shape.fingerprint: each.shape for each in problem.groups} | problem.resident_shapes,
    )
