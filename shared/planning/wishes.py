"""Soft rules. They steer which nodes are bought, and are dropped before they would leave a pod waiting."""

from collections.abc import Sequence
from dataclasses import replace

from shared.model.selectors import NodeSelector
from shared.planning.blueprints import Pool
from shared.planning.candidates import launchable_offerings
from shared.planning.demand import Demand
from shared.planning.market import Budget


def with_node_wishes(demand: Demand, pools: Sequence[Pool], budget: Budget) -> Demand:
    """Makes preferred node terms binding, heaviest first, as far as some offering meets them all."""
    rules = demand.rules
    for wish in sorted(demand.preferred, key=lambda each: -each.weight):
        narrowed = rules.within(NodeSelector((wish.preference,)))
        if next(launchable_offerings(demand, narrowed, pools, budget), None):
            rules = narrowed
    return demand if rules is demand.rules else replace(demand, rules=rules)  # it shares the list of waiting pods


def with_topology_wishes(demand: Demand) -> Demand:
    topology = demand.topology
    if not topology.wishes:
        return demand
    return replace(demand, topology=replace(topology, rules=topology.rules + topology.wishes, wishes=()))
