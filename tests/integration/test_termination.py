"""Drains, through the real Eviction API."""

import json
from collections import Counter
from concurrent.futures import wait
from datetime import datetime, timedelta

import pytest

from tests.support.manifests import daemon_set, deployment, disruption_budget
from tests.support.scenarios import (
    FINALIZER,
    HOLD,
    Site,
    deleting,
    scenario,
    stack_with_scenarios,
    state,
    taint_keys,
)
from tests.support.waiting import consistently, eventually

pytestmark = pytest.mark.xdist_group("termination")

PROTECTED = "karpenter.sh/do-not-disrupt"
DEADLINE = "karpenter.sh/nodeclaim-termination-timestamp"
LONG_AGO = "2020-01-01T00:00:00Z"


@pytest.fixture(scope="module")
def stack(request):
    services = ["watcher", "provisioner", "nodeclaim-lifecycle", "termination", "cloud-gateway"]
    yield from stack_with_scenarios(request, services=services)


def untouched(site, *pods):
    return all((found := site.kube.get("Pod", name)) and not deleting(found) for name in pods)


def all_gone(site, node):
    site.goes()
    assert (site.kube.get("Node", node), site.instances()) == (None, [])


def removed_pods(site):
    return [(each["pod"].removeprefix("default/"), each["forced"]) for each in site.recorded("PodEvicted")]


def add_budget(site, app, name=None, **spec):
    budget = disruption_budget(app, **spec)
    budget["metadata"]["name"] = name = name or app
    site.kube.apply(budget)
    eventually(lambda: site.kube.get("PodDisruptionBudget", name)["status"].get("currentHealthy"))


def attach_volume(site, node):
    spec = {"attacher": "example.com", "nodeName": node, "source": {"persistentVolumeName": site.name}}
    kind = {"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment"}
    site.kube.apply(kind | {"metadata": {"name": site.name}, "spec": spec})


@scenario
def test_deleting_a_pool_removes_its_nodes(site):
    node = site.add_node(pool=site.add_pool())
    site.kube.delete("NodePool", site.name)
    all_gone(site, node)


@scenario
def test_pods_leave_in_tiers(site):
    node = site.add_node(labels={"site": site.name})
    critical = {"priorityClassName": "system-node-critical"}

    def add_daemon(suffix, **spec):
        app = f"{site.name}-{suffix}"
        site.kube.apply(daemon_set(app, nodeSelector={"site": site.name}, **spec))
        return eventually(lambda: site.kube.running_pods(labels=f"app={app}"))[0]["metadata"]["name"]

    tiers = [
        site.add_pod("app", node),
        add_daemon("daemon"),
        site.add_pod("critical", node, **critical),
        add_daemon("critical-daemon", **critical),
    ]
    for name in tiers:
        site.hold("Pod", name)
    site.kube.delete("NodeClaim", site.name)
    for index, name in enumerate(tiers):
        eventually(lambda name=name: not untouched(site, name))
        consistently(lambda index=index: untouched(site, *tiers[index + 1 :]), 1.5)
        site.hold("Pod", name, held=False)
    all_gone(site, node)
    assert removed_pods(site) == [(name, False) for name in tiers]


@scenario
def test_pods_wait_for_their_new_node(site):
    site.add_class()
    site.add_pool()
    place = {
        "nodeSelector": {"karpenter.sh/nodepool": site.name},
        "tolerations": [{"key": site.name, "operator": "Exists"}],
    }
    site.kube.apply(deployment(site.name, **place))
    (first,) = eventually(lambda: site.kube.running_pods(labels=f"app={site.name}"))
    old_node, in_pool = first["spec"]["nodeName"], f"karpenter.sh/nodepool={site.name}"

    site.add_class({"pending-hook": "true"})
    site.kube.delete("Node", old_node)
    eventually(lambda: len(site.kube.list("Node", labels=in_pool)) == 2)
    consistently(lambda: untouched(site, first["metadata"]["name"]), 18)  # longer than it waits for a mere answer
    site.add_class()
    site.goes("Node", old_node)
    (second,) = eventually(lambda: site.kube.running_pods(labels=f"app={site.name}"))
    assert site.kube.names("Node", labels=in_pool) == {second["spec"]["nodeName"]}


@scenario
def test_deleting_a_node_fences_it_off_and_a_budget_holds_its_drain(site):
    node = site.add_node()
    guarded, free = site.add_pod("guarded", node), site.add_pod("free", node)
    add_budget(site, guarded, minAvailable=1)
    site.kube.delete("Node", node)
    site.goes("Pod", free)
    assert guarded in site.event(node, "FailedDraining")
    assert node in site.event(free, "Evicted")
    fenced = site.node()
    assert "karpenter.sh/disrupted" in taint_keys(fenced)
    assert fenced["metadata"]["labels"]["node.kubernetes.io/exclude-from-external-load-balancers"] == "karpenter"
    assert not fenced["spec"].get("unschedulable")
    claim = site.reaches("Drained", "Unknown", "Draining")
    assert deleting(claim)
    assert state(claim, "Ready")[0] == "True"
    consistently(lambda: untouched(site, guarded), 2)

    site.kube.delete("PodDisruptionBudget", guarded)
    site.goes_because("node_deleted")
    all_gone(site, node)


@scenario
def test_a_pod_under_two_budgets_waits_until_one_goes(site):
    node = site.add_node()
    name = site.add_pod("twice", node)
    add_budget(site, name, minAvailable=0)
    add_budget(site, name, f"{name}-2", minAvailable=0)
    site.kube.delete("NodeClaim", site.name)
    assert "more than one PodDisruptionBudget" in site.event(node, "FailedDraining")
    assert untouched(site, name)
    site.kube.delete("PodDisruptionBudget", f"{name}-2")
    all_gone(site, node)


@scenario
def test_do_not_disrupt_holds_while_it_is_true_or_its_time_runs(site):
    node = site.add_node(annotations={PROTECTED: "true"})
    values = {"always": "true", "hour": "1h", "second": "1s", "invalid": "yes", "off": "false"}
    pods = {key: site.add_pod(key, node, annotations={PROTECTED: value}) for key, value in values.items()}
    later_tier = site.add_pod("critical", node, priorityClassName="system-cluster-critical")
    site.kube.delete("NodeClaim", site.name)
    site.goes("Pod", pods["second"])
    site.goes("Pod", pods["off"])
    consistently(lambda: untouched(site, pods["always"], pods["hour"], pods["invalid"], later_tier), 2)

    site.kube.patch("Pod", pods["hour"], {"status": {"startTime": LONG_AGO}}, subresource="status")
    site.goes("Pod", pods["hour"])
    site.annotate("Pod", pods["always"], {PROTECTED: None})
    site.annotate("Pod", pods["invalid"], {PROTECTED: "false"})
    all_gone(site, node)


@scenario
def test_the_grace_period_overrides_budgets_protection_and_volumes(site):
    node = site.add_node(terminationGracePeriod="8s")
    guarded = site.add_pod("guarded", node, terminationGracePeriodSeconds=2)
    protected = site.add_pod("protected", node, annotations={PROTECTED: "true"})
    slow = site.add_pod(
        "slow", node, annotations={"joiner.sh/simulate-slow-stop": "true"}, terminationGracePeriodSeconds=3600
    )
    add_budget(site, guarded, minAvailable=1)
    attach_volume(site, node)
    site.kube.delete("Pod", slow)
    site.kube.patch("NodeClaim", site.name, {"metadata": {"finalizers": [FINALIZER, HOLD]}})
    site.kube.delete("NodeClaim", site.name)

    eventually(lambda: site.claim()["metadata"]["finalizers"] == [HOLD])
    claim = site.claim()
    deleted_at, deadline = claim["metadata"]["deletionTimestamp"], claim["metadata"]["annotations"][DEADLINE]
    assert datetime.fromisoformat(deadline) - datetime.fromisoformat(deleted_at) == timedelta(seconds=8)
    assert state(claim, "VolumesDetached") == ("False", "TerminationGracePeriodElapsed")
    assert {state(claim, each)[0] for each in ("Drained", "InstanceTerminating")} == {"True"}
    assert set(removed_pods(site)) == {(guarded, True), (protected, True), (slow, True)}
    assert site.instances() == []


@scenario
def test_a_deadline_that_is_already_there_stands(site):
    node = site.add_node(terminationGracePeriod="1h", annotations={DEADLINE: LONG_AGO})
    name = site.add_pod("protected", node, annotations={PROTECTED: "true"})
    site.kube.delete("NodeClaim", site.name)
    all_gone(site, node)
    assert "1 s of grace" in site.event(name, "Disrupted")


@scenario
def test_tolerating_static_and_finished_pods_are_neither_evicted_nor_awaited(site):
    node = site.add_node()
    owner = {"apiVersion": "v1", "kind": "Node", "name": node, "uid": site.node()["metadata"]["uid"]}
    site.add_pod("static", node, metadata={"ownerReferences": [owner]})
    site.add_pod("tolerating", node, tolerations=[{"operator": "Exists"}])
    site.kube.patch("Pod", site.add_pod("done", node), {"status": {"phase": "Succeeded"}}, subresource="status")
    evicted = site.add_pod("cordon", node, tolerations=[{"key": "node.kubernetes.io/unschedulable"}])
    site.kube.delete("NodeClaim", site.name)
    all_gone(site, node)
    assert removed_pods(site) == [(evicted, False)]


@scenario
def test_the_instance_stays_until_its_volumes_are_detached(site):
    node = site.add_node()
    attach_volume(site, node)
    site.kube.delete("NodeClaim", site.name)
    site.reaches("VolumesDetached", "Unknown", "AwaitingVolumeDetachment")
    consistently(lambda: state(site.claim(), "InstanceTerminating") is None, 2)
    assert len(site.instances()) == 1
    site.kube.delete("VolumeAttachment", site.name)
    all_gone(site, node)


@scenario
def test_an_interruption_drains_the_node_by_its_reclaim_time(site):
    node = site.add_node()
    name = site.add_pod("protected", node, annotations={PROTECTED: "true"}, terminationGracePeriodSeconds=600)
    site.annotate("Node", node, {"joiner.sh/simulate-interruption": "2m"})
    site.goes_because("interrupted")
    assert removed_pods(site) == [(name, True)]
    all_gone(site, node)


@scenario
def test_an_interruption_without_notice_leaves_nothing_behind(site):
    node = site.add_node()
    site.annotate("Node", node, {"joiner.sh/simulate-interruption": "0s"})
    all_gone(site, node)


@scenario
def test_a_node_that_has_lost_our_finalizer_is_drained_all_the_same(site):
    node = site.add_node()
    name = site.add_pod("app", node)
    site.kube.patch("Node", node, {"metadata": {"finalizers": None}})
    site.add_pod("later", node)  # by when the view shows the Node as it is
    site.kube.delete("NodeClaim", site.name)
    all_gone(site, node)
    assert (name, False) in removed_pods(site)


@scenario
def test_a_node_that_has_lost_our_label_is_finalised_and_others_finalizers_stay(site):
    node = site.add_node()
    name = site.add_pod("protected", node, annotations={PROTECTED: "true"})
    site.hold("Node", node)
    site.kube.delete("NodeClaim", site.name)
    site.reaches("Drained", "Unknown", "Draining")
    site.kube.patch("Node", node, {"metadata": {"labels": {"karpenter.kwok.sh/kwoknodeclass": None}}})
    site.kube.delete("Pod", name)
    eventually(lambda: site.node()["metadata"]["finalizers"] == [HOLD])
    assert site.instances() == []
    site.hold("Node", node, held=False)
    all_gone(site, node)


def test_no_instance_ends_on_a_stale_view_and_each_object_is_finalised_once(stack):
    wait(stack.outcomes.values())
    site = Site(stack, "stale")
    node = site.add_node()
    name = site.add_pod("protected", node, annotations={PROTECTED: "true"})
    site.kube.delete("NodeClaim", site.name)
    site.reaches("Drained", "Unknown", "Draining")
    stack.stop("watcher")
    eventually(lambda: "joiner_view_fresh 0" in stack.metrics("termination"))
    site.kube.delete("Pod", name, grace_seconds=0)
    site.reaches("Drained", "True")
    consistently(lambda: len(site.instances()) == 1, 2)
    stack.revive("watcher")
    all_gone(site, node)

    finalised = [json.loads(line) for line in stack.log("termination").splitlines() if "finalised" in line]
    names = Counter(each.get("node") or each["claim"] for each in finalised)
    assert set(names.values()) == {1}


def test_without_postgres_drains_go_on_and_launches_wait(stack):
    wait(stack.outcomes.values())
    site = Site(stack, "no-log")
    node = site.add_node()
    site.add_pod("app", node)
    stack.stop("postgres")
    site.add_claim("-waiting")
    site.kube.delete("Node", node)
    site.goes()
    assert "providerID" not in site.claim("-waiting").get("status", {})
    stack.revive("postgres")
    waiting = site.reaches("Ready", "True", suffix="-waiting")
    assert site.instances() == [waiting["status"]["providerID"]]
    eventually(lambda: site.recorded("ClaimClosed"))
