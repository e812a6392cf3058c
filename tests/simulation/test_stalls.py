"""When disruption cannot go on, nothing breaks, nothing churns, and the user is told."""

import asyncio

from shared.events import types as ev
from tests.simulation.clock import HOUR, MINUTE
from tests.simulation.objects import is_serving, labels_of, name_of
from tests.simulation.scene import POOL, stage
from tests.simulation.scheduler import UNWANTED
from tests.simulation.story import REVISION


def test_a_pod_that_the_scheduler_keeps_refusing_is_reported_and_keeps_its_node_only_until_that_drifts():
    async def plot(world, scene):
        scene.pool()
        scene.deploy("odd", annotations={UNWANTED: ""})
        await asyncio.sleep(2 * MINUTE)
        assert not scene.notices("StillPending")

        await asyncio.sleep(HOUR)
        (node,), (pod,) = scene.nodes(), world.server.all("pods")
        assert world.tally["ClaimPlanned"] == 1
        assert {each.split()[0] for each in scene.notices("StillPending")} == {node, name_of(pod)}

        scene.drift()
        await asyncio.sleep(HOUR)
        assert node not in scene.nodes()
        assert world.tally["ClaimPlanned"] == 2

    stage(plot)


def test_a_pool_at_its_limits_says_why_it_keeps_drifted_nodes_and_goes_on_once_they_are_raised():
    async def plot(world, scene):
        scene.pool(cpu_limit=4)
        scene.deploy("web", 2)
        await asyncio.sleep(5 * MINUTE)
        old = scene.nodes()
        assert scene.condition("RoomForReplacement") is None

        scene.drift()
        await asyncio.sleep(10 * MINUTE)
        status, reason, message = scene.condition("RoomForReplacement")
        assert (status, reason, scene.nodes()) == ("False", "AtLimits", old)
        assert "cpu: 0 of 4 left" in message
        assert scene.notices("NoRoomForReplacement")[0].startswith(POOL)

        scene.set_limit(6)
        await asyncio.sleep(20 * MINUTE)
        assert scene.nodes().isdisjoint(old)
        assert scene.condition("RoomForReplacement") is None

    stage(plot)


def test_a_pool_at_its_limits_warns_ahead_of_an_expiry_and_has_no_outage_at_the_deadline():
    async def plot(world, scene):
        scene.pool(cpu_limit=2, expire_after="2h")
        scene.deploy("web")
        await asyncio.sleep(115 * MINUTE)
        old = scene.nodes()
        assert scene.condition("RoomForReplacement")[:2] == ("False", "AtLimits")

        await asyncio.sleep(15 * MINUTE)
        assert scene.nodes().isdisjoint(old)
        assert [is_serving(pod) for pod in world.server.all("pods")] == [True]

    stage(plot)


def test_a_roll_whose_waves_outgrow_the_room_under_the_limits_still_ends():
    async def plot(world, scene):
        scene.pool(budget="100%")
        for index in range(8):  # a node each, with two pods that are of different kinds
            scene.deploy(f"large{index}", cpu="1200m")
        await asyncio.sleep(3 * MINUTE)
        scene.deploy("small", 8, cpu="600m")
        await asyncio.sleep(3 * MINUTE)
        old = scene.nodes()
        scene.set_limit(2 * len(old) + 2)
        scene.drift()
        await asyncio.sleep(HOUR)
        assert not scene.nodes() & old

    stage(plot)


def test_a_last_pod_whose_successor_never_starts_serves_on_and_no_node_is_bought_again_and_again():
    async def plot(world, scene):
        scene.pool(budget="2")
        scene.deploy("single")
        world.controllers.quotas["single"] = 1
        await asyncio.sleep(5 * MINUTE)
        (old,) = scene.nodes()
        scene.drift()
        await asyncio.sleep(2 * HOUR)
        assert [is_serving(pod) for pod in world.server.all("pods")] == [True]
        assert world.tally["ClaimPlanned"] == 2
        status, reason, message = scene.condition("DriftRollHealthy")
        assert (status, reason) == ("False", "DrainStalled")
        assert old in message

        del world.controllers.quotas["single"]
        await asyncio.sleep(20 * MINUTE)
        assert old not in scene.nodes()
        assert scene.condition("DriftRollHealthy") is None

    stage(plot)


def test_consolidation_does_not_take_the_old_nodes_that_a_stopped_roll_keeps():
    async def plot(world, scene):
        world.controllers.is_broken = lambda node: REVISION in labels_of(node)
        scene.pool()
        scene.deploy("web", 4)
        await asyncio.sleep(3 * MINUTE)
        scene.deploy("small", 4, cpu="300m")
        await asyncio.sleep(3 * MINUTE)
        old = scene.nodes()
        scene.drift()
        await asyncio.sleep(10 * MINUTE)
        assert scene.condition("DriftRollHealthy")[:2] == ("False", "PodsNotReady")

        scene.scale("web", 0)
        await asyncio.sleep(20 * MINUTE)
        assert len(scene.nodes() & old) == 3
        assert sum(map(is_serving, world.server.all("pods"))) == 3

    stage(plot)


def test_a_drain_that_hangs_is_named_when_it_uses_up_the_budget():
    async def plot(world, scene):
        scene.pool()
        scene.deploy("single")
        world.controllers.quotas["single"] = 1
        await asyncio.sleep(5 * MINUTE)
        (stuck,) = scene.nodes()
        scene.deploy("web", 2)
        await asyncio.sleep(5 * MINUTE)
        world.server.delete("nodes", stuck)
        scene.scale("web", 0)
        await asyncio.sleep(20 * MINUTE)
        assert not scene.notices("DrainStalled")

        await asyncio.sleep(20 * MINUTE)
        told = scene.notices("DrainStalled")[0]
        assert told.startswith(POOL)
        assert stuck in told

    stage(plot)


def test_the_room_for_a_successor_that_cannot_be_created_is_bought_once():
    async def plot(world, scene):
        scene.pool(budget="100%")
        scene.deploy("single")
        world.controllers.quotas["single"] = 1
        await asyncio.sleep(5 * MINUTE)
        world.server.delete("nodes", *scene.nodes())
        await asyncio.sleep(2 * HOUR)
        assert world.tally["ClaimPlanned"] == 2

    stage(plot)


def test_a_node_whose_removal_was_called_off_at_the_last_moment_is_later_recorded_with_its_real_cause():
    async def plot(world, scene):
        def crash_and_pause(event):
            if isinstance(event, ev.RemovalStarted):
                world.processes["disruption"].link.crashed.set()
                world.server.create("clusterpolicies", {"metadata": {"name": "default"}, "spec": {"paused": True}})

        world.event_listeners.append(crash_and_pause)
        scene.pool()
        scene.deploy("web")
        await asyncio.sleep(5 * MINUTE)
        scene.scale("web", 0)
        await asyncio.sleep(10 * MINUTE)
        assert [each.outcome for each in scene.recorded(ev.RemovalEnded)] == ["called_off"]

        world.server.delete("nodes", *scene.nodes())
        await asyncio.sleep(5 * MINUTE)
        assert [each.reason for each in scene.recorded(ev.ClaimDeleting)] == ["empty", "node_deleted"]

    stage(plot)


def test_an_edited_pool_never_shows_as_checked_with_its_old_hash():
    async def plot(world, scene):
        scene.pool()
        await asyncio.sleep(10)
        seen = []
        world.server.watchers.append(lambda plural, _, new: plural == "nodepools" and seen.append(new))
        scene.drift()
        await asyncio.sleep(10)
        checked = [each for each in seen if {c["observedGeneration"] for c in each["status"]["conditions"]} == {2}]
        hashes = [each["metadata"]["annotations"]["karpenter.sh/nodepool-hash"] for each in (seen[0], *checked)]
        assert checked and hashes[0] not in hashes[1:]

    stage(plot)
