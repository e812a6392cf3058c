"""A problem as a plan leaves it, for the next plan to start from."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from shared.model import names
from shared.model.catalog import Catalog
from shared.model.quantities import total
from shared.planning.cap import with_claims
from shared.planning.columns import columns_of
from shared.planning.device_plans import awaiting
from shared.planning.problem import ExistingNode, NewNode, Plan, PodGroup, Problem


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


def launching(problem: Problem, result: Plan) -> Problem:
    """With that plan's nodes on their way, and its pods in their places. It charges nothing."""
    taints = {each.pool.name: each.pool.spec.template.spec.taints or () for each in problem.pools}
    bought = _named(result)
    starting = (
        ExistingNode(
            name, each.node_labels | {names.HOSTNAME: name}, each.allocatable, taints[each.nodepool], in_flight=True
        )
        for name, each in bought.items()
    )
    homes = result.seated | {name: each.pods for name, each in bought.items() if each.pods}
    return hosting(replace(problem, nodes=(*problem.nodes, *starting)), homes)


def followed_by(first: Plan, second: Plan) -> Plan:
    """One plan, where the second started from `launching` the first."""
    bought = _named(first)
    filled = (replace(each, pods=each.pods + second.seated.get(name, ())) for name, each in bought.items())
    seated = {name: first.seated.get(name, ()) + pods for name, pods in second.seated.items() if name not in bought}
    floor = first.floor_usd_per_hour + second.floor_usd_per_hour
    return Plan((*filled, *second.nodes), first.seated | seated, first.unschedulable + second.unschedulable, floor)


def _named(result: Plan) -> dict[str, NewNode]:
    """No real name has a slash."""
    return {f"{each.nodepool}/{index}": each for index, each in enumerate(result.nodes)}
