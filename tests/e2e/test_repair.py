"""Repair, reboot, the circuit breaker, the legacy mode, deletion costs, hydration and cost, side by side."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from shared.model import names
from shared.model.meta import parse_timestamp, timestamp
from shared.model.repair import ACCELERATORS_READY
from tests.support.audits import assert_every_decision_replays
from tests.support.autoscaling import Team, logged, name_of, notices
from tests.support.kube import condition
from tests.support.stack import Stack
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("repair")

CLASS_LABEL = "karpenter.kwok.sh/kwoknodeclass"
PROTECTED = {names.DO_NOT_DISRUPT: "true"}


@pytest.fixture(scope="module")
def module_stack():
    gates = "NodeRepair=true,PodDeletionCostManagement=true"
    with closing(Stack(env={"LEASE_DURATION": "2s", "FEATURE_GATES": gates, "COST_SAMPLE_INTERVAL": "2s"})) as stack:
        stack.start()
        yield stack


def report(team, node, kind, status="False"):
    """As a monitoring agent would have, an hour ago."""
    fault = {"type": kind, "status": status, "lastTransitionTime": timestamp(datetime.now(UTC) - timedelta(hours=1))}
    path, patch = f"{team.kube.path('Node', name_of(node))}/status", {"status": {"conditions": [fault]}}
    team.kube.request("PATCH", path, patch, "application/strategic-merge-patch+json")


def deletion_costs(team):
    return sorted(pod["metadata"].get("annotations", {}).get(names.POD_DELETION_COST, "") for pod in team.pods())


def test_unhealthy_nodes_are_mended_and_healthy_ones_are_ranked(stack):
    def why(node):
        return stack.api.get(f"/api/v1/why/nodes/{name_of(node)}").json()

    sick, stuck, outage = (Team(stack, name, consolidate_after="Never") for name in ("sick", "stuck", "outage"))
    ranked, own = (Team(stack, name, consolidate_after="1h") for name in ("ranked", "own"))
    sick.scale(1, annotations=PROTECTED)
    stuck.scale(1)
    outage.scale(2, cpu="1500m", annotations=PROTECTED)
    ranked.scale(1)
    own.scale(1, annotations={names.POD_DELETION_COST: "7"})
    for team, pods in ((sick, 1), (stuck, 1), (outage, 2), (ranked, 1), (own, 1)):
        team.wait_until_running(pods)
    (old,), (rebooted,), (first, second) = sick.nodes(), stuck.nodes(), outage.nodes()
    stack.kube.patch("Node", name_of(first), {"metadata": {"annotations": {names.DO_NOT_REPAIR: "true"}}})
    for team, node in ((sick, old), (outage, first), (outage, second)):
        report(team, node, "KernelReady")
    report(stuck, rebooted, ACCELERATORS_READY)

    # The replacement comes first, and then the protected pod has ten minutes.
    claim = eventually(
        lambda: [c for c in sick.claims() if names.TERMINATION_TIMESTAMP in c["metadata"]["annotations"]]
    )
    meta = claim[0]["metadata"]
    deadline, deleted = map(
        parse_timestamp, (meta["annotations"][names.TERMINATION_TIMESTAMP], meta["deletionTimestamp"])
    )
    assert deadline - deleted == timedelta(minutes=10)
    assert [condition(each, "Initialized") for each in sick.claims()] == ["True"] * 2 and len(sick.running()) == 1
    assert (why(old)["removal"]["code"], why(old)["removal"]["message"]) == (
        "unhealthy",
        "its Node has KernelReady=False",
    )

    assert eventually(lambda: logged(stack, "RebootEnded"), timeout=90)[0]["outcome"] == "succeeded"
    eventually(lambda: not stack.kube.get("Node", name_of(rebooted))["spec"].get("taints"))
    back = stack.kube.get("Node", name_of(rebooted))
    assert back["status"]["nodeInfo"]["bootID"] and condition(back, ACCELERATORS_READY) == "True"
    assert len(stuck.running()) == 1 and not stuck.removals()

    assert "2 of the 2 nodes" in eventually(lambda: notices(stack, name_of(second), "NodeRepairBlocked"))[0]
    eventually(
        lambda: [each["code"] for each in (why(second)["kept"] or {}).get("blockers", ())] == ["too_many_unhealthy"]
    )
    assert outage.untouched(2)

    eventually(lambda: deletion_costs(ranked) in (["-1"], ["-2"]))
    assert deletion_costs(own) == ["7"]
    assert "Unhealthy" in assert_every_decision_replays(stack)

    # The legacy mode waits neither for a budget nor for a protected pod.
    outage.set_disruption(budgets=[{"nodes": "0", "reasons": ["Unhealthy"]}])
    stack.stop("disruption")
    report(outage, first, "KernelReady", "True")
    stack.add_replica("disruption", {"LEGACY_NODE_REPAIR": "true"})
    eventually(lambda: not stack.kube.get("Node", name_of(second)))
    assert why(second)["removal"]["code"] == "unhealthy" and not outage.removals()

    # Hydration puts a lost label back, and the cost follows each pool's nodes.
    ((claim,), (node,)) = ranked.claims(), ranked.nodes()
    for kind, each in (("NodeClaim", claim), ("Node", node)):
        stack.kube.patch(kind, name_of(each), {"metadata": {"labels": {CLASS_LABEL: None}}})
    eventually(
        lambda: all(
            each["metadata"]["labels"].get(CLASS_LABEL) == "ranked" for each in ranked.claims() + ranked.nodes()
        )
    )
    price = why(node)["purchase"]["usd_per_hour"]
    pools = logged(stack, "CostSampled")[-1]["costs"]["pools"]
    assert [pools[name]["usd_per_hour"] for name in ("ranked", "sick")] == pytest.approx([price, 2 * price])
