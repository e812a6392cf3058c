"""The cost floor of the pods that run already."""

from shared.model.catalog import Catalog
from shared.model.meta import Value
from shared.model.quantities import Resources
from shared.planning.blueprints import Pool
from shared.planning.columns import as_matrix, columns_of
from shared.planning.floor import cost_floor
from shared.planning.market import Market
from shared.planning.problem import Problem
from shared.planning.topology import Topology


class FleetNeed(Value, frozen=True):
    requests: Resources  # of all pods but daemons
    setting: Problem  # its pools and daemons


def fleet_floor(need: FleetNeed, catalog: Catalog) -> float | None:
    """None if the pools sell nothing that could meet the need."""
    if not any(need.requests.values()):
        return 0.0
    setting = need.setting
    resources = sorted({*need.requests, *(name for each in setting.daemons for name in each.shape.requests)})
    market = Market(setting, Topology(setting), resources, columns_of(catalog))
    return cost_floor(as_matrix([need.requests], resources)[0], [Pool(each, market) for each in setting.pools]) or None
