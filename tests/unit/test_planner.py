"""The planner's rules, one case each. Every plan also goes through the independent checker."""

import msgspec
import pytest

from shared.catalogs import load_catalog
from shared.model import names
from shared.model.catalog import Catalog
from shared.model.taints import Taint
from shared.planning.planner import plan
from shared.planning.problem import Problem
from tests.support.manifests import requirement
from tests.support.plan_checker import check_plan
from tests.support.problems import PREFERRED, REQUIRED, daemon, machine, node, node_affinity, pods, pool

GPU = "nvidia.com/gpu"
SMALL, MEDIUM, LARGE = machine("small", 2, 8, 0.1), machine("medium", 4, 16, 0.2), machine("large", 16, 64, 0.8)
DEDICATED = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}
SELECTS_WEB = {"topologyKey": names.HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}}


def planned(*groups, pools=None, types=(SMALL, MEDIUM, LARGE), **fields):
    problem, catalog = Problem(groups, (pool(),) if pools is None else tuple(pools), **fields), Catalog(tuple(types))
    result = plan(problem, catalog)
    check_plan(problem, catalog, result)
    return result


def bought(result):
    return sorted(each.instance_type for each in result.nodes)


def listed(claim, key=names.INSTANCE_TYPE):
    (values,) = (each.values for each in claim.requirements if each.key == key)
    return values


def refusal(result):
    (entry,) = result.unschedulable
    (only,) = entry.refusals
    return only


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


def test_a_sold_out_offering_is_passed_over():
    (claim,) = planned(pods("web"), sold_out=(("small", "a", "on-demand"),)).nodes
    assert (claim.instance_type, claim.zone) == ("small", "b")


def test_running_nodes_come_first_then_those_in_flight_then_new_ones():
    nodes = (node("a-coming", 2, in_flight=True), node("running", 4, requested={"cpu": 3000}))
    assert planned(pods("web"), nodes=nodes).seated == {"running": ("default/web-0",)}
    result = planned(pods("web", 4), nodes=nodes)
    assert ({name: len(on) for name, on in result.seated.items()}, bought(result)) == (
        {"running": 1, "a-coming": 2},
        ["small"],
    )


def test_promised_pods_keep_their_node():
    picky, easy = pods("picky", nodeSelector={"disk": "ssd"}), pods("easy", cpu="2")
    ssd = node("a", 2, {"disk": "ssd"}, in_flight=True, promised={picky.shape.fingerprint: 1})
    assert planned(picky, easy, nodes=(ssd, node("b", 2))).seated == {"a": picky.pods, "b": easy.pods}


def test_room_is_kept_for_a_daemon_that_is_not_there_yet():
    agent = (daemon("agent"),)
    assert not planned(pods("web", cpu="4"), daemons=agent, nodes=(node("n"),)).seated
    started = node("n", 5, requested={"cpu": 1000}, daemons=("default/agent",))
    assert planned(pods("web", cpu="4"), daemons=agent, nodes=(started,)).seated


def test_an_existing_nodes_taint_needs_a_toleration():
    tainted = (node("n", taints=(msgspec.convert(DEDICATED, Taint),)),)
    result = planned(pods("db", tolerations=[DEDICATED]), pods("web"), nodes=tainted)
    assert (result.seated, bought(result)) == ({"n": ("default/db-0",)}, ["small"])


@pytest.mark.parametrize(
    ("fields", "state", "code", "words"),
    [
        ({"cpu": "17"}, pool(), "resources", "requests 17 cpu, and the largest instance type that it could use has 16"),
        ({"cpu": "1e30"}, pool(), "resources", "cpu"),
        ({"extra": {GPU: 1}}, pool(), "resources", "1 nvidia.com/gpu, and no instance type that it could use has any"),
        ({"nodeSelector": {"team": "x"}}, pool(), "node_selector", "team In [x]"),
        ({"nodeSelector": {names.ZONE: "z"}}, pool(), "node_selector", "zone In [z]"),
        ({"affinity": node_affinity([])}, pool(), "node_selector", "only empty terms"),
        ({}, pool(taints=[DEDICATED]), "taint", "dedicated=db:NoSchedule"),
        ({}, pool("default", requirement(names.ARCH, "arm64")), "pool_requirements", "arch In [arm64]"),
        ({}, pool("default", requirement("team", "a"), labels={"team": "b"}), "pool_requirements", "team"),
        ({}, pool(limits={"cpu": 10}, usage={"cpu": 9}), "limits", "cpu: 1 of 10 left"),
        ({}, pool("default", requirement(names.ZONE, operator="Exists") | {"minValues": 3}), "min_values", "3 for"),
        ({}, pool(unusable="its class is missing"), "pool_unusable", "its class is missing"),
        ({}, pool(replicas=2), "pool_static", "fixed number"),
    ],
)
def test_a_refusal_names_its_cause(fields, state, code, words):
    found = refusal(planned(pods("web", **fields), pools=[state]))
    assert (found.code, found.nodepool) == (code, "default")
    assert words in found.message


def test_a_refusal_counts_what_each_rule_removed():
    without_medium = pool("default", requirement(names.INSTANCE_TYPE, "medium", operator="NotIn"))
    group = pods("web", cpu="3", nodeSelector={names.ZONE: "a"})
    found = refusal(planned(group, pools=[without_medium], sold_out=(("large", "a", "on-demand"),)))
    assert found.code == "sold_out"
    assert found.removed == {"pool_requirements": 2, "node_selector": 2, "resources": 1, "sold_out": 1}


def test_no_pool_and_an_empty_catalog_are_refusals_too():
    assert refusal(planned(pods("web"), pools=[])).code == "no_nodepool"
    assert refusal(planned(pods("web"), types=[])).code == "empty_catalog"


@pytest.mark.parametrize(
    ("code", "fields"),
    [
        ("pod_affinity", {"affinity": {"podAffinity": {REQUIRED: [SELECTS_WEB]}}}),
        ("pod_anti_affinity", {"affinity": {"podAntiAffinity": {REQUIRED: [SELECTS_WEB]}}}),
        (
            "topology_spread",
            {"topologySpreadConstraints": [SELECTS_WEB | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]},
        ),
        ("host_port", {"initContainers": [{"restartPolicy": "Always", "ports": [{"hostPort": 80}]}]}),
        ("volume_claim", {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}),
        ("device_claim", {"resourceClaims": [{"name": "gpu"}]}),
    ],
)
def test_a_rule_that_the_planner_lacks_refuses_only_that_pod(code, fields):
    result = planned(pods("web", **fields), pods("other"), nodes=(node("n"),))
    assert refusal(result).code == f"unsupported_{code}"
    assert result.seated == {"n": ("default/other-0",)}


def test_a_residents_anti_affinity_refuses_only_the_pods_that_it_selects():
    loner = pods("loner", affinity={"podAntiAffinity": {REQUIRED: [SELECTS_WEB]}}).shape
    result = planned(
        pods("web"),
        pods("web", namespace="elsewhere"),
        nodes=(node("n", residents={loner.fingerprint: 1}),),
        resident_shapes={loner.fingerprint: loner},
    )
    assert refusal(result).code == "unsupported_pod_anti_affinity"
    assert result.seated == {"n": ("elsewhere/web-0",)}


def test_free_offerings_are_planned():
    assert bought(planned(pods("web", 32), types=[machine("free", 16, 64, 0.0), SMALL])) == ["free"] * 2


def test_a_mixed_load_is_planned_on_the_bundled_catalog():
    groups = pods("web", 12, cpu="500m"), pods("train", extra={GPU: 1}), pods("arm", nodeSelector={names.ARCH: "arm64"})
    result = planned(*groups, types=load_catalog(None).types, daemons=(daemon("agent", cpu="100m", memory="100Mi"),))
    assert not result.unschedulable
    assert sum(GPU in each.allocatable for each in result.nodes) == 1
