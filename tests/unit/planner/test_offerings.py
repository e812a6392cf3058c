"""Which offerings are bought, and which a claim lists."""

import pytest

from shared.catalogs import load_catalog
from shared.model import names
from tests.support.manifests import requirement
from tests.support.planning import (
    GPU,
    LARGE,
    MEDIUM,
    SMALL,
    bought,
    listed,
    new_pods_by,
    planned,
    refusal,
)
from tests.support.problems import (
    RESERVATION_ID,
    daemon,
    machine,
    pods,
    pool,
    reserved,
)


def test_a_pod_gets_the_cheapest_type_and_its_claim_lists_all_that_fit():
    (claim,) = planned(pods("web", cpu="3")).nodes
    assert (claim.instance_type, claim.usd_per_hour) == ("medium", 0.2)
    assert listed(claim) == ("medium", "large")
    assert listed(claim, names.ZONE) == ("a", "b")
    assert claim.ceiling == LARGE.capacity


def test_a_larger_type_is_chosen_when_it_is_cheaper():
    (claim,) = planned(pods("web"), types=[SMALL, machine("bargain", 8, 32, 0.05)]).nodes
    assert listed(claim) == ("bargain", "small")


@pytest.mark.parametrize(("large_price", "expected"), [(0.805, ["large"]), (0.9, ["small"] * 8)])
def test_fewer_nodes_win_only_within_one_percent(large_price, expected):
    assert bought(planned(pods("web", 16), types=[SMALL, machine("large", 16, 64, large_price)])) == expected


def test_pods_that_complement_each_other_share_nodes():
    types = [machine("compute", 8, 16, 0.34), machine("general", 8, 32, 0.38), machine("memory", 8, 64, 0.5)]
    result = planned(
        pods("busy", 40, cpu="1500m", memory="1Gi"), pods("big", 40, cpu="500m", memory="7Gi"), types=types
    )
    assert bought(result) == ["general"] * 10


def test_plain_pods_fill_a_gpu_node_but_cause_none():
    types = [MEDIUM, machine("gpu", 4, 16, 1.0, extra={GPU: 1})]
    assert bought(planned(pods("train", extra={GPU: 1}), pods("web", 7), types=types)) == ["gpu", "medium"]


@pytest.mark.parametrize(("price", "expected"), [(0.2, ("medium",)), (0.1, ("m.metal", "medium"))])
def test_metal_has_to_be_really_cheaper(price, expected):
    (claim,) = planned(pods("web"), types=[machine("m.metal", 4, 16, price), MEDIUM]).nodes
    assert listed(claim) == expected


def test_a_claim_lists_the_600_cheapest_types_at_most():
    (claim,) = planned(pods("web"), types=[machine(f"t{i}", 2, 8, 1000 - i) for i in range(700)]).nodes
    assert listed(claim) == tuple(f"t{i}" for i in range(699, 99, -1))


def test_spot_prices_count_only_where_the_pool_allows_spot():
    types = [machine("steady", 2, 8, 0.1), machine("volatile", 2, 8, 0.2, spot=0.01)]
    on_demand = pool("default", requirement(names.CAPACITY_TYPE, "on-demand"))
    assert bought(planned(pods("web"), types=types)) == ["volatile"]
    assert bought(planned(pods("web"), types=types, pools=[on_demand])) == ["steady"]


def test_a_sold_out_offering_is_passed_over():
    (claim,) = planned(pods("web"), sold_out=(("small", "a", "on-demand"),)).nodes
    assert (claim.instance_type, claim.zone) == ("small", "b")


def test_a_resource_that_only_a_sold_out_offering_has_is_not_for_sale():
    types = [SMALL, machine("gpu", 4, 16, 1.0, zones="a", extra={GPU: 1})]
    result = planned(pods("train", extra={GPU: 1}), types=types, sold_out=(("gpu", "a", "on-demand"),))
    assert refusal(result).code == "sold_out"


def test_a_request_for_none_of_an_unknown_resource_fits():
    assert bought(planned(pods("web", extra={"example.com/unknown": 0}))) == ["small"]


def test_reservations_are_used_first_and_the_rest_falls_back_in_the_same_pass():
    types = [reserved(reserved(SMALL, "r-1", 1), "r-2", 1, zone="b")]
    result = planned(pods("web", 3, cpu="2"), types=types)
    assert new_pods_by(result, RESERVATION_ID) == {"r-1": 1, "r-2": 1, None: 1}
    for claim in result.nodes:
        assert listed(claim, names.CAPACITY_TYPE) == ("reserved" if claim.reservation else "on-demand",)


def test_a_reservations_slots_are_counted_across_pools_and_earlier_claims():
    groups = (pods(name, 2, cpu="2", nodeSelector={names.NODEPOOL: name}) for name in "xy")
    types = [reserved(SMALL, "r-1", 3)]
    result = planned(*groups, pools=[pool("x"), pool("y")], types=types, reservations_used={"r-1": 2})
    assert new_pods_by(result, names.CAPACITY_TYPE) == {"reserved": 1, "on-demand": 3}


def test_a_pod_falls_back_on_a_lighter_pool_once_the_reservation_is_held():
    pools = [pool("paid", requirement(names.CAPACITY_TYPE, "reserved"), weight=10), pool("rest")]
    result = planned(pods("web", 2, cpu="2"), pools=pools, types=[reserved(SMALL, "r-1", 1)])
    assert new_pods_by(result, names.NODEPOOL) == {"paid": 1, "rest": 1}


def test_free_offerings_are_planned():
    assert bought(planned(pods("web", 32), types=[machine("free", 16, 64, 0.0), SMALL])) == ["free"] * 2


def test_a_mixed_load_is_planned_on_the_bundled_catalog():
    groups = pods("web", 12, cpu="500m"), pods("train", extra={GPU: 1}), pods("arm", nodeSelector={names.ARCH: "arm64"})
    result = planned(*groups, types=load_catalog(None).types, daemons=(daemon("agent", cpu="100m", memory="100Mi"),))
    assert not result.unschedulable
    assert sum(GPU in each.allocatable for each in result.nodes) == 1
