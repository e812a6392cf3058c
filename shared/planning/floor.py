"""The least that pods could cost, if they and the nodes could be cut at will and no placement rule held."""

from collections.abc import Sequence

import highspy
import numpy as np

from shared.planning.blueprints import Pool
from shared.planning.columns import Amounts
from shared.planning.rules import NodeRules

_ANY_POD = NodeRules(((),), ())
_TOLERANCE = 1e-7


def cost_floor(need: Amounts, pools: Sequence[Pool]) -> float:
    return round(float(need @ resource_prices(need, pools)), 6)


def resource_prices(need: Amounts, pools: Sequence[Pool]) -> Amounts:
    """What a unit of each resource costs in the cheapest such fleet: the dual of a linear programme.

    Few offerings matter, so they are added only as they prove cheaper. All prices are 0 if the need cannot be met.
    """
    prices = np.zeros(len(need))
    if not need.any() or not any((each.offerings & each.market.on_sale).any() for each in pools):
        return prices
    market, asked = pools[0].market, need > 0
    for_sale = [(each, pool.offerings & market.on_sale) for pool in pools for each in pool.blueprints_in_use(_ANY_POD)]
    room = np.hstack([each.room[asked].compress(offerings, axis=1) for each, offerings in for_sale])
    shares = np.clip(room / need[asked, None], 0, 1e6).T
    price = np.concatenate([market.columns.usd_per_hour[offerings] for _, offerings in for_sale])

    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    for option, value in (("output_flag", False), ("presolve", "off"), ("solver", "simplex"), ("threads", 1)):
        solver.setOptionValue(option, value)
    rows, nothing = np.arange(asked.sum(), dtype=np.int32), np.empty(0, np.int32)
    solver.addRows(len(rows), np.ones(len(rows)), np.full(len(rows), np.inf), 0, nothing, nothing, np.empty(0))
    positive, added = np.maximum(price, _TOLERANCE), set[int]()
    entering = set((shares / positive[:, None]).argmax(axis=0).tolist())
    while entering := entering - added:
        for offering in sorted(entering):
            solver.addCol(price[offering], 0, np.inf, len(rows), rows, shares[offering])
        added |= entering
        solver.run()
        bargain = shares @ np.array(solver.getSolution().row_dual) / positive
        entering = {int(bargain.argmax())} if bargain.max() > 1 + _TOLERANCE else set()
    if solver.getModelStatus() == highspy.HighsModelStatus.kOptimal:
        prices[asked] = np.array(solver.getSolution().row_dual) / need[asked]
    return prices
