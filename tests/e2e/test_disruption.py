"""Consolidation, drift and expiry on a whole stack, and what is left when they go wrong."""

import json
from datetime import datetime, timedelta

import pytest

from tests.support import manifests
from tests.support.audits import all_that_is_kept, assert_every_decision_replays
from tests.support.autoscaling import Team, instance_owners, is_tainted, logged, name_of, notices
from tests.support.kube import condition
from tests.support.moving_teams import (
    FROZEN,
    allow_smaller_nodes,
    eventually,
    hold,
    is_at_rest,
    oversized,
    places,
    refuse_changes_to_frozen_objects,
    roll_of,
    running,
    set_release,
    settles,
    when,
)
from tests.support.scenarios import deleting, message, scenario, stack_with_scenarios, state
from tests.support.waiting import consistently

pytestmark = pytest.mark.xdist_group("disruption")
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
NEVER_JOIN, PENDING_HOOK = "joiner.sh/simulate-never-join", "joiner.sh/simulate-pending-hook"


@pytest.fixture(scope="module")
def stack(request):
    env = {"LEASE_DURATION": "5s", "REPLACEMENT_TIMEOUT": "50s", "DRIFT_SOAK_TIME": "1s", "DRIFT_PATIENCE": "10s"}
    yield from stack_with_scenarios(request, env=env)


@scenario
def test_a_node_is_replaced_before_it_expires_and_says_so_past_the_deadline(site):
    team = running(site.stack, site.name, template={"expireAfter": "80s"})
    (old,) = team.claims()
    hold(team, name_of(old))
    assert not condition(old, "Expired")

    (removal,) = eventually(team.removals)
    age = when(removal) - datetime.fromisoformat(old["metadata"]["creationTimestamp"])
    assert (removal["reason"], len(removal["nodes"])) == ("Expired", 1) and age >= timedelta(seconds=72)
    eventually(lambda: state(site.kube.get("NodeClaim", name_of(old)), "Expired") == ("True", "Expired"))
    eventually(lambda: list(team.pods_by("kubernetes.io/hostname").values()) == [2])
    site.kube.patch("NodePool", team.name, {"spec": {"template": {"spec": {"expireAfter": "Never"}}}})
    team.scale(0)


@scenario
def test_a_drift_roll_starts_with_one_node_and_widens(site):
    team = running(site.stack, site.name, pods=9, consolidate_after="Never")
    old = {name_of(each) for each in team.claims()}
    set_release(team, "two")
    eventually(lambda: ("True", "NodePoolDrifted") in [state(each, "Drifted") for each in team.claims()])
    eventually(lambda: roll_of(team) == ("True", "DriftRollHealthy"))

    eventually(lambda: team.pods_by("release") == {"two": 9} and roll_of(team) is None)
    first, second = reversed(team.removals())
    assert [len(each["removed"]) for each in (first, second)] == [1, 2]
    assert when(second) > when(first["follow_ups"][-1]), "the second wave did not wait for the first"
    assert team.untouched(3) and len(team.planned()) == 6
    assert not any(name_of(each) in old or condition(each, "Drifted") for each in team.claims())


@scenario
def test_a_replacement_that_never_joins_is_rolled_back_with_no_eviction_and_not_repeated(site):
    team = oversized(site.stack, site.name)
    before = places(team)
    team.simulate(NEVER_JOIN, "true")
    allow_smaller_nodes(team)

    (removal,) = eventually(lambda: team.removals(status="called_off"))
    assert "was not usable" in removal["follow_ups"][-1]["data"]["message"]
    settles(team, "m5.2xlarge")
    consistently(lambda: len(team.removals()) == 1, duration=5)
    assert places(team) == before


@scenario
def test_a_drift_roll_stops_when_new_nodes_do_not_join_and_ends_when_the_edit_is_undone(site):
    team = running(site.stack, site.name, pods=6)
    before = places(team)
    team.simulate(NEVER_JOIN, "true")
    set_release(team, "broken")

    eventually(lambda: roll_of(team) == ("False", "ReplacementFailed"))
    eventually(lambda: team.untouched(2) and notices(site.stack, team.name, "DriftRollStopped"))
    assert all(condition(each, "Drifted") == "True" for each in team.claims())

    set_release(team, None)
    eventually(lambda: roll_of(team) is None and not any(condition(each, "Drifted") for each in team.claims()))
    assert (places(team), len(team.removals())) == (before, 1)


@scenario
def test_a_drift_roll_stops_while_a_moved_pod_is_not_ready(site):
    def set_ready(status):
        site.kube.patch(
            "Pod", moved, {"status": {"conditions": [{"type": "Ready", "status": status}]}}, subresource="status"
        )

    team = running(site.stack, site.name, pods=6, consolidate_after="Never")
    before, old = places(team), [name_of(each) for each in team.claims()]
    for name in old:
        hold(team, name)
    set_release(team, "two")
    moved, *_ = eventually(lambda: len(new := places(team).keys() - before.keys()) == 3 and new)
    set_ready("False")
    for name in old:
        hold(team, name, False)

    eventually(lambda: roll_of(team) == ("False", "PodsNotReady"))
    assert moved in message(site.kube.get("NodePool", team.name), "DriftRollHealthy")
    eventually(lambda: team.untouched(2))
    assert len(team.removals()) == 1

    set_ready("True")
    eventually(lambda: len(team.removals()) == 2 and roll_of(team) != ("False", "PodsNotReady"))


@scenario
def test_consolidation_lowers_the_cost_but_waits_for_job_pods_and_bare_pods(site):
    team, job, bare = oversized(site.stack, site.name), f"{site.name}-job", f"{site.name}-bare"
    cost, (old,) = team.told()["usd_per_hour"], team.claims()
    small = {"cpu": "10m", "memory": "10Mi", "nodeSelector": team.selector}
    template = {"spec": manifests.pod(job, restartPolicy="Never", **small)["spec"]}
    site.kube.apply(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": job}, "spec": {"template": template}}
    )
    eventually(lambda: site.kube.running_pods(labels=f"job-name={job}"))
    allow_smaller_nodes(team)
    assert "belongs to a Job" in site.event(name_of(old), "DisruptionBlocked")

    site.kube.apply(manifests.pod(bare, **small))
    eventually(lambda: site.kube.running_pods(labels=f"app={bare}"))
    site.kube.delete("Job", job)
    eventually(lambda: not site.kube.list("Pod", labels=f"job-name={job}"))
    eventually(lambda: condition(team.claims()[0], "Consolidatable") == "True")
    consistently(lambda: not team.removals(), duration=5)

    site.kube.delete("Pod", bare)
    settles(team, "m5.large")
    (removal,) = team.removals()
    assert team.told()["usd_per_hour"] == pytest.approx(cost / 4) == cost + removal["usd_per_hour"]
    assert (len(removal["removed"][0]["pods"]), len(team.planned())) == (2, 2)


@scenario
def test_a_do_not_disrupt_pod_that_lands_just_before_the_taint_survives(site):
    team = oversized(site.stack, site.name)
    before, node = places(team), name_of(team.nodes()[0])
    team.simulate(PENDING_HOOK, "true")  # so that the race is always lost
    allow_smaller_nodes(team)
    eventually(lambda: is_tainted(site.kube.get("Node", node)))
    late = site.add_pod("late", node, annotations={DO_NOT_DISRUPT: "yes please"})
    team.simulate(PENDING_HOOK, None)

    (removal,) = eventually(lambda: team.removals(status="called_off"))
    assert late in removal["follow_ups"][-1]["data"]["message"]
    assert "'yes please'" in site.event(late, "InvalidDoNotDisruptAnnotation")
    settles(team, "m5.2xlarge")
    assert places(team) == before and not deleting(site.kube.get("Pod", late))


@scenario
def test_a_node_that_a_new_daemon_set_does_not_fit_on_is_replaced(site):
    team, agent = Team(site.stack, site.name, types=["m5.large", "m5.xlarge"]), f"{site.name}-agent"
    team.scale(1, cpu="1500m").wait_until_running(1)
    site.kube.apply(manifests.daemon_set(agent, cpu="1", nodeSelector=team.selector))

    (removal,) = eventually(team.removals)
    assert removal["reason"] == "Drifted" and agent in removal["summary"]
    settles(team, "m5.xlarge", pods=1)
    eventually(
        lambda: [each["status"]["phase"] for each in site.kube.list("Pod", labels=f"app={agent}")] == ["Running"]
    )


def test_kill_9_at_each_step_of_a_command_leaves_nothing_behind(stack):
    """Each pool's command is held at another step when the service dies."""

    def freeze(kind, team, frozen="true"):
        name = old[team]["status"]["nodeName"] if kind == "Node" else name_of(old[team])
        kube.patch(kind, name, {"metadata": {"labels": {FROZEN: frozen}}})

    def is_marked(team):
        return is_tainted(kube.get("Node", old[team]["status"]["nodeName"]))

    kube, steps = stack.kube, ("decided", "launching", "rolling-back", "started", "draining")
    teams = [Team(stack, name, types=["m5.2xlarge"]).scale(2) for name in steps]
    decided, launching, rolling_back, started, draining = teams
    old = {team: team.wait_until_running(2).claims()[0] for team in teams}
    unmoved = places(rolling_back)
    refuse_changes_to_frozen_objects(kube, old[decided]["status"]["nodeName"])
    freeze("Node", decided)
    launching.simulate(PENDING_HOOK, "true")
    rolling_back.simulate(NEVER_JOIN, "true")
    freeze("NodeClaim", started)
    hold(draining, name_of(old[draining]))
    for team in teams:
        allow_smaller_nodes(team)

    eventually(lambda: is_marked(rolling_back) and len(rolling_back.claims()) == 2)
    freeze("Node", rolling_back)
    kube.delete("NodeClaim", rolling_back.planned()[-1])
    eventually(lambda: decided.removals() and is_marked(launching) and len(rolling_back.claims()) == 1)
    eventually(lambda: started.removals(status="started") and deleting(kube.get("NodeClaim", name_of(old[draining]))))
    assert not is_marked(decided) and is_marked(rolling_back) and len(started.running()) == 2

    stack.kill("disruption", keep_down=True)
    for kind, team in (("Node", decided), ("Node", rolling_back), ("NodeClaim", started)):
        freeze(kind, team, None)
    launching.simulate(PENDING_HOOK, None)
    hold(draining, name_of(old[draining]), False)
    stack.revive("disruption")
    eventually(lambda: is_marked(decided))
    stack.kill("disruption")  # once more, between a taint and its live check

    for team in teams:
        settles(team, "m5.2xlarge" if team is rolling_back else "m5.large")
        assert (len(team.removals()), len(team.planned())) == (1, 2), team.name
    assert places(rolling_back) == unmoved
    eventually(lambda: set(instance_owners(stack)) <= {each["metadata"]["uid"] for each in kube.list("NodeClaim")})


def test_a_replacement_that_is_yet_to_be_created_goes_with_its_removal(stack):
    team = oversized(stack, "uncreated")
    stack.stop("provisioner")
    allow_smaller_nodes(team)
    (replacement,) = eventually(team.removals)[0]["nodeclaims"][1:]
    stack.kube.patch("NodePool", team.name, {"metadata": {"annotations": {"joiner.sh/paused": "true"}}})
    eventually(lambda: team.removals(status="called_off"))
    assert {"type": "ClaimClosed", "claim": replacement, "outcome": "never_created"} in logged(stack, "ClaimClosed")

    stack.revive("provisioner")
    consistently(lambda: is_at_rest(team, "m5.2xlarge"), duration=2)


def test_a_pods_whole_story_is_told_without_its_env_and_every_decision_so_far_replays(stack):
    """It comes last, so that it checks the decisions of all the tests before it too."""

    def why(path):
        return stack.api.get(f"/api/v1/why/{path}").raise_for_status().json()

    team, secret = Team(stack, "story", types=["m5.2xlarge"]), "hunter2-in-the-env"
    workload = manifests.deployment(team.name, 2, cpu="500m", nodeSelector=team.selector)
    refused = manifests.pod("story-huge", cpu="900", nodeSelector=team.selector)
    for each, template in ((workload, workload["spec"]["template"]), (refused, refused)):
        template["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": secret}]
        each["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(each)}
    stack.kube.apply(workload, refused)
    # A replica that comes a moment later is given room on the other's node.
    told = {
        why(f"pods/default/{pod}")["summary"]: (pod, node) for pod, node in places(team.wait_until_running(2)).items()
    }
    pod, node = told[summary := max(told, key=len)]
    assert summary.endswith(f"is on node {node}, which was launched for it.")
    eventually(lambda: why("pods/default/story-huge")["pending"]["code"] == "refused")
    eventually(lambda: why(f"nodes/{node}")["kept"]["blockers"] if why(f"nodes/{node}")["kept"] else None)
    assert eventually(lambda: notices(stack, node, "Kept"))
    kept = [all_that_is_kept(stack)]

    allow_smaller_nodes(team)
    settles(team, "m5.large")
    assert why(f"pods/default/{pod}")["history"][0]["removal"] == why(f"nodes/{node}")["removal"]
    assert why(f"nodes/{node}")["removal"]["code"] == "underutilized"
    team.scale(0)
    eventually(lambda: not team.claims())

    assert assert_every_decision_replays(stack) >= {"Provisioning", "Underutilized", "Empty"}
    for found in (*kept, all_that_is_kept(stack)):
        assert [place for place, text in found.items() if secret in text] == []
        assert all("story-huge" in found[place] for place in ("nats", "tables", "inputs")) and "story" in found["logs"]
