"""How soon a new node opens to pods, and how many writes that takes."""

import asyncio

from shared.model import names
from tests.simulation import scheduler
from tests.simulation.objects import annotations_of, is_daemon, is_true
from tests.simulation.scene import stage
from tests.support import manifests


async def a_stuck_daemon(world, scene, monkeypatch):
    server = world.server
    scene.pool()
    server.create("daemonsets", manifests.daemon_set("agent"))
    scene.deploy("web", priority=10)
    while not server.all("nodeclaims"):
        await asyncio.sleep(1)
    monkeypatch.setattr(scheduler, "schedule", lambda *_: None)
    monkeypatch.setattr(scheduler, "is_open", lambda node: is_true(node, "Ready"))
    while not any(map(is_daemon, server.all("pods"))):
        await asyncio.sleep(0.05)


def test_a_node_waits_a_while_for_a_daemon_that_is_stuck_in_the_queue_and_leaves_its_pod_alone(monkeypatch):
    async def plot(world, scene):
        await a_stuck_daemon(world, scene, monkeypatch)
        (daemon,) = filter(is_daemon, world.server.all("pods"))

        for seconds, closed in ((10, True), (10, False)):
            await asyncio.sleep(seconds)
            assert [names.OPENS_WITH in annotations_of(each) for each in world.server.all("nodes")] == [closed]
        assert list(filter(is_daemon, world.server.all("pods"))) == [daemon]

    stage(plot)


def test_a_claim_is_written_once_for_its_labels_and_once_for_each_stage():
    async def plot(world, scene):
        versions = []
        world.server.watchers.append(lambda plural, _, new: versions.append(new) if plural == "nodeclaims" else None)
        scene.pool()
        scene.deploy("web")
        while not (versions and is_true(versions[-1], "Initialized")):
            await asyncio.sleep(0.1)
        assert len(versions) <= 6  # with its creation, and one change of what it waits for
        assert is_true(versions[-1], "ConsistentStateFound")

    stage(plot)
