"""Pod affinity and anti-affinity."""

from itertools import pairwise

import pytest

from shared.model import names
from tests.support.planning import (
    IN_THREE_ZONES,
    SMALL,
    bought,
    listed,
    new_pods_by,
    planned,
    refusal,
    refused,
)
from tests.support.problems import (
    PREFERRED,
    apart,
    counted,
    daemon,
    near,
    node,
    pods,
    shapes_of,
    term,
)

ZONE = names.ZONE


def test_zonal_self_anti_affinity_fills_every_zone_in_one_pass_and_a_fourth_pod_never_fits():
    result = planned(pods("web", 4, affinity=apart(term("web", ZONE))), types=IN_THREE_ZONES)
    assert (new_pods_by(result), refusal(result).code) == ({"a": 1, "b": 1, "c": 1}, "pod_anti_affinity")


def test_a_pod_and_the_one_that_it_avoids_get_their_zones_in_the_same_pass():
    result = planned(pods("web"), pods("shy", affinity=apart(term("web", ZONE))))
    assert sorted(listed(claim, ZONE) for claim in result.nodes) == [("a",), ("b",)]


@pytest.mark.parametrize("selector", [{}, {ZONE: "b"}], ids=["free", "pinned"])
def test_followers_join_their_targets_zone_in_the_same_pass(selector):
    result = planned(pods("db", nodeSelector=selector), pods("web", 9, affinity=near(term("db", ZONE))), types=[SMALL])
    (zones,) = {listed(claim, ZONE) for claim in result.nodes}
    assert (len(zones), refused(result)) == (1, [])


def test_pods_that_need_each_others_host_get_one_node_and_the_overflow_waits():
    result = planned(pods("web", 20, affinity=near(term("web"))))
    assert (bought(result), len(refused(result)), refusal(result).code) == (["large"], 4, "pod_affinity")


def test_self_affine_pods_with_incompatible_zones_get_one_node_as_kube_scheduler_binds_only_the_first():
    groups = (
        pods(zone, labels={"app": "web"}, nodeSelector={ZONE: zone}, affinity=near(term("web", ZONE))) for zone in "ab"
    )
    result = planned(*groups)
    assert (len(result.nodes), refusal(result).code) == (1, "pod_affinity")


@pytest.mark.parametrize("key", [names.HOSTNAME, ZONE])
@pytest.mark.parametrize("chain", ["abcd", "dcba", "cadb"])
def test_a_chain_of_pods_resolves_in_any_order(chain, key):
    followers = (pods(name, affinity=near(term(target, key))) for target, name in pairwise(chain))
    result = planned(pods(chain[0]), *followers)
    assert (list(new_pods_by(result).values()), refused(result)) == ([4], [])


def test_a_pod_whose_target_is_absent_is_refused():
    assert refusal(planned(pods("web", affinity=near(term("db", ZONE))))).code == "pod_affinity"


def test_one_pod_has_to_match_all_the_terms():
    wants_both = pods("web", affinity=near(term("db", ZONE), term("cache", ZONE)))
    assert refused(planned(wants_both, pods("db"), pods("cache"))) == ["default/web-0"]


@pytest.mark.parametrize(
    ("scope", "zones"),
    [
        ({}, ("a",)),
        ({"namespaces": ["other"]}, ("b",)),
        ({"namespaceSelector": {"matchLabels": {"stage": "test"}}}, ("b",)),
        ({"namespaces": ["default"], "namespaceSelector": {"matchLabels": {"stage": "test"}}}, ()),
        ({"namespaceSelector": {}}, ()),
    ],
)
def test_a_term_sees_only_its_namespaces(scope, zones):
    ours, theirs = pods("db"), pods("db", namespace="other")
    result = planned(
        pods("web", affinity=apart(term("db", ZONE, **scope))),
        nodes=(
            node("m", 0, {ZONE: "b"}, residents=counted(ours)),
            node("n", 0, {ZONE: "a"}, residents=counted(theirs)),
        ),
        resident_shapes=shapes_of(ours, theirs),
        namespaces={"other": {"stage": "test"}},
    )
    assert tuple(new_pods_by(result)) == zones


@pytest.mark.parametrize("field", ["residents", "terminating"])
def test_a_residents_anti_affinity_keeps_away_only_the_pods_that_it_selects(field):
    loner = pods("loner", affinity=apart(term("web")))
    nodes = (node("n", **{field: counted(loner)}),)
    result = planned(pods("web"), pods("web", namespace="other"), nodes=nodes, resident_shapes=shapes_of(loner))
    assert result.seated == {"n": ("other/web-0",)}
    assert [each.pods for each in result.nodes] == [("default/web-0",)]


def test_a_node_without_the_key_passes_anti_affinity():
    group = pods("web", 2, affinity=apart(term("web", ZONE)))
    assert planned(group, nodes=(node("n"),)).seated == {"n": group.pods}


def test_preferred_affinity_steers_the_zone():
    db, wish = pods("db"), {"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term("db", ZONE)}]}}
    nodes = (node("n", 0, {ZONE: "b"}, residents=counted(db)),)
    assert new_pods_by(planned(pods("web", affinity=wish), nodes=nodes, resident_shapes=shapes_of(db))) == {"b": 1}


@pytest.mark.parametrize(
    "others", [(), (pods("web", cpu="3", nodeSelector={ZONE: "a"}),)], ids=["alone", "in another pod's gap"]
)
@pytest.mark.parametrize("daemons_zone", ["b", "nowhere"])
def test_host_affinity_that_also_selects_a_daemon_can_do_without_it(others, daemons_zone):
    agent = daemon("agent", labels={"app": "db"}, nodeSelector={ZONE: daemons_zone})
    assert refused(planned(pods("db", affinity=near(term("db"))), *others, daemons=(agent,))) == []
