"""Pods get nodes through all the services, and the real kube-scheduler binds them."""

import subprocess
import zlib

import msgspec
import pytest

from services.cloud_gateway.simulated.faults import LAUNCH_ERROR, PENDING_HOOK, SOLD_OUT
from shared.model.catalog import Catalog
from shared.planning.planner import PLANNER_VERSION, plan
from shared.planning.problem import Problem
from tests.support.autoscaling import (
    POOL_LABEL,
    Team,
    decisions,
    instance_owners,
    logged,
    name_of,
    nothing_is_left,
    notices,
    sql,
)
from tests.support.kube import condition
from tests.support.manifests import daemon_set, deployment, node_class, node_pool, pod
from tests.support.processes import JOINER
from tests.support.waiting import consistently, eventually

pytestmark = pytest.mark.xdist_group("provisioning")

INSTANCE_TYPE = "node.kubernetes.io/instance-type"


def stored_input(stack, digest, kind):
    ((blob,),) = sql(stack, "SELECT zlib_json FROM inputs WHERE digest = $1", digest)
    return msgspec.json.decode(zlib.decompress(blob), type=kind)


def assert_replays(stack, decision):
    inputs = decision["inputs"]
    again = plan(stored_input(stack, inputs["problem"], Problem), stored_input(stack, inputs["catalog"], Catalog))
    assert decision["planner"] == PLANNER_VERSION
    assert [(n.nodepool, n.instance_type, n.zone, n.capacity_type, n.usd_per_hour, [*n.pods]) for n in again.nodes] == [
        (n["nodepool"], *n["purchase"].values(), n["pods"]) for n in decision["nodes"]
    ]
    assert [([*group.pods], group.reason) for group in again.unschedulable] == [
        (group["pods"], group["reason"]) for group in decision["unschedulable"]
    ]


def test_scale_out_and_back_to_zero(stack):
    """It comes first, while the cluster is empty."""
    kube = stack.kube
    workloads = {"web": (20, "700m", "1Gi"), "cache": (4, "1", "14Gi"), "batch": (3, "6", "4Gi")}
    kube.apply(node_class(), node_pool(), daemon_set("agent"))
    kube.apply(*(deployment(name, n, cpu=cpu, memory=memory) for name, (n, cpu, memory) in workloads.items()))
    eventually(lambda: len(kube.running_pods(labels="app!=agent")) == 27, timeout=90)

    scheduled = kube.list("Event", fields="reason=Scheduled")
    assert {event["reportingComponent"] for event in scheduled} == {"default-scheduler"}
    assert instance_owners(stack) == sorted(claim["metadata"]["uid"] for claim in kube.list("NodeClaim"))
    bought = kube.names("NodeClaim")

    for name in workloads:
        kube.scale(name, 0)
    eventually(lambda: nothing_is_left(stack), timeout=90)
    kube.delete("DaemonSet", "agent")
    kube.delete("NodePool", "default")

    def all_are_readable():
        in_log = logged(stack, "ProvisioningDecided") + logged(stack, "RemovalDecided")
        assert {each["id"] for each in decisions(stack)} == {each["decision"] for each in in_log}
        assert {node["claim"] for each in decisions(stack, kind="provision") for node in each["nodes"]} >= bought
        assert {node["claim"] for each in decisions(stack, status="completed") for node in each["removed"]} >= bought
        return True

    eventually(all_are_readable)
    for decision in decisions(stack, kind="provision"):
        assert_replays(stack, decision)


def test_a_claim_carries_its_pools_template_and_names_its_decision(stack):
    template = {"taints": [{"key": "spare", "effect": "PreferNoSchedule"}], "expireAfter": "100h"}
    team = Team(stack, "stamped", labels={"tier": "gold"}, template=template)
    stack.kube.patch("NodePool", team.name, {"spec": {"template": {"metadata": {"annotations": {"owner": "ops"}}}}})
    (claim,) = team.scale(1).wait_until_running(1).claims()
    pool, meta = stack.kube.get("NodePool", team.name), claim["metadata"]

    assert meta["labels"].items() >= {"tier": "gold", "karpenter.kwok.sh/kwoknodeclass": team.name}.items()
    assert meta["annotations"]["owner"] == "ops"
    for key in ("karpenter.sh/nodepool-hash", "karpenter.sh/nodepool-hash-version"):
        assert meta["annotations"][key] == pool["metadata"]["annotations"][key]
    assert [(each["kind"], each["uid"]) for each in meta["ownerReferences"]] == [("NodePool", pool["metadata"]["uid"])]
    assert claim["spec"].items() >= template.items()
    (decision,) = eventually(lambda: decisions(stack, nodeclaim=meta["name"]))
    assert decision["id"] == meta["annotations"]["joiner.sh/decision"]


def test_pods_take_the_room_on_a_node_in_flight(stack):
    team = Team(stack, "in-flight")
    team.simulate(PENDING_HOOK, "true")
    eventually(team.scale(1).claims)
    eventually(lambda: len(team.scale(4).claims()) == 2)

    team.simulate(PENDING_HOOK, None)
    team.wait_until_running(4)
    assert len(team.planned()) == 2


def test_a_refused_pod_is_told_why_once_and_gets_a_node_when_the_limit_is_raised(stack):
    team = Team(stack, "limited", limits={"cpu": "3"}).scale(4).wait_until_running(3)
    (refused,) = [name_of(each) for each in team.pods() if not each["spec"].get("nodeName")]
    eventually(lambda: any("limit" in message for message in notices(stack, refused, "FailedScheduling")))
    told = notices(stack, refused, "FailedScheduling")
    recorded = eventually(lambda: decisions(stack, pod=f"default/{refused}"))
    assert decisions(stack, pod=refused)[-1] == recorded[-1]
    assert "limit" in recorded[0]["unschedulable"][0]["reason"]
    assert_replays(stack, recorded[0])

    passes, seen = solves(stack), len(logged(stack, "ProvisioningDecided"))
    eventually(lambda: solves(stack) >= passes + 2, message="the pod was not checked again")
    assert len(logged(stack, "ProvisioningDecided")) == seen
    assert notices(stack, refused, "FailedScheduling") == told
    assert len(team.planned()) == 1

    (claim,) = team.claims()
    assert "limit" in ask(stack, "why", "pod", refused)
    assert "chosen" in ask(stack, "why", "node", claim["status"]["nodeName"])
    assert claim["metadata"]["labels"][INSTANCE_TYPE] in ask(stack, "get", "nodes", "--nodepool", team.name)
    assert "matches" in ask(stack, "replay", recorded[0]["id"])

    stack.kube.patch("NodePool", team.name, {"spec": {"limits": {"cpu": "4"}}})
    team.wait_until_running(4)


def ask(stack, *words):
    return subprocess.check_output([JOINER, *words, "--state-dir", stack.state.path], text=True)


def solves(stack):
    lines = stack.metrics("provisioner").splitlines()
    return next(float(line.split()[-1]) for line in lines if "scheduling_duration_seconds_count" in line)


def test_a_pod_hears_of_a_new_reason(stack):
    def told(words):
        return any(words in message for message in notices(stack, "early", "FailedScheduling"))

    stack.kube.apply(pod("early", nodeSelector={POOL_LABEL: "late"}))
    eventually(lambda: told(""))
    stack.kube.apply(node_pool("late", node_class="missing"))
    eventually(lambda: told("NodePool late: it is not Ready"))
    stack.kube.delete("Pod", "early")
    stack.kube.delete("NodePool", "late")


def test_the_heavier_pool_goes_first_though_it_is_dearer_until_it_is_full(stack):
    labels = {"group": "weighed"}
    heavy = Team(stack, "heavy", types=["r5.large"], labels=labels, weight=50, limits={"nodes": "1"})
    light = Team(stack, "light", labels=labels, weight=10)
    heavy.selector = labels

    heavy.scale(1).wait_until_running(1)
    assert (len(heavy.planned()), len(light.planned())) == (1, 0)
    heavy.scale(6).wait_until_running(6)
    assert (len(heavy.planned()), len(light.planned())) == (1, 1)


def test_a_sold_out_pool_falls_back_on_the_next(stack):
    labels = {"group": "short"}
    first = Team(stack, "first-choice", types=["c5.large"], labels=labels, weight=50)
    second = Team(stack, "second-choice", labels=labels, weight=10)
    first.simulate(SOLD_OUT, "c5.large")
    first.selector = labels

    first.scale(1).wait_until_running(1)
    assert [node["metadata"]["labels"][INSTANCE_TYPE] for node in second.nodes()] == ["m5.large"]
    assert len(first.planned()) == 1
    assert not first.claims()


def test_a_claim_that_cannot_launch_delays_only_its_own_pods(stack):
    stuck = Team(stack, "stuck")
    stuck.simulate(LAUNCH_ERROR, "the subnet is full")
    stuck.scale(1)
    eventually(lambda: any(each["message"] == "the subnet is full" for each in logged(stack, "LaunchFailed")))

    Team(stack, "unstuck").scale(1).wait_until_running(1)
    assert [condition(claim, "Launched") for claim in stuck.claims()] == ["Unknown"]

    stuck.simulate(LAUNCH_ERROR, None)
    stuck.wait_until_running(1)
    assert len(stuck.planned()) == 1


def test_pods_of_a_deleted_node_get_room_before_they_are_evicted(stack):
    team = Team(stack, "moving").scale(2).wait_until_running(2)
    (old,), pods = team.nodes(), set(map(name_of, team.running()))
    team.simulate(PENDING_HOOK, "true")

    stack.kube.delete("Node", name_of(old))
    eventually(lambda: len(team.nodes()) == 2)
    consistently(lambda: set(map(name_of, team.running())) == pods, duration=2)

    team.simulate(PENDING_HOOK, None)
    eventually(lambda: len(team.running()) == 2 and pods.isdisjoint(map(name_of, team.running())))
    assert len(team.planned()) == 2
