"""Cases that begin with the cluster's objects: what the provisioner tells the planner, and what comes of it."""

import msgspec
import pytest

from services.provisioner.settings import ProvisionerSettings
from shared.capacity.snapshot import Snapshots
from shared.events.state import State
from shared.model import names
from shared.model.catalog import Catalog
from shared.model.cluster import DaemonSet, Node, PodDisruptionBudget
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.pod_spec import Pod
from shared.model.pods import record_of
from shared.planning.planner import plan
from tests.support import manifests
from tests.support.planning import GPU
from tests.support.problems import machine
from tests.support.spine import NOW, fresh_view

CATALOG = Catalog((machine("gpu", 4, 16, 1.0, extra={GPU: 1}),))
SIZE = {"cpu": "4", "memory": "16Gi", "pods": "110", GPU: "1"}
STARTUP_TAINT = {"key": "example.com/starting", "effect": "NoSchedule"}
REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def fact(kind, manifest):
    metadata = manifest["metadata"]
    return msgspec.convert(manifest | {"metadata": metadata | {"uid": metadata["name"]}}, kind)


def pod(requests, status=REFUSED, **spec):
    spec = {"containers": [{"name": "main", "resources": {"requests": requests}}], **spec}
    return record_of(fact(Pod, manifests.pod("web") | {"spec": spec, "status": status}))


def launched(*, initialized=False, deleted=False, taints=(), reported=SIZE):
    """A claim and its registered Node."""
    stages = {"Launched": None, "Registered": names.REGISTERED} | (
        {"Initialized": names.INITIALIZED} if initialized else {}
    )
    labels = {names.NODEPOOL: "default"} | {label: "true" for label in stages.values() if label}
    metadata = {"name": "one", "labels": labels, "deletionTimestamp": NOW if deleted else None}
    spec = manifests.node_pool(template={"startupTaints": [STARTUP_TAINT]})["spec"]["template"]["spec"]
    done = [{"type": stage, "status": "True", "lastTransitionTime": NOW} for stage in stages]
    status = {"providerID": "instance", "nodeName": "one", "allocatable": SIZE, "conditions": done}
    node = {"spec": {"providerID": "instance", "taints": taints}, "status": {"allocatable": reported}}
    return fact(NodeClaim, {"metadata": metadata, "spec": spec, "status": status}), fact(
        Node, {"metadata": metadata, **node}
    )


def new_nodes(*facts):
    pool = fact(NodePool, manifests.node_pool() | {"status": {"conditions": [{"type": "Ready", "status": "True"}]}})
    snapshots = Snapshots(fresh_view(pool, *facts), State(), ProvisionerSettings.model_construct())
    result = plan(snapshots.take((), NOW).problem, CATALOG)
    assert not result.unschedulable
    return result.nodes


@pytest.mark.parametrize(
    ("state", "bought"),
    [
        pytest.param({}, 0, id="in flight"),
        pytest.param({"reported": SIZE | {GPU: "0"}}, 0, id="no GPUs reported yet"),
        pytest.param({"taints": [STARTUP_TAINT]}, 0, id="startup taint"),
        pytest.param({"taints": [STARTUP_TAINT], "initialized": True}, 1, id="startup taint came back"),
        pytest.param({"deleted": True}, 1, id="terminating in flight"),
    ],
)
def test_whether_a_pod_waits_for_a_launched_node(state, bought):
    assert len(new_nodes(pod({"cpu": 1, GPU: 1}), *launched(**state))) == bought


@pytest.mark.parametrize(("template", "live", "reserved"), [("1", "2", 2000), ("2", "1", 2000)])
def test_a_daemon_counts_with_the_larger_of_its_template_and_its_live_pod(template, live, reserved):
    running = msgspec.structs.replace(
        pod({"cpu": live}, {}, nodeName="elsewhere"), name="agent", uid="a", owner_kind="DaemonSet", owner_name="agent"
    )
    (claim,) = new_nodes(pod({}), running, fact(DaemonSet, manifests.daemon_set("agent", cpu=template)))
    assert claim.requests["cpu"] == reserved


@pytest.mark.parametrize(
    ("budgets", "bought"), [([1], 1), ([1, 1], 0), (["0%"], 0)], ids=["one", "several", "zero percent"]
)
def test_no_node_is_bought_for_a_pod_that_its_budgets_will_never_let_go(budgets, bought):
    covering = (
        manifests.disruption_budget("web", maxUnavailable=each)
        | {"metadata": {"name": f"budget-{index}", "namespace": "default"}}
        for index, each in enumerate(budgets)
    )
    resident = pod({"cpu": 1}, {"phase": "Running"}, nodeName="one")
    facts = (fact(PodDisruptionBudget, each) for each in covering)
    assert len(new_nodes(resident, *launched(initialized=True, deleted=True), *facts)) == bought


@pytest.mark.parametrize(("asked", "allocated", "counted"), [(2, 6, 6000), (8, 2, 8000)])
def test_a_resized_pod_counts_with_the_larger_of_asked_and_allocated(asked, allocated, counted):
    status = {"name": "main", "resources": {"requests": {"cpu": 2}}, "allocatedResources": {"cpu": allocated}}
    assert pod({"cpu": asked}, {"containerStatuses": [status]}).shape.requests["cpu"] == counted


def test_an_init_container_that_dominates_only_cpu_leaves_memory_to_the_running_sum():
    init = [{"resources": {"requests": {"cpu": 3, "memory": 1}}}]
    assert pod({"cpu": 1, "memory": 9}, initContainers=init).shape.requests == {"cpu": 3000, "memory": 9, "pods": 1}
