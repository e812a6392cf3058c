"""Surges, replicas that leave one at a time, and deleted pools, under the real controllers."""

from concurrent.futures import wait

import pytest

from tests.support.manifests import deployment, disruption_budget, requirement
from tests.support.replicas import HASH, App, add_node, is_surged
from tests.support.scenarios import Site, deleting, scenario, stack_with_scenarios, taint_keys
from tests.support.waiting import consistently, eventually

pytestmark = pytest.mark.xdist_group("gentle-drain")

PROTECTED = "karpenter.sh/do-not-disrupt"
ZONE = "topology.kubernetes.io/zone"


@pytest.fixture(scope="module")
def stack(request):
    services = ["watcher", "provisioner", "nodeclaim-lifecycle", "termination", "cloud-gateway"]
    yield from stack_with_scenarios(request, services=services, env={"DRAIN_SUCCESSOR_WAIT": "15s"})


def drain(site, *suffixes):
    """Adds a node for the pods to go to first."""
    add_node(site, "-spare")
    for suffix in suffixes or [""]:
        site.kube.delete("NodeClaim", site.name + suffix)


def stays_at(count, *apps):
    eventually(lambda: all(len(app.left()) <= count for app in apps))
    consistently(lambda: all(len(app.left()) == count for app in apps), 1.5)


def add_budget(site, app, **spec):
    site.kube.apply(disruption_budget(app.name, **spec))
    eventually(lambda: site.kube.get("PodDisruptionBudget", app.name)["status"].get("currentHealthy"))


def plain(kind, name, spec, api="v1", **metadata):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def pool_of_three(site, budget):
    pool = site.add_pool(budget=budget)
    nodes = [add_node(site, f"-{index}", pool=pool) for index in range(3)]
    held = {"annotations": {PROTECTED: "true"}, "tolerations": [{"key": site.name, "operator": "Exists"}]}
    return {node: site.add_pod(f"held-{index}", node, **held) for index, node in enumerate(nodes)}


def leave_in_waves(site, pods, width):
    def tainted():
        nodes = site.kube.list("Node", labels=f"site={site.name}")
        return [each["metadata"]["name"] for each in nodes if "karpenter.sh/disrupted" in taint_keys(each)]

    while pods:
        eventually(lambda: len(tainted()) >= min(width, len(pods)))
        consistently(lambda: len(tainted()) == min(width, len(pods)), 1.5)
        wave = tainted()
        for node in wave:
            site.kube.delete("Pod", pods.pop(node))
        for node in wave:
            site.goes("Node", node)


@scenario
def test_a_quota_keeps_the_successor_out_so_the_pod_is_put_back_and_tried_again(site):
    site.kube.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": site.name}})
    site.kube.apply(plain("ResourceQuota", "pods", {"hard": {"pods": "1"}}, namespace=site.name))
    add_node(site)
    app = App(site, "app", namespace=site.name, spec={"progressDeadlineSeconds": 6}).start()
    before = app.left()[0]["metadata"]
    drain(site)
    app.surged()
    (after,) = eventually(lambda: [each["metadata"] for each in app.pods() if not is_surged(each)])
    for field in ("uid", "labels", "annotations", "ownerReferences"):
        assert after.get(field) == before.get(field)
    assert site.event(before["name"], "SurgeTimedOut")

    site.kube.patch("Deployment", app.name, {"spec": {"progressDeadlineSeconds": 600}}, site.name)
    site.kube.delete("ResourceQuota", "pods", site.name)
    eventually(app.gated)
    app.admit()
    site.goes()
    assert len(app.pods()) == 1


@scenario
def test_a_successor_that_never_comes_holds_up_only_the_last_ready_pod(site):
    add_node(site)
    app = App(site, "app", 3).start(3)
    drain(site)
    stays_at(2, app)
    app.surged()
    stays_at(1, app)
    app.admit()
    site.goes()


@scenario
def test_a_deleted_pools_nodes_leave_at_least_one_at_a_time(site):
    pods = pool_of_three(site, budget="0")
    site.kube.delete("NodePool", site.name)
    leave_in_waves(site, pods, 1)


@scenario
def test_a_pool_deleted_in_the_foreground_keeps_its_pace(site):
    pods = pool_of_three(site, budget="2")
    site.kube.request("DELETE", site.kube.path("NodePool", site.name), {"propagationPolicy": "Foreground"})
    leave_in_waves(site, pods, 2)
    site.goes("NodePool")


@scenario
def test_a_single_replica_serves_until_its_successor_is_ready_under_each_budget_and_an_hpa(site):
    add_node(site)
    forms = [{"minAvailable": 1}, {"minAvailable": "50%"}, {"maxUnavailable": 1}, {"maxUnavailable": "10%"}, None]
    apps = [App(site, f"app-{index}") for index in range(len(forms))]
    for app, form in zip(apps, forms, strict=True):
        app.start()
        if form:
            add_budget(site, app, **form)
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": apps[-1].name}
    site.kube.apply(
        plain("HorizontalPodAutoscaler", site.name, {"scaleTargetRef": target, "maxReplicas": 1}, "autoscaling/v2")
    )
    hashes = [app.left()[0]["metadata"]["labels"][HASH] for app in apps]
    drain(site)

    for app, template_hash in zip(apps, hashes, strict=True):
        metadata, uid = app.surged()["metadata"], site.kube.get("Deployment", app.name)["metadata"]["uid"]
        assert metadata["ownerReferences"] == [target | {"name": app.name, "uid": uid}]
        assert metadata["annotations"]["joiner.sh/surged-hash"] == template_hash
    stays_at(1, *apps)
    for app in apps:
        app.admit()
    site.goes()
    for app, template_hash in zip(apps, hashes, strict=True):
        assert [each["metadata"]["labels"][HASH] for each in app.pods()] == [template_hash]
        assert site.kube.get("Deployment", app.name)["metadata"]["generation"] == 1


@scenario
def test_pods_that_cannot_run_twice_are_evicted_as_their_budgets_allow(site):
    add_node(site)
    storage = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    site.kube.apply(
        plain("PersistentVolume", site.name, storage | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/d"}}),
        plain("PersistentVolumeClaim", site.name, storage | {"resources": {"requests": {"storage": "1Gi"}}}),
    )
    free = [
        App(site, "recreate", spec={"strategy": {"type": "Recreate"}}),
        App(site, "no-surge", spec={"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}),
        App(site, "volume", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": site.name}}]),
        served := App(site, "served"),
        budgeted := App(site, "budgeted"),
    ]
    held = [App(site, "none-down"), App(site, "all-up")]
    for app in free + held:
        app.start()
    site.kube.apply(
        plain("Service", site.name, {"selector": served.left()[0]["metadata"]["labels"], "ports": [{"port": 80}]})
    )
    add_budget(site, budgeted, selector={"matchLabels": budgeted.left()[0]["metadata"]["labels"]}, maxUnavailable=1)
    add_budget(site, held[0], maxUnavailable=0)
    add_budget(site, held[1], minAvailable="100%")
    drain(site)

    stays_at(0, *free)
    assert [is_surged(each) for app in held for each in app.pods()] == [False, False]
    for app in held:
        assert app.left()
        site.kube.delete("Deployment", app.name)
    site.goes()


@scenario
def test_two_drains_at_once_leave_one_replica_serving(site):
    add_node(site)
    apps = [App(site, f"app-{index}", 2).start() for index in range(4)]
    site.kube.patch("Node", site.node()["metadata"]["name"], {"spec": {"unschedulable": True}})
    add_node(site, "-b")
    for app in apps:
        app.start()
    drain(site, "", "-b")
    for app in apps:
        app.surged()
    stays_at(1, *apps)
    for app in apps:
        app.admit()
    site.goes()
    site.goes(name=f"{site.name}-b")


@scenario
def test_replicas_on_one_node_leave_one_at_a_time_and_workloads_side_by_side(site):
    add_node(site)
    apps = [App(site, name, 3).start(3) for name in ("one", "other")]
    drain(site)
    for count in (2, 1):
        stays_at(count, *apps)
        for app in apps:
            app.admit()
    stays_at(0, *apps)


@scenario
def test_a_stateful_sets_members_leave_one_at_a_time_across_nodes(site):
    add_node(site)
    app = App(site, "db", 2, kind="StatefulSet", spec={"podManagementPolicy": "Parallel"}).start()
    site.kube.patch("Node", site.node()["metadata"]["name"], {"spec": {"unschedulable": True}})
    add_node(site, "-b")
    app.start()
    drain(site, "", "-b")
    stays_at(1, app)
    app.admit()
    stays_at(0, app)


@scenario
def test_a_deadline_hurries_replicas_and_takes_even_the_last(site):
    add_node(site, terminationGracePeriod="20s")
    app = App(site, "app", 4, terminationGracePeriodSeconds=2).start(4)
    drain(site)
    site.goes()
    assert app.left() == []
    assert [each["forced"] for each in site.recorded("PodEvicted")] == [False, False, False, True]


def deploy_on_pool(site, **template):
    site.add_class()
    on_demand = requirement("karpenter.sh/capacity-type", "on-demand")
    site.add_pool(requirements=[on_demand, requirement("node.kubernetes.io/instance-type", "m5.large")])
    place = {
        "nodeSelector": {"karpenter.sh/nodepool": site.name},
        "tolerations": [{"key": site.name, "operator": "Exists"}],
    }
    site.kube.apply(deployment(site.name, **place, **template))
    (pod,) = eventually(lambda: site.kube.running_pods(labels=f"app={site.name}"))
    return pod["metadata"]["name"], pod["spec"]["nodeName"]


@scenario
def test_one_node_is_bought_for_a_successor_that_must_keep_out_of_its_old_copys_zone(site):
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": site.name}}}
    _, node = deploy_on_pool(
        site, affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    )
    old_zone = site.kube.get("Node", node)["metadata"]["labels"][ZONE]
    site.kube.delete("Node", node)
    site.goes("Node", node)
    (claim,) = site.kube.list("NodeClaim", labels=f"karpenter.sh/nodepool={site.name},{ZONE}!={old_zone}")
    eventually(
        lambda: site.kube.names("NodeClaim", labels=f"karpenter.sh/nodepool={site.name}") == {claim["metadata"]["name"]}
    )


@scenario
def test_a_pod_whose_protection_lifts_late_gets_its_room_first(site):
    pod, node = deploy_on_pool(site, annotations={PROTECTED: "true"})
    site.kube.patch("Deployment", site.name, {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}})
    site.add_class({"pending-hook": "true"})
    site.kube.delete("Node", node)
    eventually(lambda: "karpenter.sh/disrupted" in taint_keys(site.kube.get("Node", node)))
    consistently(lambda: len(site.kube.list("NodeClaim", labels=f"karpenter.sh/nodepool={site.name}")) == 1, 2)
    site.annotate("Pod", pod, {PROTECTED: None})
    eventually(lambda: len(site.kube.list("Node", labels=f"karpenter.sh/nodepool={site.name}")) == 2)
    consistently(lambda: not deleting(site.kube.get("Pod", pod)), 2)
    site.add_class()
    site.goes("Node", node)


def test_a_new_leader_undoes_a_surge_without_postgres_and_knows_a_deleted_pools_pace(stack):
    wait(stack.outcomes.values())
    site, pooled = Site(stack, "restart"), Site(stack, "pooled")
    pods = pool_of_three(pooled, budget="2")
    add_node(site)
    app = App(site, "app").start()
    drain(site)
    name = app.surged()["metadata"]["name"]

    stack.stop("termination")
    pooled.kube.delete("NodePool", pooled.name)
    stack.revive("termination")
    eventually(
        lambda: (
            sum("joiner.sh/drain-started" in pooled.claim(f"-{n}")["metadata"]["annotations"] for n in range(3)) == 2
        )
    )
    assert len(app.left()) == 1

    stack.stop("postgres")
    site.annotate("Pod", name, {"joiner.sh/surge-deadline": "soon"})
    assert site.event(name, "SurgeTimedOut")
    assert len(app.left()) == 1
    stack.revive("postgres")
    assert sum("karpenter.sh/disrupted" in taint_keys(site.kube.get("Node", node)) for node in pods) == 2


def test_with_surge_off_no_pod_is_patched(stack):
    wait(stack.outcomes.values())
    site = Site(stack, "off")
    stack.stop("termination")
    stack.add_replica("termination", env={"SURGE": "false"})
    add_node(site)
    app = App(site, "app").start()
    name = app.left()[0]["metadata"]["name"]
    site.hold("Pod", name)
    site.kube.delete("NodeClaim", site.name)
    eventually(lambda: not app.left())
    assert not is_surged(site.kube.get("Pod", name))
