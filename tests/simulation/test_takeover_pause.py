"""A pool whose takeover cannot be written is spared, and holds up no other."""

import asyncio

from shared.model import names
from shared.model.takeover import MANAGED
from shared.runtime.kube import KubeError
from tests.simulation.scene import POOL, stage
from tests.support import manifests


def test_a_pool_that_cannot_be_paused_keeps_its_nodes_while_others_lose_theirs():
    async def plot(world, scene):
        server, patch = world.server, world.server.patch
        scene.pool()
        scene.deploy("first")
        await asyncio.sleep(90)
        theirs = scene.nodes()

        def refuse(plural, key, change):
            if (plural, key) == ("nodepools", POOL) and server.actor:
                raise KubeError(403, "denied by a webhook")
            return patch(plural, key, change)

        server.patch = refuse
        patch("nodepools", POOL, {"metadata": {"annotations": {MANAGED: None}}})
        scene.rules["other"] = scene.rules[POOL]
        small = [manifests.requirement(names.INSTANCE_TYPE, "c2")]
        server.create("nodepools", manifests.node_pool("other", requirements=small, consolidate_after="0s", weight=9))
        await asyncio.sleep(5)
        scene.deploy("second")
        await asyncio.sleep(90)
        assert (len(theirs), len(scene.nodes())) == (1, 2)
        for name in ("first", "second"):
            scene.scale(name, 0)
        await asyncio.sleep(120)
        assert scene.nodes() == theirs

        server.patch = patch
        await asyncio.sleep(15)
        assert server.get("nodepools", POOL)["metadata"]["annotations"][names.PAUSED] == "true"

    stage(plot)
