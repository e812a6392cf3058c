"""What one plan can buy: the catalog, less what is sold out, measured in the resources that the plan is about."""

from collections.abc import Sequence

import numpy as np

from shared.model.quantities import parse_resources
from shared.planning.columns import Amounts, Columns, Mask
from shared.planning.demand import Demand, as_matrix
from shared.planning.problem import PoolState, Problem
from shared.planning.rules import rules_of


class Market:
    def __init__(self, problem: Problem, demands: Sequence[Demand], columns: Columns) -> None:
        self.columns = columns
        self.on_sale = columns.on_sale(problem.sold_out)

        daemon_requests = [daemon.shape.requests for daemon in problem.daemons]
        self.resources = sorted({"pods"}.union(*daemon_requests, *(demand.requests for demand in demands)))
        self.allocatable = columns.allocatable(self.resources)  # by resource and offering
        self.daemon_rules = [rules_of(daemon.shape) for daemon in problem.daemons]
        self.daemon_requests = as_matrix(daemon_requests, self.resources)

        self.limited = sorted({name for state in problem.pools for name in state.pool.spec.limits})
        self.capacity = columns.capacity(self.limited)  # by type and limited resource

    def headroom(self, state: PoolState) -> Amounts:
        """What the pool may still add of each limited resource. It is negative where the pool is over its limit."""
        limits = parse_resources(state.pool.spec.limits)
        left = [limits[name] - state.usage.get(name, 0) if name in limits else np.inf for name in self.limited]
        return np.array(left, np.float64)

    def types_within(self, headroom: Amounts) -> Mask:
        return np.asarray((self.capacity <= headroom).all(axis=1))
