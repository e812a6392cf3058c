"""What the provisioner and disruption make of one node and its pods."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from services.disruption.blockers import Blockers
from services.disruption.pod_activity import PodActivity
from services.provisioner.proposals import holds
from services.provisioner.settings import ProvisionerSettings
from shared.capacity.empty_nodes import EmptyNodes, choose
from shared.capacity.snapshot import Snapshots
from shared.events import types as ev
from shared.events.fleet import HOLD_TIME, fleet
from shared.events.state import ClaimHistory, State
from shared.model import names
from shared.model.cluster import Node, PodDisruptionBudget
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.pod_spec import Pod
from shared.model.pods import PodRecord, record_of
from shared.model.view import ClusterView
from shared.planning.problem import Plan
from tests.support import manifests

NOW = datetime(2030, 1, 1, tzinfo=UTC)
WEB = record_of(msgspec.convert(manifests.pod("web"), Pod))
PROTECTED = {names.DO_NOT_DISRUPT: "true"}


class Cluster:
    """One node, initialised at NOW, that was bought for three pods."""

    def __init__(self, *, deleted=False):
        self.view, self.state = ClusterView(), State()
        pool, identity = manifests.node_pool(consolidate_after="0s"), {"providerID": "instance"}
        meta = {"name": "one", "labels": {names.NODEPOOL: "default", names.INITIALIZED: "true"}}
        meta |= {"deletionTimestamp": NOW} if deleted else {}
        initialized = {"type": "Initialized", "status": "True", "lastTransitionTime": NOW}
        status = {**identity, "nodeName": "one", "conditions": [initialized]}
        self.add(NodePool, pool)
        self.add(Node, {"metadata": meta, "spec": identity})
        self.add(NodeClaim, {"metadata": meta, "spec": pool["spec"]["template"]["spec"], "status": status})
        expected = ev.Expectation(ev.Purchase("type", "zone", "spot", 1), {}, {}, {}, {WEB.shape.fingerprint: 3})
        self.state.claims["one"] = ClaimHistory("one", "default", NOW, expected=expected)

    def add(self, kind, manifest):
        uid = manifest["metadata"]["name"]
        self.view.apply(kind, uid, msgspec.convert(manifest | {"metadata": manifest["metadata"] | {"uid": uid}}, kind))

    def pod(self, name="web", **fields):
        fields = {"name": name, "uid": name, "node_name": "one", "phase": "Running"} | fields
        self.view.apply(PodRecord, name, msgspec.structs.replace(WEB, **fields))

    def snapshot(self):
        return Snapshots(self.view, self.state, ProvisionerSettings.model_construct()).take((), NOW)

    def blocker(self, now):
        (member,) = fleet(self.view, self.state)
        return Blockers(self.view, self.state, PodActivity(self.view, lambda: NOW), now, surge=True).of(member, "Empty")


def test_a_promise_is_passed_on_whole_since_the_planner_takes_off_the_pods_that_have_come():
    cluster = Cluster()
    cluster.pod()
    (node,) = cluster.snapshot().problem.nodes
    assert (node.promised, node.residents) == ({WEB.shape.fingerprint: 3}, {WEB.shape.fingerprint: 1})


@pytest.mark.parametrize(
    ("fields", "budget", "needs_room"),
    [
        ({}, None, True),
        ({}, {"maxUnavailable": 1}, True),
        ({"deletion_deadline": NOW, "owner_kind": "StatefulSet"}, None, True),
        ({"deletion_deadline": NOW}, None, False),
        ({"phase": "Succeeded"}, None, False),
        ({"owner_kind": "DaemonSet"}, None, False),
        ({"owner_kind": "Node"}, None, False),
        ({"annotations": PROTECTED}, None, False),
        ({}, {"maxUnavailable": 0}, False),
        ({}, {"minAvailable": "100%"}, False),
    ],
)
def test_which_pods_of_a_deleted_node_need_room(fields, budget, needs_room):
    cluster = Cluster(deleted=True)
    cluster.pod(**fields)
    if budget:
        cluster.add(PodDisruptionBudget, manifests.disruption_budget("web", **budget))
    problem = cluster.snapshot().problem
    assert (bool(problem.groups), problem.nodes) == (needs_room, ())


def test_a_node_that_is_only_chosen_as_empty_offers_no_room_and_asks_for_none():
    cluster = Cluster()
    cluster.state.removal_of["one"] = "decision"
    cluster.pod()
    snapshot = cluster.snapshot()
    assert not snapshot.demand and not snapshot.problem.nodes


@pytest.mark.parametrize(
    ("fields", "blocks"),
    [
        ({}, True),
        ({"deletion_deadline": NOW, "owner_kind": "StatefulSet"}, True),
        ({"owner_kind": "DaemonSet", "annotations": PROTECTED}, True),
        ({"owner_kind": "Node", "annotations": PROTECTED}, True),
        ({"owner_kind": "DaemonSet"}, False),
        ({"deletion_deadline": NOW, "annotations": PROTECTED}, False),
        ({"phase": "Failed", "annotations": PROTECTED}, False),
    ],
)
def test_which_pods_keep_a_node(fields, blocks):
    cluster = Cluster()
    cluster.pod(**fields)
    assert bool(cluster.blocker(NOW + timedelta(hours=1))) == blocks


def test_a_new_node_waits_for_pending_pods_even_after_a_restart():
    cluster = Cluster()
    cluster.pod(node_name="", phase="Pending", unschedulable=True)
    assert cluster.blocker(NOW + timedelta(seconds=1)).until == NOW + HOLD_TIME
    assert cluster.blocker(NOW + HOLD_TIME) is None


def test_the_dearest_empty_nodes_go_first_within_each_pools_budget():
    prices = {"a1": 1, "a2": 3, "a3": None, "a4": 2, "b1": 9, "c1": None}
    targets = tuple(ev.Target(name, name, name, name[0], price) for name, price in prices.items())
    assert [each.claim for each in choose(EmptyNodes(NOW, targets, {"a": 2, "b": 0, "c": 5}))] == ["a2", "a4", "c1"]


@pytest.mark.parametrize(("age", "held"), [(timedelta(seconds=1), False), (HOLD_TIME / 2, True)])
def test_a_node_is_held_for_a_pending_pod_once_its_youth_is_about_to_stop_protecting_it(age, held):
    cluster = Cluster()
    cluster.pod(node_name="", phase="Pending", unschedulable=True)
    events = holds(Plan(seated={"one": (WEB.key,)}), cluster.snapshot(), cluster.state, NOW + age, holdouts=())
    assert list(events) == [ev.ClaimHeld("one", NOW + age + HOLD_TIME)] * held


@pytest.mark.parametrize(("refused", "queued", "planned"), [(1, 10, 11), (1, 9, 1), (0, 50, 0)])
def test_pods_that_the_scheduler_has_yet_to_try_are_planned_once_it_refuses_and_lags(refused, queued, planned):
    cluster = Cluster()
    for index in range(refused + queued):
        cluster.pod(
            f"web-{index}", node_name="", phase="Pending", unschedulable=index < refused, queued=index >= refused
        )
    assert len(cluster.snapshot().demand.pods) == planned


@pytest.mark.parametrize(
    "spec", [{"schedulingGates": [{"name": "wait"}]}, {"schedulerName": "other"}, {"nodeName": "n"}]
)
def test_only_pods_in_kube_schedulers_queue_count_as_queued(spec):
    assert WEB.queued
    assert not record_of(msgspec.convert(manifests.pod("web", **spec), Pod)).queued
