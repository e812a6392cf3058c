"""Topology spread."""

import msgspec
import pytest

from shared.model import names
from shared.model.taints import Taint
from tests.support.manifests import requirement
from tests.support.planning import (
    DEDICATED,
    IN_THREE_ZONES,
    bought,
    new_pods_by,
    planned,
    refused,
)
from tests.support.problems import (
    counted,
    node,
    node_affinity,
    pods,
    pool,
    preferring,
    shapes_of,
    spread,
)


def web(count, *, cpu="1", rules=None, **constraint):
    return pods("web", count, cpu=cpu, topologySpreadConstraints=[spread("web") | constraint], **(rules or {}))


def running(**by_zone):
    """A full node in each zone, with that many pods of the workload."""
    nodes = tuple(node(zone, 0, {names.ZONE: zone}, residents=counted(web(count))) for zone, count in by_zone.items())
    return {"nodes": nodes, "resident_shapes": shapes_of(web(1))}


def only(*zones):
    return {"pools": [pool("default", requirement(names.ZONE, *zones))]}


@pytest.mark.parametrize(
    ("group", "setting", "new"),
    [
        pytest.param(web(6), {}, {"a": 2, "b": 2, "c": 2}, id="evenly"),
        pytest.param(web(6), running(a=1) | only("b", "c"), {"b": 2, "c": 2}, id="a zone that is no longer offered"),
        pytest.param(web(10, maxSkew=5), running(a=1, b=1) | only("c"), {"c": 6}, id="one zone left, up to the skew"),
        pytest.param(web(3, minDomains=3), only("a", "b"), {"a": 1, "b": 1}, id="too few domains"),
        pytest.param(web(6, minDomains=3), {}, {"a": 2, "b": 2, "c": 2}, id="just enough domains"),
        pytest.param(
            web(4, rules={"affinity": node_affinity([requirement(names.ZONE, "a", "b")])}),
            running(c=0),
            {"a": 2, "b": 2},
            id="required affinity narrows the domains",
        ),
        pytest.param(
            web(6, rules={"affinity": preferring(requirement(names.ZONE, "a", "b"))}),
            {},
            {"a": 2, "b": 2, "c": 2},
            id="preferred affinity does not",
        ),
        pytest.param(
            web(4, rules={"nodeSelector": {names.ZONE: "a"}}, nodeAffinityPolicy="Ignore"),
            running(c=0),
            {"a": 1},
            id="nor does affinity that is ignored",
        ),
        pytest.param(web(4, whenUnsatisfiable="ScheduleAnyway"), only("a", "b"), {"a": 2, "b": 2}, id="soft"),
        pytest.param(
            web(4, whenUnsatisfiable="ScheduleAnyway"), running(c=0) | only("a"), {"a": 4}, id="soft and unmet"
        ),
    ],
)
def test_new_pods_by_zone(group, setting, new):
    assert new_pods_by(planned(group, types=IN_THREE_ZONES, **setting)) == new


def test_new_pods_make_up_for_a_crowded_zone():
    by_zone = new_pods_by(planned(web(3), types=IN_THREE_ZONES, **running(a=3)))
    assert (set(by_zone), sorted(by_zone.values())) == ({"b", "c"}, [1, 2])


@pytest.mark.parametrize("selector", [None, {}, {"matchLabels": {"app": "other"}}])
def test_pods_that_their_own_selector_does_not_count_are_not_spread(selector):
    assert len(planned(web(4, cpu="100m", labelSelector=selector, rules={"memory": "0"})).nodes) == 1


def test_an_unknown_key_refuses_only_that_pod():
    result = planned(web(1, topologyKey="unknown"), pods("other"))
    assert (refused(result), bought(result)) == (["default/web-0"], ["small"])


@pytest.mark.parametrize(
    "pools",
    [
        [pool(name, labels={"team": name}) for name in "xy"],
        [pool(name, requirement("team", name), weight=weight) for name, weight in (("x", 10), ("y", 1))],
        [pool("default", requirement("team", "x", "y"))],
    ],
    ids=["two pools", "of unequal weight", "one open label"],
)
def test_pods_spread_over_the_values_of_a_custom_key(pools):
    assert new_pods_by(planned(web(6, topologyKey="team"), pools=pools), "team") == {"x": 3, "y": 3}


def test_a_spread_over_hosts_counts_the_next_node_as_an_empty_one():
    result = planned(web(6, cpu="100m", topologyKey=names.HOSTNAME, maxSkew=2))
    assert [len(each.pods) for each in result.nodes] == [2, 2, 2]


def test_pods_that_all_fit_on_existing_nodes_see_only_their_domains():
    result = planned(web(3), nodes=(node("n", labels={names.ZONE: "a"}),))
    assert (result.seated, result.nodes) == ({"n": web(3).pods}, ())


@pytest.mark.parametrize(("policy", "placed"), [("Ignore", 1), ("Honor", 3)])
def test_a_tainted_nodes_zone_counts_unless_taints_are_honoured(policy, placed):
    tainted = node("n", labels={names.ZONE: "b"}, taints=(msgspec.convert(DEDICATED, Taint),))
    assert new_pods_by(planned(web(3, nodeTaintsPolicy=policy), nodes=(tainted,), **only("a"))) == {"a": placed}


@pytest.mark.parametrize(
    ("resident", "field", "placed"),
    [
        (pods("web", labels={"revision": "2"}), "residents", 2),
        (pods("web", labels={"revision": "1"}), "residents", 1),
        (pods("web", labels={"revision": "2"}, namespace="other"), "residents", 1),
        (pods("web", labels={"revision": "2"}), "terminating", 1),
    ],
)
def test_only_live_pods_of_the_same_namespace_and_revision_count(resident, field, placed):
    group = web(3, matchLabelKeys=["revision"], rules={"labels": {"revision": "2"}})
    full = node("n", 0, {names.ZONE: "b"}, **{field: counted(resident)})
    result = planned(group, nodes=(full,), resident_shapes=shapes_of(resident), **only("a"))
    assert new_pods_by(result) == {"a": placed}
