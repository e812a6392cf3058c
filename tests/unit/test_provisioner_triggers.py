"""When the provisioner plans, on a clock that the tests turn by hand."""

import asyncio
import heapq
import itertools
from datetime import timedelta
from types import SimpleNamespace

import pytest

from services.provisioner import batching
from services.provisioner.triggers import Triggers
from shared.events import types as ev
from shared.model import names
from shared.model.cluster import Node
from shared.model.meta import ObjectMeta
from shared.model.pods import PodRecord, PodShape
from shared.model.storage import PersistentVolumeClaim
from shared.model.view import ClusterView


class World:
    """Also stands in for the event loop. `passes` holds the time of each pass that was asked for."""

    def __init__(self):
        self.now, self.passes, self.view = 0.0, [], ClusterView()
        self._timers, self._order, self._cancelled = [], itertools.count(), set()
        self.triggers = Triggers(self.view, timedelta(seconds=1), timedelta(seconds=10), self._wake)

    def _wake(self, after):
        self.passes.append(round(self.now + after, 3))

    def time(self):
        return self.now

    def call_later(self, delay, callback):
        timer = (self.now + delay, next(self._order), callback)
        heapq.heappush(self._timers, timer)
        return SimpleNamespace(cancel=lambda: self._cancelled.add(timer[1]))

    def wait(self, seconds):
        end = self.now + seconds
        while self._timers and self._timers[0][0] <= end:
            self.now, number, callback = heapq.heappop(self._timers)
            if number not in self._cancelled:
                callback()
        self.now = end

    def pod(self, name, **fields):
        name, fields = str(name), {"unschedulable": True} | fields
        self.view.apply(PodRecord, name, PodRecord(name, PodShape("default", {}), name, **fields))

    def node_is_initialized(self, name):
        self.view.apply(Node, name, Node(metadata=ObjectMeta(name=name, uid=name, labels={names.INITIALIZED: "true"})))


@pytest.fixture
def world(monkeypatch):
    world = World()
    monkeypatch.setattr(batching.asyncio, "get_running_loop", lambda: world)
    return world


@pytest.mark.parametrize(
    ("pods", "gap", "passes"),
    [(1, 0, [0.1]), (3, 0, [0.3]), (500, 0, [1]), (2, 5, [0.1, 5.1]), (6, 0.5, [0.1, 3.5]), (150, 0.08, [10, 12.92])],
    ids=["lone", "few", "burst", "far apart", "trickle", "endless"],
)
def test_a_batch_closes_after_a_quiet_time_that_grows_with_it(world, pods, gap, passes):
    for index in range(pods):
        world.pod(index)
        world.wait(gap)
    world.wait(60)
    assert world.passes == passes


def test_a_pod_that_comes_twice_does_not_extend_the_batch(world):
    world.pod("a")
    world.wait(0.05)
    world.pod("a", unschedulable=False)
    world.pod("a")
    world.wait(60)
    assert world.passes == [0.1]


@pytest.mark.parametrize(
    "fields", [{"unschedulable": False}, {"owner_kind": "DaemonSet"}, {"nominated_node_name": "n"}, {"node_name": "n"}]
)
def test_a_pod_that_a_new_node_would_not_help_triggers_nothing(world, fields):
    world.pod("a", **fields)
    world.wait(60)
    assert world.passes == []


def test_the_recheck_does_not_cut_a_burst_in_two_and_the_next_burst_does_not_starve_a_closed_one(world):
    world.pod("a")
    assert not world.triggers.take_turn()
    world.wait(1)
    world.pod("b")
    assert world.triggers.take_turn()
    assert not world.triggers.take_turn()


@pytest.mark.parametrize(("left_over", "at"), [(0, 6.4), (1, 5.5), (4, 5.8), (30, 6.4)])
def test_the_fewer_pods_are_left_over_the_sooner_after_the_last_binding_they_are_planned(world, left_over, at):
    for index in range(60 + left_over):
        world.pod(index)
    world.wait(3)
    assert world.triggers.take_turn()

    world.node_is_initialized("new")
    for first in (0, 20, 40):
        world.wait(0.8)
        assert not world.triggers.take_turn()
        for index in range(first, first + 20):
            world.pod(index, node_name="new")
    world.wait(60)
    assert world.passes == [1, at]
    assert world.triggers.take_turn()


def test_a_new_pod_does_not_wait_for_bindings_to_end(world):
    world.node_is_initialized("new")
    world.pod("a")
    world.wait(0.2)
    assert world.triggers.take_turn()


def test_claims_that_never_launch_are_planned_again_ever_more_slowly(world):
    chosen = (ev.ChosenNode("claim", "pool", ev.Purchase("type", "zone", "spot", 1), ()),)

    def fail():
        world.triggers.on_event(ev.ProvisioningDecided("id", ev.Provenance("", {}), chosen, (), 0))
        world.triggers.on_event(ev.ClaimClosed("claim", "deleted"))
        return world.passes[-1]

    delays = [fail() for _ in range(10)]
    assert delays[0] <= 0.1 and delays[:7] == sorted(delays[:7]) and 8 <= delays[-1] <= 10
    world.triggers.on_event(ev.ClaimLaunched("claim", "instance", chosen[0].purchase))
    assert fail() <= 0.1


def test_a_backlog_is_planned_when_its_last_pod_arrives_not_when_the_scheduler_gets_to_it(world):
    for index in range(100):
        world.pod(index, unschedulable=False, queued=True)
    for index in range(60):
        world.pod(index)
        if index < 5:
            world.pod(100 + index, unschedulable=False, queued=True)
        world.wait(0.05)
    assert world.passes[0] == 0.8
    assert min(world.passes[1:]) > 3


def test_a_stream_of_pods_that_find_nodes_does_not_hold_up_a_refused_one(world):
    world.pod("refused")
    for index in range(100):
        world.pod(index, unschedulable=False, queued=True)
        world.wait(0.01)
        world.pod(index, unschedulable=False, node_name="n")
    assert world.passes == [0.1]


def test_nodes_that_keep_coming_up_do_not_put_off_the_pods_left_over(world):
    for index in range(10):
        world.node_is_initialized(f"new-{index}")
        world.wait(0.3)
    assert world.passes[0] == 1


def test_a_new_volume_claim_prompts_another_look(world):
    world.view.apply(PersistentVolumeClaim, "data", PersistentVolumeClaim(metadata=ObjectMeta(name="data", uid="data")))
    assert world.passes == [1]


async def test_a_member_in_every_turn_of_the_loop_does_not_keep_a_batch_open():
    closed = asyncio.Event()
    batch = batching.Batch(float, idle_seconds=1, max_seconds=0, on_close=closed.set)
    for index in range(10):
        batch.add(str(index))
        await asyncio.sleep(0)
    assert closed.is_set()
