"""What Karpenter's users have reported, one test each."""

import pytest

from shared.model import names
from tests.support.manifests import requirement
from tests.support.planning import (
    DEDICATED,
    GPU,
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
    GIB,
    PREFERRED,
    apart,
    daemon,
    machine,
    near,
    node,
    node_affinity,
    pods,
    pool,
    spread,
    term,
)


def test_two_thousand_pods_on_a_sold_out_gpu_type_hold_up_nobody_and_all_get_a_reason():
    train = [pods(f"train-{index}", 20, memory=f"{1000 + index}Mi", extra={GPU: 1}) for index in range(100)]
    types = [SMALL, machine("gpu", 8, 32, 1.0, extra={GPU: 1})]
    result = planned(*train, pods("web", 2), types=types, sold_out=tuple(("gpu", zone, "on-demand") for zone in "ab"))
    assert (bought(result), len(refused(result)), refusal(result).code) == (["small"], 2000, "sold_out")


@pytest.mark.parametrize(("urgent_cpu", "batch_cpu"), [("1", "4"), ("4", "1"), ("2", "2")])
@pytest.mark.parametrize("limits", [{"cpu": 8}, {"nodes": 2}])
def test_under_a_limit_higher_priority_goes_first(urgent_cpu, batch_cpu, limits):
    urgent = pods("urgent", 2, cpu=urgent_cpu, priority=100)
    batch = pods("batch", 40, cpu=batch_cpu, nodeSelector={names.ZONE: "b"})
    result = planned(batch, urgent, pools=[pool(limits=limits)])
    assert set() < set(refused(result)) <= set(batch.pods)


def test_a_pod_that_avoids_a_hostname_gets_a_node():
    group = pods("web", affinity=node_affinity([requirement(names.HOSTNAME, "old", operator="NotIn")]))
    result = planned(group, nodes=(node("old"),))
    assert (result.seated, bought(result)) == ({}, ["small"])


def test_a_pod_with_host_affinity_to_a_daemon_gets_a_node_that_will_run_it():
    agent = daemon("agent", nodeSelector={names.INSTANCE_TYPE: "medium"})
    result = planned(pods("web", 6, affinity=near(term("agent"))), daemons=(agent,))
    assert [listed(claim) for claim in result.nodes] == [("medium",)] * 2


@pytest.mark.parametrize("taints", [[], [DEDICATED]])
def test_an_unrelated_pool_with_a_zone_that_does_not_exist_does_not_hold_up_a_spread(taints):
    pools = [pool(), pool("unrelated", requirement(names.ZONE, "a", "nowhere"), taints=taints)]
    result = planned(pods("web", 6, topologySpreadConstraints=[spread("web")]), pools=pools)
    assert new_pods_by(result) == {"a": 3, "b": 3}


@pytest.mark.parametrize("key", [names.HOSTNAME, names.ZONE])
def test_soft_anti_affinity_does_not_buy_a_node_for_each_pod(key):
    wish = {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": term("web", key)}]}}
    assert bought(planned(pods("web", 6, cpu="100m", affinity=wish))) == ["small"]


def test_three_pods_that_exclude_each_other_by_zone_get_three_nodes_in_one_pass():
    groups = (pods(name, labels={"app": "db"}, affinity=apart(term("db", names.ZONE))) for name in "xyz")
    result = planned(*groups, types=IN_THREE_ZONES)
    assert sorted(listed(claim, names.ZONE) for claim in result.nodes) == [("a",), ("b",), ("c",)]


@pytest.mark.parametrize("resource", ["memory", "ephemeral-storage"])
def test_a_type_that_turned_out_smaller_is_not_bought_again_and_nor_are_its_like(resource):
    sizes = {"small": 8, "twin": 8, "roomy": 16}
    types = [machine(name, 2, 8, 0.1 + at, extra={resource: sizes[name] * GIB}) for at, name in enumerate(sizes)]
    group, learned = pods("web", extra={resource: "7900Mi"}), pool(observed={"small": {resource: 7 * GIB}})
    assert bought(planned(group, types=types)) == ["small"]
    assert [listed(claim) for claim in planned(group, types=types, pools=[learned]).nodes] == [("roomy",)]
    assert refusal(planned(group, types=types[:2], pools=[learned])).code == "resources"


def test_a_pool_whose_launches_fail_comes_last_whatever_its_weight():
    pools = [pool("preferred", weight=100, troubled=True), pool("next")]
    loyal = pods("loyal", cpu="2", nodeSelector={names.NODEPOOL: "preferred"})
    result = planned(pods("web", cpu="2"), loyal, pools=pools)
    assert {each.nodepool: each.pods for each in result.nodes} == {"next": ("default/web-0",), "preferred": loyal.pods}
