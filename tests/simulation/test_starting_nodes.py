"""How soon a new node opens to pods, and how many writes that takes."""

import asyncio

from shared.model import names
from shared.runtime.effects import LiveEffects
from tests.simulation import scheduler
from tests.simulation.objects import annotations_of, is_daemon, is_true, name_of, node_of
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


def test_a_daemon_that_is_stuck_in_the_queue_is_bound_so_that_its_node_opens(monkeypatch):
    async def plot(world, scene):
        await a_stuck_daemon(world, scene, monkeypatch)
        await asyncio.sleep(8)

        (node,), (daemon,) = world.server.all("nodes"), filter(is_daemon, world.server.all("pods"))
        assert node_of(daemon) == name_of(node)
        assert names.OPENS_WITH not in annotations_of(node)

    stage(plot)


def test_a_node_does_not_open_while_a_binding_is_on_its_way(monkeypatch):
    async def plot(world, scene):
        bind, closed = LiveEffects.bind, []

        async def slowly(*arguments):
            await asyncio.sleep(25)  # longer than a node waits for its daemons
            closed.extend(names.OPENS_WITH in annotations_of(each) for each in world.server.all("nodes"))
            await bind(*arguments)

        monkeypatch.setattr(LiveEffects, "bind", slowly)
        await a_stuck_daemon(world, scene, monkeypatch)
        await asyncio.sleep(35)

        assert closed == [True]
        assert [names.OPENS_WITH in annotations_of(each) for each in world.server.all("nodes")] == [False]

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
