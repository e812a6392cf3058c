"""What volumes ask of a node: reach and attachments."""

import pytest

from shared.model import names
from tests.support.manifests import requirement
from tests.support.planning import (
    IN_THREE_ZONES,
    listed,
    new_pods_by,
    planned,
    refusal,
)
from tests.support.problems import (
    CSI,
    counted,
    node,
    pods,
    shapes_of,
    spread,
    with_volumes,
)


def in_zones(*zones):
    return [[requirement(names.ZONE, zone)] for zone in zones]


def test_a_later_term_of_a_volume_will_do_and_all_volumes_must_hold():
    assert new_pods_by(planned(with_volumes(pods("db"), in_zones("nowhere", "b")))) == {"b": 1}
    group = with_volumes(pods("db"), in_zones("a", "c"), in_zones("b", "c"))
    assert new_pods_by(planned(group, types=IN_THREE_ZONES)) == {"c": 1}


def test_a_local_volume_keeps_its_pod_to_its_host():
    group = with_volumes(pods("db"), [[requirement(names.HOSTNAME, "home")]])
    assert planned(group, nodes=(node("away"), node("home"))).seated == {"home": group.pods}
    assert refusal(planned(group, nodes=(node("away"),))).code == "volume_topology"


def test_a_volumes_zone_does_not_narrow_the_domains_of_a_spread():
    group = with_volumes(pods("db", 3, topologySpreadConstraints=[spread("db", minDomains=3)]), in_zones("a"))
    resident = pods("db")
    nodes = tuple(node(zone, 0, {names.ZONE: zone}, residents=counted(resident)) for zone in "bc")
    result = planned(group, nodes=nodes, resident_shapes=shapes_of(resident), types=IN_THREE_ZONES)
    assert (new_pods_by(result), refusal(result).code) == ({"a": 2}, "topology_spread")


def test_six_pods_with_two_volumes_each_need_a_second_node_at_a_limit_of_ten():
    result = planned(with_volumes(pods("db", 6), own=2), nodes=(node("n", 16, attach_limits={CSI: 10}),))
    assert (len(result.seated["n"]), len(result.nodes)) == (5, 1)


@pytest.mark.parametrize("attached", [(), ("data",)])
def test_a_shared_volume_is_attached_once(attached):
    group = with_volumes(pods("db", 6), shared=["data"])
    one_slot = node("n", 16, attach_limits={CSI: 1}, volumes={CSI: attached})
    assert planned(group, nodes=(one_slot,)).seated == {"n": group.pods}


def test_a_node_above_its_limit_still_takes_pods_that_attach_nothing():
    crowded = node("n", attach_limits={CSI: 1}, volumes={CSI: ("x", "y")})
    assert planned(with_volumes(pods("db"), own=1), pods("web"), nodes=(crowded,)).seated == {"n": ("default/web-0",)}


def test_new_nodes_have_limits_too():
    group = with_volumes(pods("db", 6, cpu="100m"), own=2)
    result = planned(group, attach_limits={CSI: {"": 4, "medium": 1}})
    assert [len(each.pods) for each in result.nodes] == [2, 2, 2]
    assert not any("medium" in listed(claim) for claim in result.nodes)
