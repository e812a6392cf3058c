"""The brake, maintenance windows and the cap, on one whole stack."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from typer.testing import CliRunner

from services.cli.main import app
from tests.support.autoscaling import PODS_PER_NODE, Team, is_tainted, notices
from tests.support.kube import KubeError, condition
from tests.support.metrics import samples
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("policy")

LEAVING = "joiner.sh/leaving"
ZONE = "Asia/Kathmandu"


def joiner(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def apply_policy(stack, name="default", **spec):
    stack.kube.apply(
        {"apiVersion": "joiner.sh/v1alpha1", "kind": "ClusterPolicy", "metadata": {"name": name}, "spec": spec}
    )


def set_window(team, opens_in):
    opens = datetime.now(UTC).astimezone(ZoneInfo(ZONE)) + opens_in
    window = {"schedule": f"{opens.minute} {opens.hour} * * *", "duration": "1h", "timeZone": ZONE}
    annotations = {"joiner.sh/maintenance-windows": json.dumps([window])}
    team.kube.patch("NodePool", team.name, {"metadata": {"annotations": annotations}})


def hears(team, words):
    eventually(lambda: any(words in each for each in notices(team.stack, team.name, "DisruptionBlocked")), 20)


def leaving(team):
    return [node for node in team.nodes() if any(each["key"] == LEAVING for each in node["spec"].get("taints", ()))]


def a_pause_calls_off_a_drift_roll_and_lifts_its_taints(stack):
    team = Team(stack, "rolling", consolidate_after="Never").scale(2 * PODS_PER_NODE)
    team.wait_until_running(2 * PODS_PER_NODE)
    stack.kube.patch("KWOKNodeClass", team.name, {"spec": {"nodeRegistrationDelay": "1h"}})
    stack.kube.patch("NodePool", team.name, {"spec": {"template": {"metadata": {"labels": {"edition": "2"}}}}})
    eventually(lambda: leaving(team) and any(map(is_tainted, team.nodes())) and len(team.claims()) == 3)

    assert joiner("pause", team.name, "--state-dir", stack.state.path).exit_code == 0
    eventually(lambda: team.untouched(2) and not leaving(team), 20)
    (removal,) = eventually(lambda: team.removals(status="called_off"))
    assert "paused for NodePool rolling" in json.dumps(removal["follow_ups"])
    hears(team, "paused for NodePool rolling")
    assert team.told()["paused"]


def an_empty_node_waits_for_its_window(stack):
    team = Team(stack, "nightly")
    set_window(team, timedelta(hours=2))
    team.scale(1).wait_until_running(1).scale(0)
    hears(team, "outside the maintenance windows of NodePool nightly")
    assert team.untouched(1) and not team.removals()
    assert ZONE in team.told()["halted"]["Empty"]

    set_window(team, timedelta(minutes=-10))
    eventually(lambda: team.removals(status="started") or team.removals(status="completed"))


def test_one_pool_is_paused_while_another_keeps_to_its_window(stack):
    stories = a_pause_calls_off_a_drift_roll_and_lifts_its_taints, an_empty_node_waits_for_its_window
    apply_policy(stack, cap={"usdPerHour": 0.5})  # five nodes: the roll's replacement has to be priced at the gate
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda story: story(stack), stories))
    stack.kube.delete("ClusterPolicy", "default")


def test_scale_up_goes_on_under_a_pause_of_all_pools_as_far_as_the_cap(stack):
    cluster = "--kubeconfig", stack.kubeconfig
    assert joiner("pause", *cluster).exit_code == 0  # which creates the policy
    team = Team(stack, "capped")
    apply_policy(
        stack, cap={"nodes": 1}, maintenanceWindows=[{"schedule": "@daily", "duration": "1h", "timeZone": "Oz"}]
    )
    eventually(lambda: team.told()["paused"])
    assert team.told()["halted"]["Drifted"].endswith("paused for all pools")

    def refusals():
        return [each for pod in team.pods() for each in notices(stack, pod["metadata"]["name"], "FailedScheduling")]

    team.scale(3 * PODS_PER_NODE)
    eventually(lambda: any("the cluster's cap (nodes: 0 of 1 left)" in each for each in refusals()))
    assert not team.planned()

    staying = [each for each in stack.kube.list("NodeClaim") if "deletionTimestamp" not in each["metadata"]]
    stack.kube.patch("ClusterPolicy", "default", {"spec": {"cap": {"nodes": len(staying) + 3}}})
    team.wait_until_running(2 * PODS_PER_NODE)
    assert len(team.planned()) == 2
    eventually(lambda: all(condition(each, "Initialized") == "True" for each in team.claims()))
    gauge = samples(stack.metrics("nodeclaim-lifecycle"), "karpenter_nodepools_allowed_disruptions", nodepool=team.name)
    assert {each.value for each in gauge} == {0}

    assert "stays paused" in joiner("resume", team.name, *cluster).output
    assert joiner("resume", *cluster).exit_code == 0
    eventually(lambda: "'Oz' is not a time zone" in team.told()["halted"]["Empty"])
    assert not team.told()["paused"]
    assert stack.kube.get("ClusterPolicy", "default")["spec"]["cap"] == {"nodes": len(staying) + 3}


@pytest.mark.parametrize(
    "fields",
    [
        {"name": "second"},
        *({"cap": each} for each in ({"nodes": -1}, {"cpu": -1}, {"cpu": "1e9999"}, {"usdPerHour": "$5"})),
        {"maintenanceWindows": [{"schedule": "@daily"}]},
        {"maintenanceWindows": [{"schedule": "@daily", "duration": "1h", "reasons": ["Drift"]}]},
    ],
)
def test_the_api_server_refuses_a_policy_that_could_not_be_read(stack, fields):
    with pytest.raises(KubeError, match=r"Invalid value|Required value|Unsupported value|expected numeric"):
        apply_policy(stack, **fields)


def test_the_brake_says_what_is_wrong_and_takes_no_ambient_cluster(stack, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(stack.kubeconfig))
    (garbage := tmp_path / "garbage").write_text("[")
    for arguments, code, words in [
        ((), 2, "name the cluster"),
        (("--state-dir", tmp_path), 1, "no running stack"),
        (("--kubeconfig", garbage), 1, "Cannot read the kubeconfig"),
        (("a/b", "--kubeconfig", stack.kubeconfig), 1, "no NodePool 'a/b'"),
    ]:
        result = joiner("pause", *arguments)
        assert (result.exit_code, words in result.output) == (code, True), result.output
