"""Empty nodes go, and only those that may."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from services.api.projections import PROJECTIONS
from services.api.read_models import ReadModels
from services.api.retention import Retention
from services.cli.main import app
from shared.events.database import Database
from shared.events.fold import Fold
from shared.events.log import EventLog
from tests.support.autoscaling import (
    DISRUPTED,
    PODS_PER_NODE,
    Team,
    is_tainted,
    logged,
    name_of,
    notices,
    sql,
)
from tests.support.history import TABLES
from tests.support.kube import condition
from tests.support.manifests import daemon_set, pod
from tests.support.metrics import ROOT, documented, metric_names, monitored_metrics, samples, total
from tests.support.stack import in_own_loop
from tests.support.waiting import consistently, eventually

pytestmark = pytest.mark.xdist_group("emptiness")

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"


def running(stack, name, nodes=1, **pool):
    return Team(stack, name, **pool).scale(nodes * PODS_PER_NODE).wait_until_running(nodes * PODS_PER_NODE)


def wait_until_chosen(team):
    """Waiting for the rest of the removal would only repeat other tests."""
    return eventually(team.removals)[-1]


def wait_until_blocked(stack, name, words):
    eventually(lambda: any(words in message for message in notices(stack, name, "DisruptionBlocked")))


def claim_status(team):
    return team.claims()[0]["status"]


def test_consolidate_after_counts_from_the_last_pod_event_across_a_restart(stack):
    team = running(stack, "patient", consolidate_after="1h")
    first_event = eventually(lambda: claim_status(team).get("lastPodEventTime"))
    emptied_at = datetime.now(UTC).replace(microsecond=0)
    team.scale(0)
    eventually(lambda: condition(team.claims()[0], "Empty") == "True")
    last_event = claim_status(team)["lastPodEventTime"]
    assert datetime.fromisoformat(first_event) < emptied_at <= datetime.fromisoformat(last_event)

    stack.kill("disruption")
    stack.revive("disruption")
    wait = (datetime.now(UTC) - emptied_at).seconds + 3
    team.set_disruption(consolidateAfter=f"{wait}s")

    decided_at = datetime.fromisoformat(wait_until_chosen(team)["at"])
    assert decided_at >= emptied_at + timedelta(seconds=wait)
    assert claim_status(team)["lastPodEventTime"] == last_event, "the restart reset the clock"


def test_a_node_that_emptied_while_disruption_was_down_gets_its_whole_wait(stack):
    team = running(stack, "unseen", consolidate_after="1h")
    long_ago = {"status": {"lastPodEventTime": "2020-01-01T00:00:00Z"}}
    stack.stop("disruption")
    stack.kube.patch("NodeClaim", name_of(team.claims()[0]), long_ago, subresource="status")
    eventually(lambda: not team.scale(0).pods())
    stack.revive("disruption")

    eventually(lambda: condition(team.claims()[0], "Empty") == "True")
    assert team.untouched(1)
    assert not team.removals()


def test_never_and_a_budget_of_zero_keep_empty_nodes(stack):
    never, frugal = running(stack, "never", consolidate_after="Never"), running(stack, "zero", budget="0")
    eventually(lambda: not never.scale(0).pods())
    frugal.scale(0)

    wait_until_blocked(stack, frugal.name, "budgets")
    assert never.untouched(1) and frugal.untouched(1)
    assert not never.removals() and not frugal.removals()

    never.set_disruption(consolidateAfter="0s")
    frugal.set_disruption(budgets=[{"nodes": "1"}])
    wait_until_chosen(never)
    wait_until_chosen(frugal)


def test_a_budget_counts_removals_under_way_and_nodes_that_are_not_ready(stack):
    def set_ready(status):
        ready = {"type": "Ready", "status": status, "reason": "SetByTest"}
        stack.kube.patch("Node", sick, {"status": {"conditions": [ready]}}, subresource="status")

    team = running(stack, "one-by-one", nodes=2, budget="1")
    sick = name_of(team.nodes()[0])
    set_ready("False")
    team.scale(0)
    wait_until_blocked(stack, team.name, "budgets")
    assert team.untouched(2)

    set_ready("True")
    eventually(lambda: len(team.removals()) == 2)
    second, first = (each["removed"][0]["claim"] for each in team.removals())
    # The first node stops counting when its instance is told to stop, which is after its claim was deleted.
    rows = sql(
        stack, "SELECT data::text FROM events WHERE type IN ('RemovalDecided', 'ClaimDeleting') ORDER BY position"
    )
    order = [claim for (data,) in rows for claim in (first, second) if claim in data]
    assert order[:3] == [first, first, second]


def test_do_not_disrupt_on_a_node_or_on_a_daemon_pod_keeps_the_node(stack):
    marked, guarded = running(stack, "marked"), running(stack, "guarded")
    marked_node, guarded_node = name_of(marked.nodes()[0]), name_of(guarded.nodes()[0])
    stack.kube.patch("Node", marked_node, {"metadata": {"annotations": {DO_NOT_DISRUPT: "true"}}})
    stack.kube.apply(daemon_set("guard", annotations={DO_NOT_DISRUPT: "true"}, nodeSelector=guarded.selector))
    (guard,) = eventually(lambda: stack.kube.running_pods(labels="app=guard"))
    marked.scale(0)
    guarded.scale(0)

    wait_until_blocked(stack, marked_node, f"its Node has {DO_NOT_DISRUPT}")
    wait_until_blocked(stack, guarded_node, f"{name_of(guard)} has {DO_NOT_DISRUPT}")
    assert marked.untouched(1) and guarded.untouched(1)

    stack.kube.patch("Node", marked_node, {"metadata": {"annotations": {DO_NOT_DISRUPT: None}}})
    stack.kube.patch("Pod", name_of(guard), {"metadata": {"annotations": {DO_NOT_DISRUPT: None}}})
    wait_until_chosen(marked)
    wait_until_chosen(guarded)


@pytest.mark.parametrize("arrival", ["bound", "nominated"])
def test_a_pod_that_lands_as_the_node_is_tainted_calls_the_removal_off(stack, arrival):
    team, name = running(stack, arrival), f"late-{arrival}"
    node = name_of(team.nodes()[0])
    team.scale(0)
    eventually(lambda: is_tainted(team.nodes()[0]))

    if arrival == "bound":
        stack.kube.apply(pod(name, nodeName=node, nodeSelector=team.selector))
    else:
        stack.kube.apply(pod(name, schedulerName="slow"))
        stack.kube.patch("Pod", name, {"status": {"nominatedNodeName": node}}, subresource="status")
    stack.kube.patch("NodePool", team.name, {"spec": {"weight": 5}})  # makes the provisioner look

    (removal,) = eventually(lambda: team.removals(status="called_off"))
    assert name in removal["follow_ups"][-1]["data"]["message"]
    assert team.untouched(1)
    assert condition(team.claims()[0], "DisruptionReason") is None
    assert len(team.planned()) == 1, "a node was bought for a pod that stays"


def test_marks_that_belong_to_no_decision_are_cleared(stack):
    team = running(stack, "stray")
    (claim,), theirs = team.claims(), {"key": "theirs", "effect": "PreferNoSchedule"}
    mark = {**claim["status"]["conditions"][0], "type": "DisruptionReason", "status": "True", "reason": "Empty"}
    conditions = [*claim["status"]["conditions"], mark]
    stack.kube.patch("NodeClaim", name_of(claim), {"status": {"conditions": conditions}}, subresource="status")
    taints = [theirs, {"key": DISRUPTED, "effect": "NoSchedule"}]
    stack.kube.patch("Node", claim["status"]["nodeName"], {"spec": {"taints": taints}})

    eventually(lambda: team.nodes()[0]["spec"]["taints"] == [theirs])
    eventually(lambda: condition(team.claims()[0], "DisruptionReason") is None)


def test_a_node_that_a_pending_pod_counts_on_is_held(stack):
    team = running(stack, "held", consolidate_after="Never")
    claim = name_of(team.claims()[0])
    aged = [each | {"lastTransitionTime": "2020-01-01T00:00:00Z"} for each in claim_status(team)["conditions"]]
    stack.kube.patch("NodeClaim", claim, {"status": {"conditions": aged}}, subresource="status")
    eventually(lambda: not team.scale(0).pods())
    # Its scheduler has turned it down once, and is slow to try again.
    stack.kube.apply(pod("hopeful", schedulerName="slow", nodeSelector=team.selector))
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    stack.kube.patch("Pod", "hopeful", {"status": {"conditions": [refused]}}, subresource="status")
    eventually(lambda: any(each["claim"] == claim for each in logged(stack, "ClaimHeld")))

    stack.kube.delete("Pod", "hopeful")
    team.set_disruption(consolidateAfter="0s")

    eventually(lambda: condition(team.claims()[0], "Consolidatable") == "True")
    consistently(lambda: team.untouched(1), duration=2)
    assert not team.removals()
    assert team.planned() == [claim]


def test_the_services_have_the_metrics_and_settings_that_are_documented(stack):
    running(stack, "measured", consolidate_after="Never")
    ready = {"nodepool": "measured", "ready": "true", "instance_type": "m5.large"}
    eventually(lambda: total(stack.metrics("nodeclaim-lifecycle"), "karpenter_pods_state", **ready) >= PODS_PER_NODE)
    services = ("watcher", "provisioner", "nodeclaim-lifecycle", "disruption", "termination", "cloud-gateway", "api")
    texts = {each: stack.metrics(each) for each in services}
    exposed = {each: metric_names(text) for each, text in texts.items()}
    everywhere = set().union(*exposed.values())

    metrics = {
        name.replace("<kind>", kind): where
        for name, where in documented("Metric").items()
        for kind in ("nodeclaim", "nodepool", "node", "kwoknodeclass")
    }
    assert {name for name in everywhere if not name.startswith("joiner_")} == {
        name for name, where in metrics.items() if where != "Missing"
    }
    assert not [name for name, where in metrics.items() if where != "Missing" and name not in exposed[where]]
    ours = set(re.findall(r"`(joiner_\w+)`", (ROOT / "docs/metrics.md").read_text()))
    assert ours <= everywhere
    queried = monitored_metrics()
    assert "joiner_view_lag_seconds" in queried
    assert not [name for name in queried if not {name, re.sub("_(bucket|sum|count)$", "", name)} & everywhere]

    def names_in(service, metric):
        return {each.labels["name"] for each in samples(texts[service], metric)}

    read = {each: names_in(each, "joiner_setting_given") for each in services}
    for name, where in documented("Setting").items():
        if where in ("Ignored", "cloud-gateway on AWS"):
            assert not any(name in each for each in read.values()), name
        else:
            assert all(name in read[each] for each in (services if where == "All" else where.split(", "))), name
    assert documented("Gate").keys() == names_in("disruption", "joiner_feature_gate_enabled")
    assert total(texts["provisioner"], "joiner_bus_connected") == 1
    assert total(texts["provisioner"], "joiner_log_position") > 0


def test_the_read_models_of_this_run_can_be_rebuilt_before_and_after_pruning(stack):
    """Last, so that the log holds all that the others did."""
    team = running(stack, "witness", consolidate_after="Never")
    assert eventually(lambda: logged(stack, "CostSampled"))

    def rebuilt():
        stack.api.get("/api/v1/decisions").raise_for_status()  # the live ones catch up
        result = CliRunner().invoke(app, ["rebuild", "--state-dir", str(stack.state.path)])
        return result.output.splitlines() == [f"{table}: matched the log" for table in TABLES]

    async def prune():
        database = Database(stack.postgres.url)
        await (fold := Fold(EventLog(database))).load()
        pruned = await Retention(database, fold, ReadModels(database, PROJECTIONS), timedelta(seconds=1)).prune()
        await database.close()
        return pruned

    assert rebuilt()
    assert in_own_loop(prune())
    assert rebuilt()
    why = stack.api.get(f"/api/v1/why/nodes/{name_of(team.claims()[0])}").json()
    assert len(why["origin"]["pods"]) == PODS_PER_NODE

    with stack.api.stream("GET", "/api/v1/events/stream?after=0") as reply:
        lines = reply.iter_lines()
        assert "event: gap" in lines
        stack.stop("api")
    assert json.loads(stack.log("api").splitlines()[-1])["message"] == "stopped", "a follower held up the stop"
    stack.revive("api")
