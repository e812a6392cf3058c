"""The cluster-wide cap, in plans and in moves."""

import pytest

from shared.model import names
from shared.model.catalog import Catalog
from shared.planning.moves.replacing import replace_outdated
from shared.planning.moves.review import Candidate, Review
from shared.planning.problem import PodGroup, Problem
from tests.support.manifests import requirement
from tests.support.planning import SMALL, bought, listed, planned, refusal, refused
from tests.support.problems import cap, machine, node, pods, pool

WHOLE_NODES = pods("web", 10, cpu="2")


@pytest.mark.parametrize("limit", [{"nodes": 4}, {"cpu": 8}, {"cpu": "9500m"}, {"usd_per_hour": 0.4}])
@pytest.mark.parametrize(("cautious", "nodes"), [(False, 3), (True, 4)])
def test_scale_up_leaves_room_for_one_replacement_which_disruption_may_use(limit, cautious, nodes):
    assert len(planned(WHOLE_NODES, types=[SMALL], cap=cap(**limit), cautious=cautious).nodes) == nodes


def test_all_pools_share_the_cap():
    pools = [pool("first", weight=10, limits={"nodes": 2}), pool("second")]
    result = planned(WHOLE_NODES, pools=pools, types=[SMALL], cap=cap(nodes=4))
    assert sorted(each.nodepool for each in result.nodes) == ["first", "first", "second"]


def test_a_cap_on_nodes_is_spent_on_large_ones():
    result = planned(pods("web", 16, cpu="2"), cap=cap(nodes=3))
    assert (bought(result), refused(result)) == (["large", "large"], [])


def test_the_room_is_for_the_largest_node_there_is():
    assert len(planned(WHOLE_NODES, types=[SMALL], cap=cap(cpu=36, staying=[(16, 0.8)])).nodes) == 2


def test_no_node_is_bought_that_could_never_be_replaced_if_smaller_ones_would_do():
    assert "large" not in bought(planned(WHOLE_NODES, cap=cap(cpu=20)))


@pytest.mark.parametrize("limit", [{"nodes": 1}, {"cpu": 3}, {"usd_per_hour": 0.1}])
def test_a_cap_too_small_for_a_replacement_allows_a_first_node_but_no_second(limit):
    assert len(planned(WHOLE_NODES, types=[SMALL], cap=cap(**limit)).nodes) == 1
    assert not planned(WHOLE_NODES, types=[SMALL], cap=cap(staying=[(2, 0.1)], **limit)).nodes


@pytest.mark.parametrize(("leaving", "nodes"), [(0, 2), (1, 2), (2, 1), (3, 0)])
def test_nodes_that_are_being_deleted_count_but_the_kept_room_may_replace_them(leaving, nodes):
    state = cap(nodes=4, staying=[(2, 0.1)], leaving=[(2, 0.1)] * leaving)
    assert len(planned(WHOLE_NODES, types=[SMALL], cap=state).nodes) == nodes


def test_the_highest_priority_gets_what_there_is():
    urgent = pods("urgent", 2, cpu="2", priority=100)
    assert refused(planned(WHOLE_NODES, urgent, types=[SMALL], cap=cap(nodes=3))) == sorted(WHOLE_NODES.pods)


@pytest.mark.parametrize(
    ("usd", "types"), [(0.2, ("small",)), (0.5, ("small", "medium")), (3, ("small", "medium", "large"))]
)
def test_a_claim_lists_only_the_types_that_its_share_could_pay_for(usd, types):
    (claim,) = planned(pods("web"), cap=cap(usd_per_hour=usd)).nodes
    assert listed(claim) == types


def test_a_spot_claim_loses_its_fallback_if_on_demand_would_pass_the_cap_even_while_that_is_sold_out():
    sold_out = tuple(("cheap", zone, "on-demand") for zone in "ab")
    for gone in ((), sold_out):
        types = [machine("cheap", 2, 8, 1, spot=0.1)]
        (claim,) = planned(pods("web"), types=types, cap=cap(usd_per_hour=0.5), sold_out=gone).nodes
        assert listed(claim, names.CAPACITY_TYPE) == ("spot",)


def test_min_values_is_never_trimmed_away():
    pools = [pool("default", requirement(names.INSTANCE_TYPE, operator="Exists") | {"minValues": 2})]
    (claim,) = planned(pods("web"), pools=pools, cap=cap(usd_per_hour=0.4)).nodes
    assert listed(claim) == ("small", "medium")
    assert "within the cluster's cap" in refusal(planned(pods("web"), pools=pools, cap=cap(usd_per_hour=0.15))).message


@pytest.mark.parametrize(
    ("state", "words"),
    [
        (cap(nodes=0), "exceed the cluster's cap (nodes: 0 of 0 left)"),
        (cap(cpu=4, nodes=9, staying=[(16, 0.8)]), "exceed the cluster's cap (cpu: 0 of 4 left)"),
        (cap(usd_per_hour=0.05), "exceed the cluster's cap (usdPerHour: 0.05 of 0.05 left)"),
        (cap(nodes=2, staying=[(2, 0.1)]), "no room to replace one under the cluster's cap (nodes: 1 of 2 left)"),
    ],
)
def test_a_refusal_names_the_cap(state, words):
    found = refusal(planned(pods("web"), cap=state))
    assert found.code == "cap"
    assert found.message.endswith(words)


@pytest.mark.parametrize(("limit", "replaced"), [(4, 0), (5, 1), (7, 3), (8, 4)])
def test_outdated_nodes_are_replaced_as_many_at_a_time_as_the_cap_has_room_for(limit, replaced):
    olds = [f"old-{index}" for index in range(4)]
    kinds = tuple(PodGroup(pods(app, memory=memory).shape, ()) for app, memory in (("web", "1Gi"), ("db", "2Gi")))
    candidates = tuple(
        Candidate(each, "default", "small", "on-demand", 0.1, {0: (f"web/{each}",), 1: (f"db/{each}",)}, 2)
        for each in olds
    )
    problem = Problem((), (pool(),), nodes=tuple(map(node, olds)), cap=cap(nodes=limit, staying=[(2, 0.1)] * 4))
    verdict = replace_outdated(
        Review(problem, kinds, candidates, {"default": 4}, closed=tuple(olds)), Catalog((SMALL,))
    )
    launched = sum(len(move.replacements) for move in verdict.moves)
    assert launched == sum(len(move.targets) for move in verdict.moves) <= replaced
    assert bool(launched) == bool(replaced)
