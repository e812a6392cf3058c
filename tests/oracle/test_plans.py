"""kube-scheduler binds every pod of a plan to the node that the plan chose for it.

    ORACLE_SEEDS=0-299 pytest tests/oracle -v    # a range or one seed; -v prints the totals

A failed test leaves its cluster.json, for `joiner plan -f`, in its temporary folder.
"""

import os
import random
from collections import Counter

import pytest

from shared.catalogs.ec2 import ec2_catalog
from shared.planning.problem import Plan
from tests.oracle.clusters import Cluster, namespace, random_cluster
from tests.oracle.machines import node
from tests.oracle.trial import judge, plan_for, workload_of
from tests.support.manifests import deployment
from tests.support.problems import apart, spread, term


def chosen_seeds():
    first, _, last = os.environ.get("ORACLE_SEEDS", "0-14").partition("-")
    return range(int(first), int(last or first) + 1)


@pytest.mark.parametrize("seed", chosen_seeds())
def test_every_placed_pod_is_bound(scheduler, seed, tmp_path, record_property):
    rng = random.Random(seed)
    cluster = random_cluster(rng)
    planned = plan_for(cluster, tmp_path)
    verdict = judge(scheduler, cluster, planned, rng)

    record_property("oracle", figures(cluster, planned, verdict))
    for pod, objection in verdict.at_first.items():
        print(f"In the random order, {pod} stayed pending {objection}")
    assert verdict.at_last == {}


def together(**spec):
    """Two pods in a cluster with one node in each of two zones, and a plan that puts both on the first."""
    small = next(each for each in ec2_catalog().types if each.name == "m5.large")
    nodes = [node(f"old-{index}", small, offering, {}, []) for index, offering in enumerate(small.offerings[:2])]
    cluster = Cluster([namespace("shop", {}), *nodes, deployment("web", 2, namespace="shop", **{"cpu": "100m"} | spec)])
    return cluster, Plan(seated={"old-0": ("shop/web-0", "shop/web-1")})


@pytest.mark.parametrize(
    ("spec", "objection"),
    [
        ({"cpu": "1500m"}, "Insufficient cpu"),
        ({"affinity": apart(term("web"))}, "didn't match pod anti-affinity rules"),
        ({"topologySpreadConstraints": [spread("web")]}, "didn't match pod topology spread constraints"),
    ],
    ids=["room", "anti-affinity", "spread"],
)
def test_a_wrong_plan_is_caught_though_another_node_would_do(scheduler, spec, objection):
    (said,) = judge(scheduler, *together(**spec), random.Random(0)).at_last.values()
    assert objection in said
    assert "1 node(s) would do, but are not the planned one" in said


def figures(cluster, planned, verdict):
    seated = [pod for pods in planned.seated.values() for pod in pods]
    placed = seated + [pod for claim in planned.nodes for pod in claim.pods]
    rules = Counter(rule for pod in placed for rule in cluster.rules[workload_of(pod)])
    return {
        "clusters": 1,
        "clusters that needed another order": int(bool(verdict.at_first)),
        "nodes planned": len(planned.nodes),
        "pods bound": len(placed) - len(verdict.at_last),
        "pods bound in the first, random order": len(placed) - len(verdict.at_first),
        "pods placed": len(placed),
        "pods placed on existing nodes": len(seated),
        "pods refused": sum(len(each.pods) for each in planned.unschedulable),
    } | {f"pods placed with {rule}": count for rule, count in rules.items()}
