"""Each pool's limits, cost and budgets."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import get_args

from services.nodeclaim_lifecycle.metrics.nodes import resource_rows
from shared.events.fleet import Machine, budget_use, pool_usage
from shared.events.types import Costs
from shared.model import conditions
from shared.model.budgets import allowed_disruptions
from shared.model.halts import why_halted
from shared.model.karpenter import DisruptionReason, NodePool
from shared.model.quantities import Resources, parse_resources
from shared.model.view import ClusterView
from shared.planning.causes import SEARCH_CODES
from shared.runtime.exposition import Gauges, Row, labels

Members = Mapping[str, Sequence[Machine]]  # by pool

_REASONS = get_args(DisruptionReason)


def _limits(pool: NodePool) -> Resources:
    try:
        return parse_resources(pool.spec.limits)
    except ValueError:  # the pool's conditions say so
        return {}


def pool_gauges(view: ClusterView, members: Members) -> Iterator[Gauges]:
    pools = [(labels(nodepool=pool.name), pool) for pool in view.own_pools()]
    limits = (row for text, pool in pools for row in resource_rows(text, _limits(pool)))
    yield Gauges("karpenter_nodepools_limit", "The pool's limits", limits)
    nothing = dict.fromkeys(("cpu", "memory", "nodes"), 0)
    used = (
        row
        for text, pool in pools
        for row in resource_rows(text, nothing | pool_usage(pool, members.get(pool.name, ())))
    )
    yield Gauges("karpenter_nodepools_usage", "What counts against its limits", used)


def cost_gauges(view: ClusterView, costs: Costs | None) -> Iterator[Gauges]:
    spends = [(labels(nodepool=pool.name), costs.pools.get(pool.name)) for pool in view.own_pools()] if costs else []
    whole = [(text, spend.usd_per_hour if spend else 0) for text, spend in spends]
    idle = [(text, spend.idle_usd_per_hour if spend else 0) for text, spend in spends]
    floor = [("", costs.floor_usd_per_hour)] if costs and costs.floor_usd_per_hour is not None else []
    yield Gauges("karpenter_nodepools_cost_total", "USD an hour", whole)
    yield Gauges("joiner_nodepools_idle_usd_per_hour", "The cost of room that no pod requests", idle)
    yield Gauges("joiner_floor_usd_per_hour", "No fleet for these pods could cost less", floor)
    yield Gauges("joiner_unpriced_nodes", "Nodes left out of the cost", [("", costs.unpriced_nodes)] if costs else [])


def budget_gauges(view: ClusterView, members: Members, now: datetime) -> Iterator[Gauges]:
    allowed: list[Row] = []
    consuming: list[Row] = []
    eligible: Counter[str] = Counter()
    for pool in view.own_pools():
        own = members.get(pool.name, ())
        eligible.update(reason for each in own for reason in _eligible_for(each, pool))
        for reason in _REASONS:
            text, halted = labels(nodepool=pool.name, reason=reason), why_halted(view, pool, reason, now)
            budgets, (counted, in_use) = pool.spec.disruption.budgets, budget_use(own, reason)
            allowed.append((text, 0 if halted else allowed_disruptions(budgets, reason, counted, now)))
            consuming.append((text, in_use))
    yield Gauges("karpenter_nodepools_allowed_disruptions", "Before those under way are taken off", allowed)
    yield Gauges("karpenter_nodepools_nodes_consuming_budgets", "Nodes that are leaving or NotReady", consuming)
    rows = [(labels(reason=reason.lower()), eligible[reason]) for reason in _REASONS]
    yield Gauges("karpenter_voluntary_disruption_eligible_nodes", "Nodes that are due, and that nothing blocks", rows)


def _eligible_for(member: Machine, pool: NodePool) -> Iterator[DisruptionReason]:
    kept, holds = member.history.kept if member.history else None, member.claim.status.is_true
    if member.going or (kept and any(each.code not in SEARCH_CODES for each in kept.causes)):
        return
    if holds(conditions.DRIFTED):
        yield "Drifted"
    if holds(conditions.CONSOLIDATABLE) and holds(conditions.EMPTY):
        yield "Empty"
    elif holds(conditions.CONSOLIDATABLE) and pool.spec.disruption.consolidation_policy != "WhenEmpty":
        yield "Underutilized"
