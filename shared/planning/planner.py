"""The one planner: pure, deterministic, and bounded by work, never by the clock."""

from collections.abc import Sequence
from itertools import groupby

from shared.model.catalog import Catalog
from shared.planning.blueprints import Pool
from shared.planning.claims import claims_for
from shared.planning.columns import columns_of
from shared.planning.demand import Demand, demands_of
from shared.planning.market import Market
from shared.planning.packing import PackedNode, pack
from shared.planning.problem import Plan, Problem, Refusal, Unschedulable
from shared.planning.refusals import NO_NODEPOOL, explain, pool_refusal
from shared.planning.seating import seat
from shared.planning.unsupported import UnsupportedRules

PLANNER_VERSION = "1"  # change it whenever the same inputs could give another plan


def plan(problem: Problem, catalog: Catalog) -> Plan:
    """Every pod ends up on an existing node, on a new one, or refused with its reasons."""
    unsupported = UnsupportedRules(problem)
    plannable, refused = [], []
    for group in sorted(problem.groups, key=lambda group: (group.shape.fingerprint, group.pods)):
        if refusals := unsupported.refusals(group):
            refused.append((group.pods, refusals))
        else:
            plannable.append(group)

    seated, waiting = seat(plannable, problem.nodes, problem.daemons)
    demands = demands_of(waiting)
    if not demands:
        return Plan(seated=seated, unschedulable=_merged(refused))

    market = Market(problem, demands, columns_of(catalog))
    # Between equal offers, the name that comes later in the alphabet wins, as in Karpenter.
    states = sorted(problem.pools, key=lambda state: (state.pool.spec.weight or 0, state.pool.name), reverse=True)
    pools = [Pool(state, market) for state in states if not pool_refusal(state)]
    packed = _buy(demands, pools)

    closed = tuple(refusal for state in states if (refusal := pool_refusal(state)))
    for demand in demands:
        if demand.pods:
            refusals = (*(explain(demand, pool) for pool in pools), *closed)
            refused.append((tuple(demand.pods), refusals or (NO_NODEPOOL,)))
    return Plan(claims_for(packed), seated, _merged(refused))


def _buy(demands: Sequence[Demand], pools: Sequence[Pool]) -> list[tuple[PackedNode, list[str]]]:
    """Takes pods from the demands and headroom from the pools. `PreferNoSchedule` makes a pool a last resort."""
    reluctant = [pool for pool in pools if any(taint.effect == "PreferNoSchedule" for taint in pool.taints)]
    packed = []
    for soft_taints, asked in ((True, pools), (False, reluctant)):
        for _, equals in groupby(asked, key=lambda pool: pool.weight):
            waiting = [demand for demand in demands if demand.pods]
            for node in pack(waiting, list(equals), soft_taints=soft_taints) if waiting else ():
                node.cargo.blueprint.pool.headroom -= node.charge
                packed.append((node, [pod for demand, count in node.cargo.pods for pod in demand.take(count)]))
    return packed


def _merged(refused: Sequence[tuple[tuple[str, ...], tuple[Refusal, ...]]]) -> tuple[Unschedulable, ...]:
    """One entry for all the pods that were refused for the same reasons."""
    alike: dict[str, tuple[list[str], tuple[Refusal, ...]]] = {}
    for pods, refusals in refused:
        alike.setdefault(repr(refusals), ([], refusals))[0].extend(pods)
    entries = (Unschedulable(tuple(sorted(pods)), refusals) for pods, refusals in alike.values() if pods)
    return tuple(sorted(entries, key=lambda entry: entry.pods))
