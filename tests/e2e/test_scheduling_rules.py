"""Placement rules through all the services, with the real kube-scheduler as the judge."""

from collections import Counter

import pytest

from services.cloud_gateway.simulated.faults import SOLD_OUT
from tests.support.autoscaling import POOL_LABEL, Team, decisions, name_of, notices
from tests.support.kube import condition
from tests.support.manifests import daemon_set, deployment, node_pool, requirement
from tests.support.scenarios import scenario, stack_with_scenarios
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("scheduling-rules")

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"


@pytest.fixture(scope="module")
def stack(request):
    yield from stack_with_scenarios(request)


def near(app, key, **fields):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **fields}


def required(kind, term):
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


@scenario
def test_zone_spread_beside_a_pool_whose_zone_does_not_exist(site):
    group = {"group": site.name}
    nowhere = node_pool(
        f"{site.name}-x", node_class=site.name, requirements=[requirement(ZONE, "atlantis")], labels=group
    )
    team = Team(site.stack, site.name, labels=group)
    site.kube.apply(nowhere)
    site.reaches("Ready", "True", of="NodePool", suffix="-x")
    team.selector = group

    spread = near(site.name, ZONE, maxSkew=1, whenUnsatisfiable="DoNotSchedule", minDomains=3)
    team.scale(6, topologySpreadConstraints=[spread]).wait_until_running(6)
    assert sorted(team.pods_by(ZONE).values()) == [2, 2, 2]
    assert len(team.planned()) == 3
    assert site.event(name_of(nowhere), "NoCompatibleInstanceTypes") == "no instance type meets its requirements"


@scenario
def test_three_pods_that_exclude_each_other_by_zone_get_their_nodes_in_one_decision(site):
    apart = required("podAntiAffinity", near(site.name, ZONE))
    site.kube.apply(deployment(site.name, 3, cpu="500m", nodeSelector={POOL_LABEL: site.name}, affinity=apart))
    eventually(
        lambda: (
            [condition(p, "PodScheduled") for p in site.kube.list("Pod", labels=f"app={site.name}")] == ["False"] * 3
        )
    )

    team = Team(site.stack, site.name).wait_until_running(3)
    (decision,) = {claim["metadata"]["annotations"]["joiner.sh/decision"] for claim in team.claims()}
    assert len(team.pods_by(ZONE)) == len(team.planned()) == 3
    told = site.stack.api.get(f"/api/v1/decisions/{decision}").raise_for_status().json()
    assert 0 < told["floor_usd_per_hour"] <= told["usd_per_hour"]


@scenario
def test_a_pod_gets_its_node_in_its_volumes_zone(site):
    team, zone, size = Team(site.stack, site.name), "us-east-1c", {"storage": "1Gi"}
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    volume = common | {
        "capacity": size,
        "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"},
        "claimRef": {"namespace": "default", "name": site.name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [requirement(ZONE, zone)]}]}},
    }
    claim = common | {"volumeName": site.name, "resources": {"requests": size}}
    site.kube.apply(
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": site.name}, "spec": volume},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": site.name}, "spec": claim},
    )
    eventually(lambda: site.kube.get("PersistentVolumeClaim", site.name)["status"]["phase"] == "Bound")

    team.scale(1, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": site.name}}]).wait_until_running(1)
    assert requirement(ZONE, zone) in team.claims()[0]["spec"]["requirements"]
    assert len(team.planned()) == 1


@scenario
def test_a_pod_that_must_be_beside_a_daemon_gets_a_node(site):
    team, agent = Team(site.stack, site.name), f"{site.name}-agent"
    site.kube.apply(daemon_set(agent, nodeSelector=team.selector))
    team.scale(2, affinity=required("podAffinity", near(agent, HOST))).wait_until_running(2)
    assert len(team.planned()) == 1


@scenario
def test_affinity_finds_a_namespace_by_its_labels(site):
    team, group = Team(site.stack, site.name), {"group": site.name}
    site.kube.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": site.name, "labels": group}})
    site.kube.apply(deployment("leader", namespace=site.name, cpu="1800m", nodeSelector=team.selector))
    eventually(lambda: site.kube.running_pods(namespace=site.name), 90)

    beside = required("podAffinity", near("leader", ZONE, namespaceSelector={"matchLabels": group}))
    team.scale(1, affinity=beside).wait_until_running(1)
    assert len(team.planned()) == 2


@scenario
def test_soft_anti_affinity_leaves_no_node_empty(site):
    wish = {"weight": 100, "podAffinityTerm": near(site.name, HOST)}
    apart = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}}
    team = Team(site.stack, site.name).scale(6, affinity=apart).wait_until_running(6)
    assert len(team.pods_by(HOST)) == len(team.planned()) == 2


@scenario
def test_a_backlog_for_sold_out_gpus_holds_up_nobody_and_is_told_why(site):
    team, training = Team(site.stack, site.name, types=["m5.large", "g4dn.xlarge"]), f"{site.name}-gpu"
    team.simulate(SOLD_OUT, "g4dn.*")
    backlog = deployment(training, 40, nodeSelector=team.selector)
    backlog["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": "1"}
    site.kube.apply(backlog)

    def refused_as_sold_out():
        groups = (
            group for each in decisions(site.stack, nodepool=site.name, limit=1) for group in each["unschedulable"]
        )
        pods = Counter(pod for group in groups if "sold out" in group["reason"] for pod in group["pods"])
        return len(pods) == 40 and min(pods).removeprefix("default/")

    team.scale(3)
    eventually(lambda: len(team.running()) == 3, 90)
    pod = eventually(refused_as_sold_out, 90)
    eventually(lambda: any("sold out" in message for message in notices(site.stack, pod, "FailedScheduling")))
    assert len(team.nodes()) == 1
    assert team.told()["trouble"] is None


@scenario
def test_nodes_bought_together_open_together_and_no_other_is_bought_meanwhile(site):
    stack = site.stack
    boot = {"key": "example.com/booting", "effect": "NoSchedule"}
    team = Team(stack, site.name, types=("m5.xlarge",), template={"startupTaints": [boot]}, limits={"nodes": 0})
    sizes = {"together-a": "100m", "together-b": "200m"}
    stack.kube.apply(*(deployment(n, 24, cpu=c, memory="64Mi", nodeSelector=team.selector) for n, c in sizes.items()))
    eventually(
        lambda: (
            sum("conditions" in each["status"] for n in sizes for each in stack.kube.list("Pod", labels=f"app={n}"))
            == 48
        )
    )
    stack.kube.patch("NodePool", team.name, {"spec": {"limits": None}})

    def closed():
        return [each for each in team.nodes() if "joiner.sh/opens-with" in each["metadata"]["annotations"]]

    def finish_booting(node):
        taints = [each for each in node["spec"]["taints"] if each["key"] == "node.kubernetes.io/unschedulable"]
        stack.kube.patch("Node", node["metadata"]["name"], {"spec": {"taints": taints}})

    eventually(lambda: len(closed()) == 2)
    assert all(each["spec"]["unschedulable"] for each in closed())
    for each in closed():
        finish_booting(each)
    eventually(lambda: sum(len(stack.kube.running_pods(labels=f"app={n}")) for n in sizes) == 48)
    assert not closed() and not any(each["spec"].get("unschedulable") for each in team.nodes())
    assert len(team.planned()) == 2


@scenario
def test_a_backlog_does_not_take_the_room_of_a_new_nodes_daemon(site):
    """The daemon's pod is made only once the node is Ready, so it is last in the scheduler's queue."""
    kube = site.kube
    team = Team(site.stack, site.name, types=("m5.xlarge",), limits={"nodes": 1})
    kube.apply(daemon_set("late-agent", cpu="2", nodeSelector=team.selector))
    kube.apply(deployment("crowd", 6, cpu="900m", memory="64Mi", nodeSelector=team.selector))
    eventually(lambda: kube.running_pods(labels="app=late-agent") and kube.running_pods(labels="app=crowd"))
    eventually(lambda: len(kube.running_pods(labels="app=crowd")) == 2)
    assert not any(each["spec"].get("unschedulable") for each in team.nodes())
