"""Weights, limits and minValues."""

import msgspec
import pytest

from shared.model import names
from shared.model.catalog import Catalog
from shared.planning.planner import plan
from shared.planning.problem import Problem
from tests.support.manifests import requirement
from tests.support.planning import (
    SMALL,
    bought,
    listed,
    new_pods_by,
    planned,
    refusal,
    refused,
)
from tests.support.problems import (
    after_launch,
    apart,
    machine,
    node,
    pods,
    pool,
    reserved,
    spread,
    term,
)


def at_least(count, key=names.INSTANCE_TYPE):
    return requirement(key, operator="Exists") | {"minValues": count}


def test_weight_beats_price_until_the_limit_and_price_decides_between_equals():
    types = [SMALL, machine("dear", 2, 8, 0.5)]
    dear, cheap = (requirement(names.INSTANCE_TYPE, name) for name in ("dear", "small"))
    pools = [pool("heavy", dear, weight=10, limits={"cpu": 4}), pool("a-cheap", cheap), pool("z-dear", dear)]
    result = planned(pods("web", 3, cpu="2"), pools=pools, types=types)
    assert [each.nodepool for each in result.nodes] == ["heavy", "heavy", "a-cheap"]


def test_alternatives_are_trimmed_near_a_limit():
    (claim,) = planned(pods("web"), pools=[pool(limits={"cpu": 100}, usage={"cpu": 90})]).nodes
    assert listed(claim) == ("small", "medium")


def test_a_node_limit_calls_for_larger_nodes():
    result = planned(pods("web", 16), pools=[pool(limits={"nodes": 1})], types=[SMALL, machine("large", 16, 64, 2.0)])
    assert (bought(result), result.unschedulable) == (["large"], ())


def test_min_values_keeps_nodes_small_enough_for_several_types():
    flexible = pool("default", requirement(names.INSTANCE_TYPE, operator="Exists") | {"minValues": 2})
    result = planned(pods("web", 16), pools=[flexible])
    assert not result.unschedulable
    assert all({"medium", "large"} <= set(listed(claim)) for claim in result.nodes)


def test_a_pod_can_select_a_light_pool():
    result = planned(
        pods("web", nodeSelector={names.NODEPOOL: "light"}), pools=[pool("heavy", weight=9), pool("light")]
    )
    assert new_pods_by(result, names.NODEPOOL) == {"light": 1}


def test_a_limit_of_three_cpus_takes_one_of_two_pods_that_exclude_each_other():
    result = planned(pods("web", 2, cpu="1500m", affinity=apart(term("web"))), pools=[pool(limits={"cpu": 3})])
    assert (bought(result), len(refused(result)), refusal(result).code) == (["small"], 1, "limits")


def test_a_limit_of_two_nodes_refuses_the_third_pass():
    problem, catalog, counts = Problem((), (pool(limits={"nodes": 2}),)), Catalog((SMALL,)), []
    for replicas in (1, 2, 3):
        problem = msgspec.structs.replace(problem, groups=(pods("web", replicas, cpu="2"),))
        result = plan(problem, catalog)
        problem = after_launch(problem, result)
        counts.append(len(result.nodes))
    assert (counts, refusal(result).code) == ([1, 1, 0], "limits")


def test_a_node_limit_holds_within_one_pass():
    assert bought(planned(pods("web", 5, cpu="2"), pools=[pool(limits={"nodes": 2})], types=[SMALL])) == ["small"] * 2


@pytest.mark.parametrize(("policy", "nodepool", "relaxed"), [("Strict", "light", False), ("BestEffort", "heavy", True)])
def test_best_effort_relaxes_a_heavy_pool_before_it_uses_a_light_one(policy, nodepool, relaxed):
    pools = [pool("heavy", at_least(5), weight=10), pool("light")]
    (claim,) = planned(pods("web"), pools=pools, min_values_policy=policy).nodes
    assert (claim.nodepool, claim.min_values_relaxed) == (nodepool, relaxed)
    assert [each.min_values for each in claim.requirements if each.min_values] == ([3] if relaxed else [])


def test_a_reservation_is_used_though_its_one_type_is_fewer_than_min_values():
    types = [reserved(SMALL, "r-1", 1), machine("other", 4, 8, 1)]
    (claim,) = planned(pods("web"), pools=[pool("default", at_least(2))], types=types).nodes
    assert (claim.reservation, claim.min_values_relaxed) == ("r-1", True)


def test_a_type_that_min_values_needs_outlasts_the_cut_to_600():
    types = [*(machine(f"t{i}", 2, 8, 1 + i) for i in range(610)), machine("dearest", 4, 8, 1000)]
    (claim,) = planned(pods("web"), pools=[pool("default", at_least(2, "cores"))], types=types).nodes
    assert (len(listed(claim)), listed(claim)[-1]) == (600, "dearest")


def test_min_values_of_zones_holds_though_a_spread_would_have_the_claim_in_one():
    rules = {"nodeSelector": {"team": "x"}, "topologySpreadConstraints": [spread("web", nodeAffinityPolicy="Ignore")]}
    groups, nodes = (pods("web", 2, **rules), pods("other")), (node("n", 2, {names.ZONE: "a", "team": "x"}),)
    problem = Problem(groups, (pool("default", at_least(2, names.ZONE)),), nodes=nodes)
    (claim,) = plan(problem, Catalog((SMALL,))).nodes
    assert listed(claim, names.ZONE) == ("a", "b")
