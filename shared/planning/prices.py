"""What a unit of each resource is worth, from the cheapest fleet that could be bought if nodes came in fractions."""

import highspy
import numpy as np

from shared.planning.columns import Amounts

# A resource that the cheapest fleet has to spare would be free, and pods that need little else would look worthless.
_SPARE_RESOURCE_SHARE = 0.01


def resource_prices(room: Amounts, cost: Amounts, needed: Amounts) -> Amounts:
    """The dual of: buy any amount of each row of `room`, at its cost, so as to cover what is needed.

    Every resource that is needed must be on offer.
    """
    asked = needed > 0
    shares = room[:, asked] / needed[asked]  # so that bytes and cores are numbers of the same size
    offers, resources = shares.shape
    unit = cost.min()

    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    for option, value in (("output_flag", False), ("presolve", "off"), ("solver", "simplex"), ("threads", 1)):
        solver.setOptionValue(option, value)
    nothing = np.empty(0, np.int32)
    solver.addRows(resources, np.ones(resources), np.full(resources, np.inf), 0, nothing, nothing, np.empty(0))
    starts = np.arange(offers, dtype=np.int32) * resources
    rows = np.tile(np.arange(resources, dtype=np.int32), offers)
    solver.addCols(
        offers, cost / unit, np.zeros(offers), np.full(offers, np.inf), shares.size, starts, rows, shares.ravel()
    )
    solver.run()

    # If the solver gives up on extreme figures, resources count alike: the plan is then dearer, but still valid.
    solved = solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    spent = np.maximum(solver.getSolution().row_dual, 0) * unit if solved else np.full(resources, unit)
    prices = np.zeros(len(needed))
    prices[asked] = (spent + _SPARE_RESOURCE_SHARE * spent.sum()) / needed[asked]
    return prices
