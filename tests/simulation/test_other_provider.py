"""The real services leave another provider's pools, claims and nodes as they are."""

import asyncio
import copy

from shared.model import ec2_names, names
from shared.model.taints import DISRUPTED, LEAVING
from tests.simulation.scene import stage
from tests.support.ec2_objects import ec2_pool, ec2_ref


def test_nothing_of_another_provider_is_touched():
    async def plot(world, scene):
        server = world.server
        scene.pool()
        server.create("nodepools", ec2_pool("theirs", weight=100))
        labels = {names.NODEPOOL: "theirs", ec2_names.NODE_CLASS: "default", names.INITIALIZED: "true"}
        done = [{"type": each, "status": "True"} for each in ("Launched", "Registered", "Initialized")]
        for name in ("idle", "deleted"):
            metadata = {"name": name, "labels": labels, "finalizers": [names.TERMINATION_FINALIZER]}
            identity = {"providerID": f"aws:///zone/i-{name}"}
            taints = [{"key": each.key, "effect": each.effect} for each in (DISRUPTED, LEAVING)]
            closed = metadata | {"annotations": {names.OPENS_WITH: "theirs"}}
            server.create("nodes", {"metadata": closed, "spec": identity | {"taints": taints, "unschedulable": True}})
            spec = {"nodeClassRef": ec2_ref(), "requirements": [], "expireAfter": "1m"}
            status = identity | {"nodeName": name, "conditions": done}
            server.create("nodeclaims", {"metadata": metadata, "spec": spec, "status": status})
        server.delete("nodeclaims", "deleted")
        server.delete("nodes", "deleted")
        theirs = [
            ("nodepools", "theirs"),
            *((kind, name) for kind in ("nodes", "nodeclaims") for name in ("idle", "deleted")),
        ]
        before = copy.deepcopy([server.get(*each) for each in theirs])

        scene.deploy("web")
        await asyncio.sleep(600)
        assert len(scene.nodes()) == 3
        assert [server.get(*each) for each in theirs] == before

    stage(plot)
