"""Each refusal has a code, and words that name its cause."""

import msgspec
import pytest

from shared.model import names
from shared.planning.problem import VolumeNeeds
from tests.support.manifests import requirement
from tests.support.planning import (
    DEDICATED,
    GPU,
    SMALL,
    planned,
    refusal,
)
from tests.support.problems import (
    CSI,
    apart,
    counted,
    daemon,
    machine,
    near,
    node,
    node_affinity,
    pods,
    pool,
    reserved,
    shapes_of,
    spread,
    term,
    with_volumes,
)

IN_A = pool("default", requirement(names.ZONE, "a"))


def beside(resident):
    """A full node in zone a with the group on it, and a pool that launches only there."""
    full = node("n", 0, {names.ZONE: "a"}, residents=counted(resident))
    return {"nodes": (full,), "resident_shapes": shapes_of(resident), "pools": [IN_A]}


@pytest.mark.parametrize(
    ("fields", "state", "code", "words"),
    [
        ({"cpu": "17"}, pool(), "resources", "requests 17 cpu, and the largest instance type that it could use has 16"),
        ({"cpu": "1e30"}, pool(), "resources", "cpu"),
        ({"extra": {GPU: 1}}, pool(), "resources", "1 nvidia.com/gpu, and no instance type that it could use has any"),
        ({"nodeSelector": {"team": "x"}}, pool(), "node_selector", "team In [x]"),
        ({"nodeSelector": {names.ZONE: "z"}}, pool(), "node_selector", "zone In [z]"),
        ({"affinity": node_affinity([])}, pool(), "node_selector", "can match no node"),
        ({}, pool(taints=[DEDICATED]), "taint", "dedicated=db:NoSchedule"),
        ({}, pool("default", requirement(names.ARCH, "arm64")), "pool_requirements", "arch In [arm64]"),
        ({}, pool("default", requirement("team", "a"), labels={"team": "b"}), "pool_requirements", "team"),
        ({}, pool(limits={"cpu": 10}, usage={"cpu": 9}), "limits", "cpu: 1 of 10 left"),
        ({}, pool("default", requirement(names.ZONE, operator="Exists") | {"minValues": 3}), "min_values", "3 for"),
        (
            {"affinity": near(term("db"))},
            pool(),
            "pod_affinity",
            "share a node with certain pods, and none of them has",
        ),
        ({"topologySpreadConstraints": [spread("web", "unknown")]}, pool(), "topology_key", "the label unknown"),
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
    ("group", "setting", "code", "words"),
    [
        (pods("web", affinity=near(term("db"))), beside(pods("db")), "pod_affinity", "and no new node would"),
        (
            pods("web", affinity=apart(term("db", names.ZONE))),
            beside(pods("db")),
            "pod_anti_affinity",
            "the pod's anti-affinity rules out every topology.kubernetes.io/zone",
        ),
        (
            pods("web"),
            beside(pods("db", affinity=apart(term("web", names.ZONE)))),
            "pod_anti_affinity",
            "other pods' anti-affinity",
        ),
        (
            pods("web", topologySpreadConstraints=[spread("web", minDomains=2)]),
            beside(pods("web")),
            "topology_spread",
            "maxSkew of 1 over topology.kubernetes.io/zone, or while there are fewer than 2 domains",
        ),
        (
            pods("web", ports=[{"hostPort": 80}]),
            {"daemons": (daemon("agent", ports=[{"hostPort": 80}]),)},
            "host_port",
            "a DaemonSet takes host port 80/TCP",
        ),
        (pods("web", cpu="16"), {"daemons": (daemon("agent"),)}, "resources", "has 15 beside the DaemonSets"),
        (pods("web"), {"daemons": (daemon("agent", cpu="17"),)}, "resources", "DaemonSets alone request more cpu"),
        (
            pods("web", extra={GPU: 1, "example.com/fpga": 1}),
            {"types": [machine(name, 2, 8, 1, extra={name: 1}) for name in (GPU, "example.com/fpga")]},
            "resources",
            "no single instance type",
        ),
        (
            with_volumes(pods("web"), own=3),
            {"attach_limits": {CSI: {"": 2}}},
            "resources",
            f"needs 3 attachments of {CSI}, and no instance type that it could use allows more than 2",
        ),
        (
            with_volumes(pods("web"), [[requirement(names.ZONE, "z")]]),
            {},
            "volume_topology",
            "the pod's volumes require topology.kubernetes.io/zone In [z]",
        ),
        (
            with_volumes(pods("web", nodeSelector={names.ZONE: "a"}), [[requirement(names.ZONE, "b")]]),
            {},
            "volume_topology",
            "no node in common",
        ),
        (
            pods("web"),
            {"types": [SMALL], "pools": [IN_A], "sold_out": (("small", "a", "on-demand"),)},
            "sold_out",
            "sold out just now",
        ),
        (
            pods("web", nodeSelector={names.CAPACITY_TYPE: "reserved"}),
            {"types": [reserved(SMALL, "r-1", 1)], "reservations_used": {"r-1": 1}},
            "sold_out",
            "sold out just now",
        ),
    ],
)
def test_a_refusal_names_a_cause_that_lies_in_the_cluster(group, setting, code, words):
    found = refusal(planned(group, **setting))
    assert found.code == code
    assert words in found.message


@pytest.mark.parametrize(
    ("group", "code", "words"),
    [
        (pods("web", resourceClaims=[{"name": "gpu"}]), "unsupported_device_claim", "resource claim for devices"),
        (msgspec.structs.replace(pods("web"), volumes=VolumeNeeds(error="data is lost")), "volume", "data is lost"),
    ],
)
def test_a_pod_that_no_node_would_help_holds_up_no_other(group, code, words):
    result = planned(group, pods("other"), nodes=(node("n"),))
    assert (refusal(result).code, refusal(result).nodepool) == (code, "")
    assert words in refusal(result).message
    assert result.seated == {"n": ("default/other-0",)}


def test_every_pool_gives_its_own_reason():
    pools = [pool("tainted", taints=[DEDICATED]), pool("full", limits={"cpu": 0}), pool("fixed", replicas=1)]
    (entry,) = planned(pods("web"), pools=pools).unschedulable
    assert {each.nodepool: each.code for each in entry.refusals} == {
        "tainted": "taint",
        "full": "limits",
        "fixed": "pool_static",
    }
    assert "NodePool tainted: the pod does not tolerate" in entry.reason
