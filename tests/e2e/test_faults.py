"""Crashes, freezes and wipes in the middle of the work. The tests share a stack; the last finds it empty again."""

from contextlib import contextmanager

import pytest

from services.cli.run import SERVICES
from services.cloud_gateway.simulated.faults import PENDING_HOOK
from tests.support.autoscaling import (
    PODS_PER_NODE,
    Team,
    instance_owners,
    is_tainted,
    logged,
    name_of,
    nothing_is_left,
    sql,
)
from tests.support.kube import condition
from tests.support.manifests import disruption_budget
from tests.support.waiting import consistently, eventually

pytestmark = pytest.mark.xdist_group("faults")


class Drain:
    """A drain that has moved two of its node's three pods. A PDB keeps the third until `release`."""

    def __init__(self, stack, name):
        self.kube, self.team = stack.kube, Team(stack, name).scale(PODS_PER_NODE).wait_until_running(PODS_PER_NODE)
        (self.node,) = map(name_of, self.team.nodes())
        self.last_pod = name_of(self.team.pods()[0])
        self.kube.patch("Pod", self.last_pod, {"metadata": {"labels": {"last": name}}})
        self.kube.apply(disruption_budget(name, minAvailable=1, selector={"matchLabels": {"last": name}}))
        self.kube.delete("Node", self.node)
        eventually(self.is_half_done)

    def is_half_done(self):
        left = [name_of(pod) for pod in self.team.pods() if pod["spec"].get("nodeName") == self.node]
        return left == [self.last_pod] and is_tainted(self.kube.get("Node", self.node))

    def release(self):
        self.kube.delete("PodDisruptionBudget", self.team.name)

    def wait_until_done(self):
        eventually(lambda: not self.kube.get("Node", self.node) and len(self.team.claims()) == 1, timeout=90)
        self.team.wait_until_running(PODS_PER_NODE)


def has_exactly(stack, team, nodes):
    claims = team.claims()
    assert len(claims) == len(team.nodes()) == nodes
    assert {claim["status"]["providerID"] for claim in claims} == {node["spec"]["providerID"] for node in team.nodes()}
    owners = instance_owners(stack)
    assert [owners.count(claim["metadata"]["uid"]) for claim in claims] == [1] * nodes
    return True


@contextmanager
def mid_scale_out_and_drain(stack, name):
    """The body runs from the moment that the first claim shows. Neither job can end before the body does."""
    growing = Team(stack, f"{name}-grow")
    growing.simulate(PENDING_HOOK, "true")
    drain = Drain(stack, f"{name}-drain")
    growing.scale(2 * PODS_PER_NODE)
    eventually(growing.claims)
    # These arrive as the fault strikes, so there is planning and launching left to do.
    growing.scale(3 * PODS_PER_NODE)

    yield growing

    assert drain.is_half_done()
    assert not any(pod["spec"].get("nodeName") for pod in growing.pods())
    drain.release()
    growing.simulate(PENDING_HOOK, None)
    growing.wait_until_running(3 * PODS_PER_NODE)
    drain.wait_until_done()
    eventually(lambda: has_exactly(stack, growing, 3) and has_exactly(stack, drain.team, 1))
    assert len(growing.planned()) == 3, "a pod got two nodes"
    assert len(drain.team.planned()) == 2, "a pod got two nodes"
    # Their nodes are removed as empty while the next fault strikes.
    growing.scale(0)
    drain.team.scale(0)


def test_every_service_is_killed_and_nats_is_wiped(stack):
    with mid_scale_out_and_drain(stack, "kill"):
        for service in SERVICES:
            stack.kill(service)
        stack.wipe_nats()
    for service in SERVICES:
        stack.revive(service)


def test_a_frozen_provisioner_wakes_after_its_successor_took_over(stack):
    """test_fault_run.py freezes every leader. Here the right number of claims is known."""
    service = "provisioner"

    def leader_pid():
        ((holder,),) = sql(stack, "SELECT holder FROM leases WHERE service = $1", service)
        return int(holder.rpartition("/")[2])

    replicas = [service, stack.launch_service(service, name=f"{service}-2").name]
    with mid_scale_out_and_drain(stack, f"freeze-{service}") as growing:
        frozen_pid = leader_pid()
        old, new = sorted(replicas, key=lambda name: stack.process(name).pid != frozen_pid)
        stack.freeze(old)
        try:
            eventually(lambda: leader_pid() == stack.process(new).pid)
            eventually(lambda: sum(condition(claim, "Launched") == "True" for claim in growing.claims()) == 3)
        finally:
            stack.thaw(old)
    eventually(lambda: stack.process(old).pid != frozen_pid, message="the deposed leader did not step down")
    stack.stop(replicas[1])
    stack.revive(service)


@pytest.mark.parametrize("fault", ["frozen", "killed"])
def test_no_node_is_removed_while_the_watcher_is_stopped(stack, fault):
    team = Team(stack, f"watcher-{fault}").scale(1).wait_until_running(1)
    team.scale(0)
    # The hardest moment: the removal is decided, and only its last check is left.
    eventually(lambda: is_tainted(team.nodes()[0]))
    if fault == "frozen":
        stack.freeze("watcher")
    else:
        stack.kill("watcher", keep_down=True)
    try:
        eventually(lambda: team.untouched(1), message="the removal was not called off")
        consistently(lambda: team.untouched(1), duration=2)
    finally:
        stack.thaw("watcher")
        stack.revive("watcher")
    eventually(lambda: not team.claims() and not team.nodes())
    assert [each["status"] for each in team.removals()][-1] == "called_off"


def test_without_postgres_a_drain_goes_on_and_launches_wait(stack):
    waiting, drain = Team(stack, "outage-grow"), Drain(stack, "outage-drain")
    stack.stop("postgres")
    try:
        waiting.scale(1)
        assert drain.is_half_done()
        drain.release()
        drain.wait_until_done()
        assert condition(waiting.pods()[0], "PodScheduled") == "False"
        assert not waiting.claims()
    finally:
        stack.revive("postgres")
    waiting.wait_until_running(1)
    assert len(waiting.planned()) == 1
    waiting.scale(0)
    drain.team.scale(0)


def test_when_postgres_is_wiped_claims_are_adopted_and_no_node_is_lost(stack):
    team = Team(stack, "wipe").scale(PODS_PER_NODE).wait_until_running(PODS_PER_NODE)
    team.simulate(PENDING_HOOK, "true")
    eventually(lambda: len(team.scale(2 * PODS_PER_NODE).claims()) == 2)
    claims = {name_of(claim): claim["metadata"]["uid"] for claim in team.claims()}

    sql(stack, "DO $$ BEGIN DROP SCHEMA public CASCADE; CREATE SCHEMA public; END $$")
    eventually(lambda: sql(stack, "SELECT to_regclass('events')")[0][0])
    eventually(lambda: claims.items() <= {(each["claim"], each["uid"]) for each in logged(stack, "ClaimAdopted")})
    team.simulate(PENDING_HOOK, None)

    team.scale(3 * PODS_PER_NODE).wait_until_running(3 * PODS_PER_NODE)
    assert claims.keys() < set(map(name_of, team.claims()))
    assert has_exactly(stack, team, 3)
    assert len(team.planned()) == 1
    team.scale(0)


def test_nothing_has_leaked(stack):
    for name in stack.kube.names("Deployment"):
        stack.kube.scale(name, 0)
    eventually(lambda: nothing_is_left(stack), timeout=90)
