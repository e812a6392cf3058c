"""Selectors, labels, taints, preferences and DaemonSets."""

import pytest

from shared.model import names
from tests.support.manifests import requirement
from tests.support.planning import (
    DEDICATED,
    MEDIUM,
    bought,
    listed,
    new_pods_by,
    planned,
    refusal,
)
from tests.support.problems import (
    PREFERRED,
    daemon,
    node,
    node_affinity,
    pods,
    pool,
    preferring,
    term,
)

SELECTS_WEB = term("web")


def test_a_later_affinity_term_and_an_old_label_name_are_honoured():
    terms = [requirement(names.ZONE, "nowhere")], [requirement("failure-domain.beta.kubernetes.io/zone", "b")]
    (claim,) = planned(pods("web", affinity=node_affinity(*terms))).nodes
    assert listed(claim, names.ZONE) == ("b",)


def test_a_new_node_is_never_the_named_host():
    avoids = node_affinity([requirement(names.HOSTNAME, "old", operator="NotIn")])
    result = planned(pods("avoids", affinity=avoids), pods("needs", nodeSelector={names.HOSTNAME: "old"}))
    assert [each.pods for each in result.nodes] == [("default/avoids-0",)]
    assert refusal(result).code == "node_selector"


@pytest.mark.parametrize(
    ("of_pool", "selector", "value"),
    [
        (requirement("team", "a", "b"), {}, "a"),
        (requirement("team", "a", "b"), {"team": "b"}, "b"),
        (requirement("team", operator="Exists"), {"team": "x"}, "x"),
        (requirement("team", operator="Exists"), {}, "0"),
        (requirement("team", "7", operator="Gt"), {}, "8"),
        (requirement("team", "a", operator="NotIn"), {}, None),
        (requirement("team", operator="DoesNotExist"), {}, None),
    ],
)
def test_a_required_custom_key_gets_a_concrete_label(of_pool, selector, value):
    (claim,) = planned(pods("web", nodeSelector=selector), pools=[pool("default", of_pool)]).nodes
    assert claim.claim_labels.get("team") == value


def test_soft_rules_block_nothing():
    nowhere = {"weight": 1, "preference": {"matchExpressions": [requirement(names.ZONE, "nowhere")]}}
    apart = {"weight": 1, "podAffinityTerm": SELECTS_WEB}
    group = pods(
        "web",
        2,
        affinity={"nodeAffinity": {PREFERRED: [nowhere]}, "podAntiAffinity": {PREFERRED: [apart]}},
        topologySpreadConstraints=[SELECTS_WEB | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}],
    )
    reluctant = pool(taints=[DEDICATED | {"effect": "PreferNoSchedule"}])
    assert bought(planned(group, pools=[reluctant])) == ["small"]


def test_a_clean_pool_comes_before_one_that_prefers_no_pods():
    reluctant = pool("reluctant", weight=100, taints=[DEDICATED | {"effect": "PreferNoSchedule"}])
    assert [each.nodepool for each in planned(pods("web"), pools=[reluctant, pool("clean")]).nodes] == ["clean"]


def test_daemons_count_only_where_they_would_run():
    in_zone_a = daemon("agent", nodeSelector={names.ZONE: "a"})
    (claim,) = planned(pods("web", cpu="2"), daemons=(in_zone_a,)).nodes
    assert (claim.instance_type, listed(claim, names.ZONE)) == ("small", ("b",))
    (claim,) = planned(pods("web", cpu="2"), daemons=(daemon("agent"),)).nodes
    assert (claim.instance_type, claim.requests["cpu"]) == ("medium", 3000)


def test_the_cheapest_of_several_required_terms_wins_not_the_earliest():
    terms = ([requirement(names.INSTANCE_TYPE, name)] for name in ("large", "small"))
    assert bought(planned(pods("web", affinity=node_affinity(*terms)))) == ["small"]


def test_a_label_that_one_pod_chose_suits_another_that_only_needs_it_to_exist():
    any_team = pods("any", affinity=node_affinity([requirement("team", operator="Exists")]))
    open_team = pool("default", requirement("team", operator="Exists"))
    result = planned(pods("x", nodeSelector={"team": "x"}), any_team, pools=[open_team])
    assert [each.claim_labels["team"] for each in result.nodes] == ["x"]


def test_a_toleration_creates_no_taint_and_no_label():
    assert planned(pods("web", tolerations=[DEDICATED])) == planned(pods("web"))


@pytest.mark.parametrize(("operator", "fits"), [("Gt", True), ("Lt", False)])
def test_a_toleration_can_compare_numbers(operator, fits):
    group = pods("web", tolerations=[{"key": "grade", "operator": operator, "value": "5"}])
    result = planned(group, pools=[pool(taints=[{"key": "grade", "value": "7", "effect": "NoSchedule"}])])
    assert bool(result.nodes) is fits


def test_a_preference_that_contradicts_a_requirement_is_dropped():
    group = pods("web", nodeSelector={names.ZONE: "b"}, affinity=preferring(requirement(names.ZONE, "a")))
    assert new_pods_by(planned(group)) == {"b": 1}


def test_preferences_add_up_from_the_heaviest_and_outrank_weight():
    wishes = requirement(names.ZONE, "b"), requirement(names.ZONE, "a"), requirement("cores", "4")
    group, pools = pods("web", affinity=preferring(*wishes)), [pool("heavy", wishes[1], weight=10), pool("light")]
    (claim,) = planned(group, pools=pools).nodes
    assert (claim.nodepool, listed(claim), listed(claim, names.ZONE)) == ("light", ("medium",), ("b",))
    (claim,) = planned(group, pools=pools, preference_policy="Ignore").nodes
    assert (claim.nodepool, claim.instance_type) == ("heavy", "small")


def test_a_preference_buys_no_node_while_there_is_room():
    group = pods("web", affinity=preferring(requirement(names.ZONE, "b")))
    assert planned(group, nodes=(node("n", labels={names.ZONE: "a"}),)).seated == {"n": group.pods}


@pytest.mark.parametrize(
    "rules",
    [
        {"nodeSelector": {names.INITIALIZED: "true"}},
        {"nodeSelector": {names.REGISTERED: "true"}},
        {"affinity": node_affinity([requirement("undefined", "x", operator="NotIn")])},
    ],
)
def test_a_daemon_counts_once_on_a_node_that_will_match_it(rules):
    (claim,) = planned(pods("web", 3), daemons=(daemon("agent", **rules),), types=[MEDIUM]).nodes
    assert claim.requests["cpu"] == 4000
    keys = {*claim.claim_labels, *(each.key for each in claim.requirements)}
    assert keys.isdisjoint({names.INITIALIZED, names.REGISTERED, "undefined"})


def test_a_daemons_port_leaves_only_the_types_that_it_does_not_run_on():
    agent = daemon("agent", cpu="0", ports=[{"hostPort": 80}], nodeSelector={names.INSTANCE_TYPE: "small"})
    (claim,) = planned(pods("web", ports=[{"hostPort": 80}]), daemons=(agent,)).nodes
    assert listed(claim) == ("medium", "large")


@pytest.mark.parametrize(
    ("other", "nodes"),
    [
        ({"hostIP": "10.0.0.1"}, 2),
        ({"hostIP": "::"}, 2),
        ({}, 2),
        ({"hostIP": "10.0.0.2"}, 1),
        ({"protocol": "UDP"}, 1),
        ({"hostPort": 81}, 1),
    ],
)
def test_host_ports_clash_on_one_port_protocol_and_address(other, nodes):
    groups = pods("a", ports=[{"hostPort": 80, "hostIP": "10.0.0.1"}]), pods("b", ports=[{"hostPort": 80} | other])
    assert len(planned(*groups).nodes) == nodes
