"""Taking over a fleet as Karpenter's KWOK provider leaves it, and handing it back."""

import itertools
import json
import time

from typer.testing import CliRunner

from services.cli.main import app
from shared.model import names
from shared.model.takeover import MANAGED, TAKEN_OVER_AT
from tests.support import manifests
from tests.support.autoscaling import Team, instance_owners, is_tainted, logged, name_of
from tests.support.kube import condition, kubeconfig_with
from tests.support.waiting import eventually

ACTING = ["cloud-gateway", "provisioner", "nodeclaim-lifecycle", "disruption", "termination"]
LEASE = "karpenter-leader-election"
OLD_HASH = {names.NODEPOOL_HASH: "12345", names.NODEPOOL_HASH_VERSION: "v2"}
BEATS = itertools.count()


def renew(kube):
    """By a clock that is years behind."""
    spec = {"holderIdentity": "karpenter-0", "leaseDurationSeconds": 15}
    spec["renewTime"] = f"2001-01-01T00:00:00.{next(BEATS):06}Z"
    metadata = {"name": LEASE, "namespace": "kube-system"}
    kube.apply({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})


def karpenters_node(kube, name, *, expire_after="720h", disrupted=False, lost=False):
    pool, node_name = kube.get("NodePool", "old"), f"kwok-{name}-brave-turing-1"
    labels = {
        names.NODEPOOL: "old",
        names.INSTANCE_TYPE: "m5.large",
        names.ZONE: "us-east-1a",
        names.CAPACITY_TYPE: "on-demand",
        "karpenter.kwok.sh/kwoknodeclass": "default",
    }
    shared = {"labels": labels, "annotations": OLD_HASH, "finalizers": [names.TERMINATION_FINALIZER]}
    spec = pool["spec"]["template"]["spec"] | {"expireAfter": expire_after}
    kube.apply(
        {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": name, **shared}, "spec": spec}
    )
    size = {key: {"cpu": "1900m", "memory": "7Gi", "pods": "29"} for key in ("capacity", "allocatable")}
    true = ["Launched", "Registered", "Initialized", "Ready", *(["DisruptionReason"] if disrupted else [])]
    then = {"status": "True", "message": "", "lastTransitionTime": "2025-01-01T00:00:00Z"}
    status = {"providerID": f"kwok://{node_name}", "nodeName": node_name, **size}
    status["conditions"] = [{"type": each, "reason": each, **then} for each in true]
    kube.patch("NodeClaim", name, {"status": status}, subresource="status")
    metadata = shared | {
        "name": node_name,
        "labels": labels | {names.REGISTERED: "true", names.INITIALIZED: "true"},
        "annotations": OLD_HASH | {"kwok.x-k8s.io/node": "fake"},
    }
    taints = [{"key": names.DISRUPTED_TAINT_KEY, "effect": "NoSchedule"}] if disrupted else []
    node = {"metadata": metadata, "spec": {"providerID": status["providerID"], "taints": taints}, "status": size}
    if not lost:
        kube.request("POST", "/api/v1/nodes", node)
    return node_name


def joiner(*words):
    return CliRunner().invoke(app, [str(each) for each in words])


def doctor(*options):
    result = joiner("doctor", "-o", "json", *options)
    report = json.loads(result.stdout)
    return result.exit_code, {each["name"]: each for each in report["checks"]}, report["pools"]


def test_it_waits_takes_over_steps_back_and_hands_back(start_stack, tmp_path):
    stack = start_stack(services=["watcher", "api"])
    kube, here = stack.kube, ("--state-dir", stack.state.path)
    pool = manifests.node_pool("old", requirements=[manifests.requirement(names.INSTANCE_TYPE, "m5.large")])
    pool["metadata"]["annotations"] = OLD_HASH
    kube.apply(manifests.node_class(), pool)
    nodes = {
        karpenters_node(kube, "idle"),
        karpenters_node(kube, "overdue", expire_after="1s"),
        karpenters_node(kube, "chosen", disrupted=True),
    }
    karpenters_node(kube, "lost", lost=True)
    karpenters_node(kube, "draining")
    kube.delete("NodeClaim", "draining")

    def told():
        return stack.api.get("/api/v1/takeover").raise_for_status().json()

    def notes(name):
        return kube.get("NodePool", name)["metadata"].get("annotations", {})

    def versions():
        return [each["metadata"]["resourceVersion"] for kind in ("NodePool", "NodeClaim") for each in kube.list(kind)]

    def all_wait():
        return all("joiner_waiting_for_karpenter 1.0" in stack.metrics(each) for each in ACTING)

    renew(kube)
    before, launched = versions(), [stack.launch_service(each) for each in ACTING]
    eventually(lambda: renew(kube) or all("doing nothing while Karpenter" in stack.log(each) for each in ACTING))
    last_renewal = time.monotonic()
    renew(kube)
    stack.wait_for_services(*launched)
    assert all_wait()
    assert told()["waiting_for_karpenter"]
    assert told()["karpenter_leases"] == {f"kube-system/{LEASE}": "karpenter-0"}
    assert versions() == before

    _, checks, (foreseen,) = doctor(*here)
    assert {checks[each]["status"] for each in ("cluster", "crds", "rights", "nats", "postgres")} == {"ok"}
    assert (foreseen["starts_paused"], foreseen["claims"], foreseen["drifted"]) == (True, 5, {})
    assert (list(foreseen["expiring"]), foreseen["being_removed"]) == (["overdue"], ["chosen", "draining"])

    # The lease lapses. Karpenter's drain is finished, and its other removal is called off.
    eventually(lambda: notes("old").get(names.PAUSED) == "true")
    assert time.monotonic() - last_renewal >= 15
    Team(stack, "new").scale(1).wait_until_running(1)
    eventually(lambda: kube.names("Node", labels=f"{names.NODEPOOL}=old") == nodes)
    eventually(lambda: not any(map(is_tainted, kube.list("Node"))) and len(instance_owners(stack)) == 4)
    assert names.PAUSED not in notes("new")
    assert told()["pools_to_resume"] == ["old"]
    for claim in (kube.get("NodeClaim", each) for each in ("idle", "overdue", "chosen", "lost")):
        assert claim["metadata"]["annotations"][names.NODEPOOL_HASH] == notes("old")[names.NODEPOOL_HASH] != "12345"
        assert condition(claim, "Drifted") is None
        assert "deletionTimestamp" not in claim["metadata"]
    assert not logged(stack, "RemovalDecided")
    kube.delete("Lease", LEASE, "kube-system")
    assert joiner("doctor", *here).exit_code == 0
    observer = kubeconfig_with(kube.token_with("observer", "joiner-observer"), stack.kubeconfig, tmp_path / "config")
    status, checks, _ = doctor("--kubeconfig", observer)
    assert (status, checks["rights"]["status"]) == (1, "failed")
    assert "create nodeclaims" in checks["rights"]["detail"]
    assert "list" not in checks["rights"]["detail"]

    assert joiner("resume", "old", *here).exit_code == 0
    eventually(lambda: not kube.names("Node") & {each for each in nodes if "overdue" not in each})

    # Karpenter comes back unannounced.
    pids = {each: stack.process(each).pid for each in ACTING}
    renew(kube)
    eventually(lambda: all(stack.process(each).pid != pid for each, pid in pids.items()))
    assert all("Karpenter has taken its lease" in stack.log(each) for each in ACTING)
    stack.supervisor.stop(launched)
    kube.patch("Lease", LEASE, {"spec": {"holderIdentity": ""}}, "kube-system")
    assert [each["starts_paused"] for each in doctor(*here)[2]] == [True, True]

    (pod,) = kube.list("Pod", labels="app=new")
    node, template_hash = pod["spec"]["nodeName"], pod["metadata"]["labels"][names.POD_TEMPLATE_HASH]
    leaving = {"key": "joiner.sh/leaving", "effect": "PreferNoSchedule"}
    marks = {"metadata": {"annotations": {names.OPENS_WITH: "d"}}, "spec": {"unschedulable": True, "taints": [leaving]}}
    kube.patch("Node", node, marks)
    surge = {"labels": {names.POD_TEMPLATE_HASH: None}, "annotations": {names.SURGED_HASH: template_hash}}
    kube.patch("Pod", name_of(pod), {"metadata": surge})
    result = joiner("hand-back", *here)
    assert result.exit_code == 0, result.output
    assert f"Pod default/{name_of(pod)}: put back" in result.output
    assert not kube.list("Pod", labels=f"!{names.POD_TEMPLATE_HASH}")
    eventually(lambda: kube.get("Node", node)["spec"].keys() <= {"providerID"})
    assert not {MANAGED, TAKEN_OVER_AT} & {*notes("old"), *notes("new")}
