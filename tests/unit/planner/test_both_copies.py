"""A move is planned with a surged pod's old copy still in place."""

import pytest

from shared.model import names
from shared.model.catalog import Catalog
from shared.planning.moves.replacing import replace_outdated
from shared.planning.moves.review import Candidate, Review
from shared.planning.problem import PodGroup, Problem
from tests.support.problems import apart, machine, near, node, pods, pool, term


@pytest.mark.parametrize(
    ("rule", "old_zone", "zones", "new_zones"),
    [(apart, "a", "ab", ["b"]), (apart, "b", "ab", ["a"]), (near, "b", "ab", ["b"]), (apart, "a", "a", [])],
)
def test_the_replacement_is_where_the_successor_can_start(rule, old_zone, zones, new_zones):
    shape = pods("web", affinity=rule(term("web", names.ZONE))).shape
    old = Candidate("old", "default", "small", "on-demand", 0.1, {0: ("default/web-0",)}, 2, lingering=(shape,))
    problem = Problem((), (pool(),), nodes=(node("old", labels={names.ZONE: old_zone}),))
    review = Review(problem, (PodGroup(shape, ()),), (old,), {"default": 1})
    verdict = replace_outdated(review, Catalog((machine("small", 2, 8, 0.1, zones=zones),)))
    assert [each.zone for move in verdict.moves for each in move.replacements] == new_zones
    assert ("old" in verdict.kept) == (not new_zones)
