"""Observe mode, with only its own role, on a cluster that another autoscaler has filled."""

import json
from contextlib import closing

import httpx
import pytest
import yaml
from typer.testing import CliRunner

from services.cli.main import app
from services.cli.stack.control_plane import ControlPlane
from tests.conftest import STACKS
from tests.support import manifests
from tests.support.autoscaling import Team, instance_owners, sql
from tests.support.kube import kubeconfig_with
from tests.support.stack import Stack
from tests.support.waiting import eventually

OBSERVER = "system:serviceaccount:default:observer"
SECRET = "hunter2-in-an-env"
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "Metadata", "users": [OBSERVER]}],
}


@pytest.fixture
def cluster(start_stack, tmp_path, monkeypatch):
    """Two oversized nodes and some pending pods. Whoever made the nodes has stopped, and we have no CRD of our own."""
    (tmp_path / "policy.json").write_text(json.dumps(AUDIT_POLICY))
    flags = f"--audit-policy-file {tmp_path}/policy.json --audit-log-path {tmp_path}/audit.log"
    launch = ControlPlane.launch_api_server
    monkeypatch.setattr(ControlPlane, "launch_api_server", lambda plane: launch(plane, flags))
    services = ["watcher", "provisioner", "nodeclaim-lifecycle", "cloud-gateway"]
    stack = start_stack(services=services)
    Team(stack, "web", types=["m5.xlarge"]).scale(2, cpu="2100m").wait_until_running(2)
    stack.supervisor.stop([stack.process(each) for each in services])
    stack.kube.apply(manifests.node_pool("cheap", node_class="web"))
    ready = {"type": "Ready", "status": "True", "reason": "Ready", "message": "", "observedGeneration": 1}
    status = {"conditions": [ready | {"lastTransitionTime": "2025-01-01T00:00:00Z"}]}
    stack.kube.patch("NodePool", "cheap", {"status": status}, subresource="status")
    stack.kube.scale("web", 1)
    (ending,) = eventually(lambda: [pod for pod in stack.kube.list("Pod") if "deletionTimestamp" in pod["metadata"]])
    stack.kube.delete("Pod", ending["metadata"]["name"], grace_seconds=0)
    stack.kube.apply(manifests.pod("big", cpu="6"), manifests.pod("huge", cpu="9999"))
    stack.kube.delete("CustomResourceDefinition", "clusterpolicies.joiner.sh")
    return stack


def test_it_advises_and_plans_and_writes_nothing_but_the_two_reviews(cluster, tmp_path, request):
    kube = cluster.kube
    config = kubeconfig_with(kube.token_with("observer", "joiner-observer"), cluster.kubeconfig, tmp_path / "config")
    with closing(Stack(kubeconfig=config, observe=True, env={"ADVICE_INTERVAL": "1s"})) as stack:
        request.node.stash[STACKS] = [stack]
        stack.start()
        replica = stack.launch_service("api", name="api-2", env={"API_TOKEN": ""})  # as in a cluster
        stack.wait_for_services(replica, *map(stack.launch_service, ("provisioner", "termination")))
        server = f"http://127.0.0.1:{replica.command.ports['api']}"

        def ask(token):
            return httpx.get(f"{server}/api/v1/advice", headers={"Authorization": f"Bearer {token}"}, trust_env=False)

        token = kube.token_with("user", "joiner-viewer", "joiner-planner")

        def settled_advice():
            advice = ask(token).json()
            assert advice.get("launches") and advice["unschedulable"] and advice["steps"], advice
            return advice

        advice = eventually(settled_advice)
        assert [ask(each).status_code for each in ("wrong", kube.token_with("stranger"))] == [401, 403]
        assert advice["usd_per_hour_now"] == pytest.approx(2 * 0.192)
        assert advice["usd_per_hour_saved"] == pytest.approx(0.192)
        assert advice["unschedulable"][0]["examples"] == ["default/huge"]
        assert advice["steps"][0]["removed"][0]["node"] in kube.names("Node")
        claims = stack.api.get("/api/v1/nodeclaims").json()["items"]
        assert [each["usd_per_hour"] for each in claims] == [0.192, 0.192]
        eventually(lambda: sql(stack, "SELECT 1 FROM events WHERE type = 'CostSampled'"))
        eventually(lambda: len(sql(stack, "SELECT 1 FROM events WHERE type = 'ClaimAdopted'")) == 2)
        assert "only observed" in stack.api.get(f"/api/v1/why/nodes/{claims[0]['name']}").json()["summary"]

        edit = manifests.deployment("web", 3, cpu="2100m", nodeSelector={"karpenter.sh/nodepool": "web"})
        edit["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": SECRET}]
        (path := tmp_path / "edit.yaml").write_text(yaml.safe_dump(edit))
        result = CliRunner().invoke(app, ["plan", "--live", "-f", str(path), "--server", server, "--token", token])
        assert result.exit_code == 0, result.output
        assert "1 stay, 0 go and 2 are new" in result.output
        assert "(+0.1920)" in result.output

        logs = "".join(map(stack.log, stack.supervisor.processes))
        assert not [each for each in (SECRET, token, "was not sent", '"level": "ERROR"') if each in logs]
        assert not sql(stack, "SELECT 1 FROM events WHERE data::text LIKE $1", f"%{SECRET}%")
        assert not instance_owners(stack)

    calls = [json.loads(line) for line in (tmp_path / "audit.log").read_text().splitlines()]
    writes = {(each["verb"], each["objectRef"]["resource"]) for each in calls if each["verb"] not in ("list", "watch")}
    assert writes == {("create", "tokenreviews"), ("create", "subjectaccessreviews")}
    assert not [each for each in calls if each.get("responseStatus", {}).get("code") == 403]
