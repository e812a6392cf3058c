"""Which deletion costs are written, and that ours never count as a user's."""

import pytest

from services.disruption.deletion_costs import LOWEST, DeletionCosts, cost_changes
from services.disruption.reviews import eviction_cost
from services.disruption.survey import Survey
from services.disruption.turns import Turns
from shared.events import types as ev
from shared.model import names
from tests.support.cause_cases import LARGE, SMALL
from tests.support.explaining import app
from tests.support.fleets import Fleet
from tests.support.spine import PROVENANCE

COST, OURS = names.POD_DELETION_COST, names.OUR_DELETION_COST


@pytest.mark.parametrize(
    ("present", "wanted", "changes"),
    [
        (None, -2, {COST: "-2", OURS: "-2"}),
        (None, None, {}),
        ({COST: "-2", OURS: "-2"}, -2, {}),
        ({COST: "-2", OURS: "-2"}, None, {COST: None, OURS: None}),
        ({COST: "7"}, -2, {}),
        ({COST: "-2"}, None, {}),
        ({COST: "7", OURS: "-2"}, -1, {OURS: None}),
    ],
)
def test_only_our_own_values_are_changed(present, wanted, changes):
    assert cost_changes(present, wanted) == changes


@pytest.mark.parametrize(
    ("annotations", "cost"),
    [
        ({COST: str(LOWEST), OURS: str(LOWEST)}, 2),
        ({COST: str(2**27), OURS: "-1"}, 3),
        ({COST: str(2**27), names.DISRUPTION_COST: str(2**28)}, 4),
    ],
)
def test_our_values_do_not_feed_back_into_eviction_costs(annotations, cost):
    assert eviction_cost(app(record={"annotations": annotations})) == cost


def test_nodes_are_ranked_by_price_for_each_eviction_within_the_budget():
    fleet = Fleet([SMALL, LARGE])
    fleet.set_pool(budget="2", policy="WhenEmpty")
    going, best, second, _ = (fleet.add_node("large", app(f"web{n}", n)) for n in (1, 2, 3, 4))
    fleet.add_node("large", app("db", record={"owner_kind": "StatefulSet"}))
    fleet.add_node("large", app("safe", record={"annotations": {names.DO_NOT_DISRUPT: "true"}}))
    fleet.log.record(ev.RemovalDecided("d", PROVENANCE, "Expired", "", (ev.Target(going, going, going, "default", 1),)))
    ranks = DeletionCosts(fleet, None, None).ranks(Survey(fleet, fleet.activity, Turns(), True), fleet.catalog)
    assert ranks == {going: LOWEST, best: -2, second: -1}
