"""Pools that could never launch."""

from collections.abc import Iterator

from shared.model.catalog import Catalog
from shared.model.karpenter import NodePool
from shared.planning.blueprints import Pool
from shared.planning.columns import columns_of
from shared.planning.market import Market
from shared.planning.problem import PoolState, Problem
from shared.planning.topology import Topology


def pools_without_types(problem: Problem, catalog: Catalog) -> list[tuple[NodePool, str]]:
    """Those whose own requirements leave them nothing to launch, whatever the pod, each with the cause."""
    blank = Problem((), ())
    market = Market(blank, Topology(blank), [], columns_of(catalog))
    strict = problem.min_values_policy == "Strict"
    usable = (Pool(PoolState(each.pool), market) for each in problem.pools if not each.unusable)
    return [(pool.state.pool, cause) for pool in usable if (cause := next(_lacks(pool, strict), ""))]


def _lacks(pool: Pool, strict: bool) -> Iterator[str]:
    columns = pool.market.columns
    if pool.unmet() or not pool.offerings.any():
        yield "no instance type meets its requirements"
    for key in sorted(pool.min_values.keys() & columns.keys) if strict else ():
        offered = columns.label(key).count_among(pool.offerings)
        if offered < pool.min_values[key]:
            yield f"its minValues asks for {pool.min_values[key]} values of {key}, and its types have {offered}"
