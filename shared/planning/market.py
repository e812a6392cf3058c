"""What one plan can buy: the catalog, less what is sold out, measured in the resources that the plan is about."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shared.model.quantities import Resources, parse_resources
from shared.planning.cap import CapRoom
from shared.planning.columns import Amounts, Columns, Mask, as_matrix
from shared.planning.demand import ATTACHMENTS
from shared.planning.device_supply import DEVICES
from shared.planning.problem import PoolState, Problem
from shared.planning.rules import rules_of
from shared.planning.seating import NO_LIMIT
from shared.planning.topology import Topology

LEARNED_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")  # devices may just be waiting for their driver


class Market:
    def __init__(
        self,
        problem: Problem,
        topology: Topology,
        resources: list[str],
        columns: Columns,
        devices: Mapping[str, Resources] | None = None,
    ) -> None:
        """`devices` are the amounts of the resources that stand for device claims, by instance type."""
        self.resources, self._attach_limits, self._devices = resources, problem.attach_limits, devices or {}
        self.device_rows = [row for row, name in enumerate(resources) if name.startswith(DEVICES)]
        self.limited = sorted({name for state in problem.pools for name in state.pool.spec.limits})
        self._measure(columns)
        self._of_classes: dict[Columns, Market] = {}

        self.daemon_rules = [rules_of(daemon.shape) for daemon in problem.daemons]
        self.daemon_requests = as_matrix([daemon.shape.requests for daemon in problem.daemons], resources)
        self.daemon_feeds = [sorted(topology.fed_by(daemon.shape)) for daemon in problem.daemons]

        self.free_slots: dict[str, int] = {}  # by reservation; where its offerings disagree, the fewest
        for each in columns.reservations.values():
            free = each.reservation_slots - problem.reservations_used.get(each.reservation, 0)
            self.free_slots[each.reservation] = min(free, self.free_slots.get(each.reservation, free))
        self.on_sale = columns.on_sale(problem.sold_out)
        for offering, each in columns.reservations.items():
            self.on_sale[offering] &= self.free_slots[each.reservation] > 0

    def _measure(self, columns: Columns) -> None:
        self.columns = columns
        self.capacity = columns.capacity(self.limited)  # by type and limited resource
        self._allocatable = columns.allocatable(self.resources)  # by resource and offering
        for row, name in enumerate(self.resources):
            if name.startswith(ATTACHMENTS):
                known = self._attach_limits.get(name.removeprefix(ATTACHMENTS), {})
                by_type = np.array([known.get(each, known.get("", NO_LIMIT)) for each in columns.type_names])
                self._allocatable[row] = by_type[columns.type_of]
            elif name.startswith(DEVICES):
                by_type = np.array([self._devices.get(each, {}).get(name, 0) for each in columns.type_names])
                self._allocatable[row] = by_type[columns.type_of]

    def of_pool(self, pool: str, node_class: str) -> "Market":
        """The same market, measured in the sizes that the pool gets."""
        columns = self.columns.of_pool(pool, node_class)
        if columns is self.columns:
            return self
        if columns not in self._of_classes:
            self._of_classes[columns] = own = copy.copy(self)
            own._of_classes = {}
            own._measure(columns)
        return self._of_classes[columns]

    def headroom(self, state: PoolState) -> Amounts:
        """What the pool may still add of each limited resource."""
        limits = parse_resources(state.pool.spec.limits)
        left = [max(0, limits[name] - state.usage.get(name, 0)) if name in limits else np.inf for name in self.limited]
        return np.array(left, np.float64)

    def types_within(self, headroom: Amounts) -> Mask:
        return np.asarray((self.capacity <= headroom).all(axis=1))

    def allocatable(self, observed: Mapping[str, Resources]) -> Amounts:
        """By resource and offering, corrected by the nodes that turned out smaller than the catalog said.

        Types that nobody has seen are taken to fall short alike, or each of them would cost a miss of its own.
        """
        if not observed:
            return self._allocatable
        columns, corrected = self.columns, self._allocatable.copy()
        seen = [(columns.type_names[columns.type_of] == name, actual) for name, actual in sorted(observed.items())]
        for row, resource in enumerate(self.resources):
            listed = self._allocatable[row]
            reports = [(of_type, actual[resource]) for of_type, actual in seen if resource in actual and of_type.any()]
            for of_type, amount in reports if resource in LEARNED_RESOURCES else ():
                promised = listed[of_type.argmax()]
                if amount < promised:
                    shortfall = np.minimum(promised - amount, np.ceil(listed * (1 - amount / promised)))
                    corrected[row] = np.minimum(corrected[row], listed - shortfall)
            for of_type, amount in reports if resource in LEARNED_RESOURCES else ():
                corrected[row, of_type] = np.minimum(listed[of_type], amount)
        return corrected


@dataclass
class Budget:
    """What may still be bought: each pool's headroom under its limits, each reservation's free slots, and the cap."""

    headroom: dict[str, Amounts]
    slots: dict[str, int]
    cap: CapRoom | None = None

    def copy(self) -> "Budget":
        return Budget(dict(self.headroom), dict(self.slots), self.cap)

    def affordable(self, market: Market, pool: str) -> Mask:
        """The offerings of which the pool's limits and the cap allow one more."""
        within_limits = market.types_within(self.headroom[pool])[market.columns.type_of]
        return within_limits & self.cap.affordable if self.cap else within_limits

    def spend(self, pool: str, charge: Amounts, reservation: str, offerings: Mask | list[int]) -> bool:
        """False, with nothing spent, if there is not enough. The cap is charged the most of those offerings."""
        if (charge > self.headroom[pool]).any() or (reservation and self.slots[reservation] < 1):
            return False
        if self.cap:
            if self.cap.exceeded_by(most := self.cap.charges[offerings].max(axis=0)).any():
                return False
            self.cap = self.cap.after(most)
        self.headroom[pool] = self.headroom[pool] - charge
        if reservation:
            self.slots[reservation] -= 1
        return True
