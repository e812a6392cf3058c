"""Static pools and NodeOverlays, with the real services on a fake clock."""

import asyncio

from services.cloud_gateway.simulated.faults import SOLD_OUT
from services.disruption.scale_down import SCALED_DOWN, ScaleDown
from shared.events import types as ev
from shared.model import names
from shared.runtime.feature_gates import FeatureGates
from tests.simulation.clock import MINUTE
from tests.simulation.objects import is_serving, labels_of, name_of, node_of, pool_of
from tests.simulation.run import play
from tests.simulation.scene import POOL, Scene
from tests.simulation.story import PoolRules
from tests.support import manifests
from tests.support.overlays import node_overlay


class StaticScene(Scene):
    def __init__(self, world, seed, gates):
        super().__init__(world, seed)
        self.most_instances = 0
        for process in world.processes.values():
            process.settings = process.settings.model_copy(update={"feature_gates": gates})
        world.event_listeners.append(self._count)

    def _count(self, _):
        self.most_instances = max(self.most_instances, len(self._world.cloud.store.all()))

    def add_pool(self, name=POOL, types=("c2",), budget="1", **spec):
        self.rules[name] = PoolRules(1000, budget)
        kinds = manifests.requirement(names.CAPACITY_TYPE, names.ON_DEMAND)
        requirements = [kinds, manifests.requirement(names.INSTANCE_TYPE, *types)]
        self._server.create("nodepools", manifests.node_pool(name, requirements=requirements, budget=budget, **spec))

    def sell_out(self, patterns):
        self._server.patch("kwoknodeclasses", "default", {"metadata": {"annotations": {SOLD_OUT: patterns}}})

    def pause(self, paused):
        self._server.patch("nodepools", POOL, {"metadata": {"annotations": {names.PAUSED: str(paused).lower()}}})

    def pools(self):
        return sorted(map(pool_of, self._server.all("nodes")))


def stage(plot, **gates):
    chosen = FeatureGates(**{"static_capacity": True, "node_overlay": True} | gates)
    return play(1, plot, setting=lambda world, seed: StaticScene(world, seed, chosen))


def test_a_claim_that_the_log_shows_late_is_given_up_at_once(monkeypatch):
    folds, start = [], ScaleDown.__init__
    monkeypatch.setattr(ScaleDown, "__init__", lambda self, context: folds.append(context.fold) or start(self, context))

    async def plot(world, scene):
        await asyncio.sleep(10)
        async with folds[-1]._reading:
            scene.add_pool(replicas=1)
            await asyncio.sleep(5)
            assert world.server.all("nodeclaims")
            scene.edit_pool(replicas=0)
            await asyncio.sleep(3)
        await asyncio.sleep(5)
        assert [each.reason for each in scene.recorded(ev.ClaimDeleting)] == [SCALED_DOWN]

    stage(plot)


def test_a_pool_follows_its_replicas_and_gives_up_empty_nodes_first_and_protected_ones_last():
    async def plot(world, scene):
        scene.add_pool(replicas=4, budget="0")
        await asyncio.sleep(3 * MINUTE)
        scene.deploy("precious", annotations={names.DO_NOT_DISRUPT: "true"})
        scene.deploy("web")
        await asyncio.sleep(10 * MINUTE)
        quiet_since = world.last_write_at
        await asyncio.sleep(10 * MINUTE)
        assert (len(scene.nodes()), world.tally["ClaimPlanned"], world.last_write_at) == (4, 4, quiet_since)
        homes = {labels_of(pod)["app"]: node_of(pod) for pod in world.server.all("pods")}

        scene.pause(True)
        scene.edit_pool(replicas=2)
        await asyncio.sleep(2 * MINUTE)
        assert len(scene.nodes()) == 4
        scene.pause(False)
        await asyncio.sleep(2 * MINUTE)
        assert scene.nodes() == set(homes.values())

        scene.edit_pool(replicas=1)
        scene.scale("web", 0)
        await asyncio.sleep(3 * MINUTE)
        assert scene.nodes() == {homes["precious"]}

        world.server.delete("deployments", "default/precious")
        world.server.delete("nodeclaims", *[name_of(each) for each in world.server.all("nodeclaims")])
        await asyncio.sleep(3 * MINUTE)
        assert scene.nodes() - set(homes.values())

    stage(plot)


def test_with_the_gate_off_a_static_pool_launches_nothing():
    async def plot(world, scene):
        scene.add_pool(replicas=2)
        scene.deploy("web")
        await asyncio.sleep(3 * MINUTE)
        assert not world.tally["ClaimPlanned"]

    stage(plot, static_capacity=False)


def test_a_sold_out_pool_stalls_no_other_and_the_limit_and_the_cap_win_over_replicas():
    async def plot(world, scene):
        scene.sell_out("c2/*/*")
        scene.add_pool(replicas=2)
        scene.add_pool("other", ["m2"], replicas=5, limits={"nodes": 2})
        await asyncio.sleep(10 * MINUTE)
        assert scene.pools() == ["other", "other"]
        assert scene.condition("RoomForReplicas")[:2] == ("False", "SoldOut")
        assert world.tally["ClaimPlanned"] <= 12

        scene.cap["nodes"] = 4  # one place is kept for a replacement
        policy = {"metadata": {"name": "default"}, "spec": {"cap": {"nodes": 4}}}
        world.server.create("clusterpolicies", policy)
        scene.sell_out("")
        await asyncio.sleep(5 * MINUTE)
        assert scene.pools() == [POOL, "other", "other"]
        assert scene.condition("RoomForReplicas")[:2] == ("False", "Cap")

    stage(plot)


def roll(limit, **gates):
    """Returns the removals, and the most instances that there ever were."""
    found = []

    async def plot(world, scene):
        scene.add_pool(replicas=3, limits={"nodes": limit})
        scene.deploy("web", 3)
        await asyncio.sleep(5 * MINUTE)
        old = scene.nodes()
        scene.pause(True)
        scene.drift()
        await asyncio.sleep(3 * MINUTE)
        assert scene.nodes() == old
        scene.pause(False)
        await asyncio.sleep(12 * MINUTE)
        assert len(scene.nodes()) == sum(map(is_serving, world.server.all("pods"))) == 3
        removals = scene.recorded(ev.RemovalDecided)
        assert len(scene.nodes() - old) == len(removals)
        found.extend(([len(each.replacements) for each in removals], scene.most_instances))

    stage(plot, **gates)
    return found


def test_with_room_each_drifted_node_gets_its_replacement_first():
    assert roll(limit=4) == [[1, 1, 1], 4]


def test_at_its_limit_a_pool_is_rolled_without_ever_passing_it():
    assert roll(limit=3) == [[0, 0, 0], 3]
    assert roll(limit=3, terminate_first_drift=False) == [[], 3]


def test_at_its_limit_no_node_goes_while_its_successor_is_known_to_be_sold_out():
    async def plot(world, scene):
        scene.add_pool(replicas=3, limits={"nodes": 3}, budget="100%")
        await asyncio.sleep(3 * MINUTE)
        scene.sell_out("*/*/*")
        scene.drift()
        await asyncio.sleep(20 * MINUTE)
        assert len(scene.nodes()) == 2  # the first showed the shortage

    stage(plot)


def test_at_its_limit_a_node_that_holds_a_whole_deployment_goes_only_once_that_has_another_place():
    async def plot(world, scene):
        scene.add_pool(replicas=1, limits={"nodes": 1})
        scene.deploy("web")
        await asyncio.sleep(3 * MINUTE)
        old = scene.nodes()
        scene.drift()
        await asyncio.sleep(2 * MINUTE)
        assert not scene.recorded(ev.RemovalDecided)
        assert "a whole Deployment" in scene.recorded(ev.ClaimKept)[-1].causes[0].message

        scene.add_pool("spare")
        await asyncio.sleep(6 * MINUTE)
        assert scene.nodes().isdisjoint(old)
        assert POOL in scene.pools()

    stage(plot)


def test_a_static_node_is_replaced_ahead_of_its_expiry():
    async def plot(world, scene):
        scene.add_pool(replicas=1, template={"expireAfter": "20m"})
        await asyncio.sleep(19.9 * MINUTE)
        (removal,) = scene.recorded(ev.RemovalDecided)
        assert (removal.reason, len(removal.replacements), len(scene.nodes())) == ("Expired", 1, 1)
        assert removal.targets[0].node not in scene.nodes()

    stage(plot)


def test_an_overlay_moves_pods_to_the_type_that_it_makes_cheaper_and_shows_in_the_cost():
    async def plot(world, scene):
        scene.add_pool(types=["c2", "m2"])
        scene.deploy("web")
        await asyncio.sleep(10 * MINUTE)
        assert [labels_of(each)[names.INSTANCE_TYPE] for each in world.server.all("nodes")] == ["c2"]

        world.server.create("nodeoverlays", node_overlay("plan", {names.INSTANCE_TYPE: "m2"}, price="0.01"))
        await asyncio.sleep(20 * MINUTE)
        assert [labels_of(each)[names.INSTANCE_TYPE] for each in world.server.all("nodes")] == ["m2"]
        assert scene.recorded(ev.CostSampled)[-1].costs.total.usd_per_hour == 0.01
        assert [each.reason for each in scene.recorded(ev.RemovalDecided)] == ["Underutilized"]

    stage(plot)
