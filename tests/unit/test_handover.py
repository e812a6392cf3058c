"""Whose turn it is to leave, on a view that lags, and what planning makes of surged pods and deleted pools."""

import asyncio
import random
from datetime import timedelta
from types import SimpleNamespace

import msgspec
import pytest

from services.termination.handover import Drain, Handover
from services.termination.room import RoomWait
from services.termination.turns import start_patch
from services.termination.workloads import workload_of
from shared.capacity.demand import demand_of
from shared.capacity.pdbs import PdbIndex
from shared.events.fleet import Machine
from shared.events.state import ClaimHistory, State
from shared.model.cluster import Node, PodDisruptionBudget, Service
from shared.model.deployments import Deployment
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.pod_spec import Pod
from shared.model.pods import PodRecord, record_of
from shared.model.storage import PersistentVolumeClaim
from shared.model.surge import can_surge, lingering_shapes
from shared.model.view import ClusterView
from tests.support.spine import NOW

READY = {"conditions": [{"type": "Ready", "status": "True"}]}
UNPLACED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
SURGED = {"labels": {"app": "web"}, "annotations": {"joiner.sh/surged-hash": "h"}}
WEB = {"matchLabels": {"app": "web"}}
CLASS = {"nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "c"}, "requirements": []}


def spread(key):
    rule = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": WEB}
    return {"topologySpreadConstraints": [rule]}


class World:
    """The Deployment `web`. `live` is what the API server holds; the view hears of it at `sync`."""

    def __init__(self, replicas):
        self.view, self.state, self.time = ClusterView(), State(), NOW
        self.live, self.surged = {}, set()
        self.kube = self.effects = self.feed = self
        self.fold = SimpleNamespace(log=SimpleNamespace(reachable=True))
        self.add(Deployment, "web", spec={"replicas": replicas})
        for name in "abc":
            self.add(Node, name, {"namespace": ""}, status=READY)
        surges = SimpleNamespace(may_start=lambda pod: pod.name not in self.surged, start=self.surge)
        self.handover = Handover(self, surges, timedelta(minutes=2))

    def add(self, kind, name, metadata=None, **fields):
        made = msgspec.convert(
            {"metadata": {"name": name, "namespace": "ns", "uid": name} | (metadata or {}), **fields}, kind
        )
        self.view.apply(kind, name, made)
        return made

    def pod(self, name, node="", status=READY, metadata=None, **spec):
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-h", "controller": True}
        usual = {"name": name, "namespace": "ns", "uid": name, "ownerReferences": [owner]}
        usual["labels"] = {"app": "web", "pod-template-hash": "h"}
        body = {"metadata": usual | (metadata or {}), "spec": {"nodeName": node, **spec}, "status": status}
        self.live[name] = msgspec.convert(body, Pod)
        self.sync()
        return record_of(self.live[name])

    def sync(self):
        for name in {*self.live, *(each.name for each in self.view.all(PodRecord))}:
            self.view.apply(PodRecord, name, record_of(self.live[name]) if name in self.live else None)

    def on(self, node):
        return [record_of(each) for each in self.live.values() if each.spec.node_name == node]

    async def drain(self, node, deadline=None, since=NOW):
        if pods := self.on(node):
            drain = Drain(self.view.get(Node, node), since, deadline)
            await self.handover.see_off(workload_of(pods[0]), pods, drain, PdbIndex(self.view), self.evict)
        return len(self.on(node))

    async def get(self, kind, key):
        await asyncio.sleep(0)
        return self.live.get(key.removeprefix("ns/"))

    async def evict(self, pod):
        await asyncio.sleep(0)
        return bool(self.live.pop(pod.name))

    async def surge(self, pod, deployment):
        self.surged.add(pod.name)
        return True

    def now(self):
        return self.time

    def is_fresh(self):
        return True

    def notify(self, about, notice):
        pass


def crowded(replicas, **spec):
    world = World(replicas)
    for index in range(replicas):
        world.pod(f"old-{index}", "a", **spec)
    return world


@pytest.mark.parametrize("seed", range(30))
async def test_however_drains_interleave_and_the_view_lags_one_replica_serves(seed):
    chance = random.Random(seed)
    world = World(replicas := chance.randint(1, 6))
    for index in range(replicas):
        world.pod(f"old-{index}", chance.choice("abc"))
    for _ in range(60):
        await asyncio.gather(*map(world.drain, chance.sample("abc", chance.randint(1, 3))))
        world.time += timedelta(seconds=chance.choice([0, 1, 200]))
        if chance.random() < 0.3:
            world.sync()
        assert world.live
    assert len(world.live) == 1
    assert world.live.keys() <= world.surged


async def test_each_node_waits_for_its_own_successor():
    world = crowded(3)
    for index in range(3):
        world.pod(f"other-{index}", "b")
    world.add(Deployment, "web", spec={"replicas": 6})
    assert [await world.drain(node) for node in "abab"] == [2, 2, 2, 2]
    world.pod("first", status={})
    world.pod("second", status={})
    world.pod("second", "c")
    assert [await world.drain(node) for node in "abab"] == [2, 1, 2, 1]


async def test_no_successor_is_awaited_after_a_scale_down():
    world = crowded(4)
    assert await world.drain("a") == 3
    world.add(Deployment, "web", spec={"replicas": 3})
    assert await world.drain("a") == 2


@pytest.mark.parametrize(("spec", "left"), [(spread("kubernetes.io/hostname"), 1), ({}, 3)])
async def test_a_successor_that_a_spread_shuts_out_is_not_waited_for(spec, left):
    world = crowded(4, **spec)
    await world.drain("a")
    world.pod("new", status=UNPLACED, **spec)
    assert await world.drain("a") == 3
    world.time += timedelta(seconds=10)
    assert await world.drain("a") == left


async def test_a_drain_from_before_a_restart_waits_for_replicas_that_are_not_ready():
    world, earlier = crowded(3), NOW - timedelta(seconds=30)
    world.add(Deployment, "web", spec={"replicas": 4})
    world.pod("new", status={})
    assert await world.drain("a", since=earlier) == 3
    world.pod("new", "b")
    assert await world.drain("a", since=earlier) == 2


async def test_unready_pods_and_dead_nodes_do_not_wait():
    assert await crowded(3, status={}).drain("a") == 0
    world = crowded(3)
    world.add(Node, "a", {"namespace": ""})
    assert await world.drain("a") == 0


@pytest.mark.parametrize(
    ("kind", "fields", "expected"),
    [
        (Deployment, {"spec": {"replicas": 2}}, False),
        (Deployment, {"spec": {"strategy": {"rollingUpdate": {"maxSurge": "0%"}}}}, False),
        (PersistentVolumeClaim, {"spec": {"accessModes": ["ReadWriteOncePod"]}}, False),
        (PodDisruptionBudget, {"spec": {"selector": WEB}, "status": {"currentHealthy": 1, "desiredHealthy": 1}}, True),
        (PodDisruptionBudget, {"spec": {"selector": WEB}, "status": {"currentHealthy": 1, "desiredHealthy": 2}}, False),
        (
            PodDisruptionBudget,
            {"spec": {"selector": {"matchExpressions": [{"key": "pod-template-hash", "operator": "DoesNotExist"}]}}},
            False,
        ),
        (Service, {"spec": {"selector": {"app": "web"}}}, True),
        (Service, {"spec": {"selector": {"pod-template-hash": "another"}}}, True),
        (Service, {"spec": {"selector": {"pod-template-hash": "h"}}}, False),
    ],
)
def test_which_single_replicas_a_surge_frees(kind, fields, expected):
    world = World(1)
    world.add(PersistentVolumeClaim, "data", spec={"accessModes": ["ReadWriteMany"]})
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}, {"name": "scratch", "ephemeral": {}}]
    pod = world.pod("only", "a", volumes=volumes)
    world.add(kind, "web" if kind is Deployment else "data", **fields)
    assert can_surge(pod, world.view) == expected


def test_only_an_old_copy_that_bears_on_its_successors_place_is_planned_around():
    world = World(1)
    pods = [world.pod(key, "a", **spread(key)) for key in ("kubernetes.io/hostname", "zone")]
    (shape,) = lingering_shapes([*pods, world.pod("plain", "a")], world.view)
    assert (shape.spread, shape.labels) == (pods[1].shape.spread, {"app": "web"})


def deleted_claim(world, **annotations):
    metadata = {"namespace": "", "deletionTimestamp": NOW.isoformat(), "annotations": annotations}
    metadata["ownerReferences"] = [{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": "p", "uid": "p"}]
    status = {"providerID": "a", "conditions": [{"type": "Initialized", "status": "True"}]}
    return world.add(NodeClaim, "a", metadata, spec=CLASS | {"terminationGracePeriod": "1m"}, status=status)


async def test_a_replica_that_a_deadline_is_about_to_take_is_not_counted_on():
    world = crowded(2)
    world.add(Node, "a", {"namespace": ""}, spec={"providerID": "a"}, status=READY)
    deadline = deleted_claim(world, **{"joiner.sh/drain-started": ""}).drain_deadline
    world.pod("elsewhere", "b")
    assert (await world.drain("b"), world.surged) == (1, {"elsewhere"})
    assert await world.drain("a", deadline) == 0


def needing_room(world, claim):
    return set(demand_of(world.view, [Machine(claim, None, world.view.get(Node, "a"), False)], NOW).pods)


def test_a_surged_pod_occupies_its_node_but_only_its_successor_needs_room():
    world = World(1)
    world.add(NodePool, "p", {"namespace": ""}, spec={"template": {"spec": CLASS}})
    assert world.pod("old", "a", metadata=SURGED).reschedulable
    world.pod("new", status=UNPLACED)
    assert needing_room(world, deleted_claim(world)) == {"ns/new"}


def test_a_successor_that_is_not_there_yet_gets_room_in_the_shape_that_it_will_have():
    world = World(1)
    world.add(NodePool, "p", {"namespace": ""}, spec={"template": {"spec": CLASS}})
    shape = world.pod("old", "a").shape
    world.pod("old", "a", metadata=SURGED)
    machine = Machine(deleted_claim(world), None, world.view.get(Node, "a"), False)
    assert [pod.shape for pod in demand_of(world.view, [machine], NOW).pods.values()] == [shape]


def test_a_deleted_pools_pods_get_room_and_a_deadline_only_from_their_nodes_turn():
    world = crowded(1)
    waiting = deleted_claim(world)
    assert needing_room(world, waiting) == set()
    turn = NOW + timedelta(hours=1)
    started = deleted_claim(world, **start_patch(waiting, turn)["metadata"]["annotations"])
    assert needing_room(world, started) == {"ns/old-0"}
    assert started.drain_deadline == turn + timedelta(minutes=1)


def test_the_wait_for_room_counts_from_when_a_pods_protection_lifts():
    world = World(1)
    history = world.state.claims["a"] = ClaimHistory("a", "p", NOW, awaited=())
    room, claim = RoomWait(world, timedelta(minutes=3)), deleted_claim(world)

    def waiting(seconds_later):
        world.time += timedelta(seconds=seconds_later)
        return room.waiting(world.on("a"), Drain(world.view.get(Node, "a"), NOW, None), claim, PdbIndex(world.view))

    world.pod("late", "a", metadata={"annotations": {"karpenter.sh/do-not-disrupt": "true"}})
    assert waiting(0) == set()
    world.pod("late", "a")
    assert waiting(3600) == {"late"}
    history.awaited, history.room_for = ("starting",), frozenset({"ns/late"})
    assert (waiting(170), waiting(20)) == ({"late"}, set())
