"""Says why a new node is of its type: the runners-up, and what ruled out the rest."""

from collections.abc import Sequence

import numpy as np

from shared.planning.alternatives import Cargo
from shared.planning.columns import Indices, Mask
from shared.planning.problem import Choice, RunnerUp

_RUNNERS_UP = 3


def choice_of(cargo: Cargo, chosen: int, types: Indices, listed: Mask, bars: Sequence[tuple[str, Mask]]) -> Choice:
    """`types` are those that the claim lists, the cheapest first. `bars` are further rules, each with what it bars."""
    blueprint, market = cargo.blueprint, cargo.blueprint.pool.market
    columns = market.columns
    rules = (
        ("pool_requirements", ~blueprint.pool.offerings),
        *(("node_selector", ~blueprint.matching(each)) for each in cargo.rules),
        ("resources", ~blueprint.holding(cargo.load)),
        ("sold_out", ~market.on_sale),
        *(
            ("topology", columns.label(key).codes != columns.label(key).codes[cargo.offering])
            for key in cargo.pinned & columns.keys
        ),
        *bars,
    )
    left, ruled_out = ~listed, dict[str, int]()
    for code, barred in rules:
        ruled_out[code] = ruled_out.get(code, 0) + int(np.count_nonzero(left & barred))
        left &= ~barred
    ruled_out |= {"not_listed": int(np.count_nonzero(left)), "no_cheaper": int(np.count_nonzero(listed)) - 1}

    runners_up = []
    for each in [each for each in types[: _RUNNERS_UP + 1].tolist() if each != columns.type_of[chosen]][:_RUNNERS_UP]:
        offering = columns.offerings[int((listed & (columns.type_of == each)).argmax())]
        runners_up.append(
            RunnerUp(columns.types[each].name, offering.zone, offering.capacity_type, offering.usd_per_hour)
        )
    return Choice(len(columns), tuple(runners_up), {code: count for code, count in ruled_out.items() if count})
