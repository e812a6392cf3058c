"""Says why a pool cannot take a pod. Rules are applied in turn, and the one that leaves no offering is the cause."""

from collections.abc import Iterable, Sequence

import numpy as np

from shared.model.quantities import format_amount, parse_resources
from shared.model.selectors import Requirement
from shared.planning.blueprints import Blueprint, Pool
from shared.planning.columns import Columns, Mask
from shared.planning.demand import Demand, as_matrix
from shared.planning.problem import PoolState, Refusal
from shared.planning.rules import Term

NO_NODEPOOL = Refusal("no_nodepool", "there is no NodePool to launch a node from; create one")

_MOST_VALUES_SHOWN = 6


def pool_refusal(state: PoolState) -> Refusal | None:
    """Why the pool launches nothing at all, if so."""
    name = state.pool.name
    if state.unusable:
        return Refusal("pool_unusable", state.unusable, name)
    if state.pool.deleting:
        return Refusal("pool_unusable", "it is being deleted", name)
    if state.pool.static:
        return Refusal("pool_static", "it has a fixed number of replicas, and does not grow for pods", name)
    return None


def explain(demand: Demand, pool: Pool) -> Refusal:
    """For pods that packing has left over."""
    columns = pool.market.columns

    def outright(code: str, message: str) -> Refusal:
        return Refusal(code, message, pool.name, {code: len(columns)})

    if not len(columns):
        return outright("empty_catalog", "the cloud offers no instance type")
    if unmet := pool.unmet():
        return outright("pool_requirements", f"its labels and requirements contradict each other on {unmet[0].key}")
    if not pool.offerings.any():
        culprits = _culprits(pool.requirements, np.ones(len(columns), np.bool_), columns)
        return outright("pool_requirements", f"no offering meets its requirement {culprits}")
    if taint := demand.rules.untolerated(pool.taints):
        return outright("taint", f"the pod does not tolerate its taint {taint}")
    if not demand.rules.terms:
        return outright("node_selector", "the pod's required node affinity has only empty terms, which match no node")
    if blueprints := pool.blueprints_for(demand.rules):
        return max((_sieve(demand, each) for each in blueprints), key=lambda each: each[0])[1]
    needs = " or ".join(dict.fromkeys(_describe(pool.unmet(term)[0]) for term in demand.rules.terms))
    return outright("node_selector", f"the pod requires {needs}, which its new nodes would not meet")


def _sieve(demand: Demand, blueprint: Blueprint) -> tuple[int, Refusal]:
    """How many rules some offering passed, and the refusal."""
    pool, market = blueprint.pool, blueprint.pool.market
    columns = market.columns
    rules = (
        ("pool_requirements", pool.offerings, None),
        ("node_selector", blueprint.selected_by(demand.rules), _none_selected),
        ("resources", blueprint.holding(as_matrix([demand.requests], market.resources)[0]), _none_large_enough),
        ("sold_out", market.on_sale, _all_sold_out),
        ("limits", market.types_within(pool.headroom)[columns.type_of], _over_limit),
    )
    left = np.ones(len(columns), np.bool_)
    removed = {}
    for passed, (code, passing, describe) in enumerate(rules):
        if count := int((left & ~passing).sum()):
            removed[code] = count
        if describe and not (left & passing).any():
            return passed, Refusal(code, describe(demand, blueprint, left), pool.name, removed)
        left &= passing
    wanted = ", ".join(f"{count} for {key}" for key, count in pool.min_values.items())
    message = f"the offerings that suit the pod are too few for its minValues ({wanted})"
    return len(rules), Refusal("min_values", message, pool.name, removed | {"min_values": int(left.sum())})


def _none_selected(demand: Demand, blueprint: Blueprint, left: Mask) -> str:
    pool = blueprint.pool
    terms = (term for term in demand.rules.terms if not pool.unmet(term))
    needs = " or ".join(dict.fromkeys(_culprits(term, left, pool.market.columns) for term in terms))
    return f"the pod requires {needs}, which none of its offerings meets"


def _none_large_enough(demand: Demand, blueprint: Blueprint, left: Mask) -> str:
    market = blueprint.pool.market
    most_room = blueprint.room[:, left].max(axis=1)
    most_allocatable = market.allocatable[:, left].max(axis=1)
    for name, room, allocatable in zip(market.resources, most_room, most_allocatable, strict=True):
        asked = demand.requests.get(name, 0)
        if room >= asked:
            continue
        if room < 0 and (allocatable or not asked):
            return f"the DaemonSets alone request more {name} than any instance type that the pod could use has"
        needs = f"the pod requests {format_amount(name, asked)} {name}"
        if not allocatable:
            return f"{needs}, and no instance type that it could use has any"
        beside = " beside the DaemonSets" if room < allocatable else ""
        return f"{needs}, and the largest instance type that it could use has {format_amount(name, int(room))}{beside}"
    asks = (
        f"{format_amount(name, amount)} {name}" for name, amount in sorted(demand.requests.items()) if name != "pods"
    )
    return f"no single instance type that the pod could use has room for its DaemonSets and {', '.join(asks) or 'it'}"


def _all_sold_out(demand: Demand, blueprint: Blueprint, left: Mask) -> str:
    return "every offering that suits the pod is sold out just now; more types, zones or capacity types would help"


def _over_limit(demand: Demand, blueprint: Blueprint, left: Mask) -> str:
    pool, market = blueprint.pool, blueprint.pool.market
    over = market.capacity[market.columns.types_of(left)] > pool.headroom
    binding = np.asarray(over.all(axis=0) if over.all(axis=0).any() else over.any(axis=0))
    limits = parse_resources(pool.state.pool.spec.limits)
    named = ", ".join(
        f"{name}: {format_amount(name, max(int(headroom), 0))} of {format_amount(name, limits[name])} left"
        for name, headroom, binds in zip(market.limited, pool.headroom, binding, strict=True)
        if binds
    )
    return f"any node that suits the pod would exceed its limits ({named})"


def _culprits(requirements: Term, among: Mask, columns: Columns) -> str:
    """A requirement that no offering meets even by itself or, failing that, all those that rule some out."""
    met = [(each, columns.meeting([each])[among]) for each in requirements]
    alone = [each for each, mask in met if not mask.any()]
    return _describe_all(alone[:1] or (each for each, mask in met if not mask.all()))


def _describe_all(requirements: Iterable[Requirement]) -> str:
    return " and ".join(map(_describe, requirements))


def _describe(requirement: Requirement) -> str:
    values: Sequence[str] = requirement.values
    if len(values) > _MOST_VALUES_SHOWN:
        values = [*values[:_MOST_VALUES_SHOWN], "..."]
    listed = f" [{', '.join(values)}]" if values else ""
    return f"{requirement.key} {requirement.operator}{listed}"
