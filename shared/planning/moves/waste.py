"""How much of each node's price buys nothing that its pods need."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from shared.model.catalog import Catalog
from shared.planning.blueprints import Pool
from shared.planning.columns import Amounts, as_matrix, columns_of
from shared.planning.floor import resource_prices
from shared.planning.market import Market
from shared.planning.moves.review import Candidate, Review
from shared.planning.topology import Topology


def waste_of(candidates: Sequence[Candidate], review: Review, catalog: Catalog) -> Amounts:
    """In dollars an hour, for nodes of one pool: each one's price, less its pods at the pool's best prices."""
    shapes = [each.shape for each in review.kinds] + [each.shape for each in review.problem.daemons]
    resources = sorted({name for shape in shapes for name in shape.requests})
    requests = as_matrix([each.shape.requests for each in review.kinds], resources)
    loads = np.array(
        [np.array([*map(len, each.pods.values())]) @ requests[[*map(int, each.pods)]] for each in candidates]
    )

    bare = replace(review.problem, groups=(), resident_shapes={})
    market = Market(bare, Topology(bare), resources, columns_of(catalog))
    pools = [Pool(each, market) for each in bare.pools if each.pool.name == candidates[0].nodepool]
    worth = loads @ resource_prices(loads.sum(axis=0), pools)
    return np.asarray(np.array([each.usd_per_hour for each in candidates]) - worth)
