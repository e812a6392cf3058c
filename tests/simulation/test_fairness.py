"""No reason starves another, and consolidation does not go round in circles."""

import asyncio

from shared.events import types as ev
from tests.simulation.clock import MINUTE
from tests.simulation.scene import stage

EMPTY_NODES = 6


async def drift_beside_empty_nodes(scene, budgets):
    """Returns the reasons of the removals, in order."""
    scene.pool(consolidate_after="Never")
    scene.deploy("web", 2)
    scene.deploy("burst", EMPTY_NODES)
    await asyncio.sleep(5 * MINUTE)
    scene.edit_pool(disruption={"budgets": [{"nodes": "0"}]})
    scene.scale("burst", 0)
    scene.drift()
    await asyncio.sleep(2 * MINUTE)
    scene.edit_pool(disruption={"consolidateAfter": "0s", "budgets": budgets})
    await asyncio.sleep(20 * MINUTE)
    return [each.reason for each in scene.recorded(ev.RemovalDecided)]


def test_reasons_that_share_a_budget_of_one_take_turns():
    async def plot(_, scene):
        reasons = await drift_beside_empty_nodes(scene, [{"nodes": "1"}])
        assert set(reasons[:2]) == {"Empty", "Drifted"}
        assert len(scene.nodes()) == 2

    stage(plot)


def test_a_reason_whose_budget_is_zero_holds_up_no_other():
    async def plot(_, scene):
        reasons = await drift_beside_empty_nodes(scene, [{"nodes": "1"}, {"nodes": "0", "reasons": ["Drifted"]}])
        assert reasons == ["Empty"] * EMPTY_NODES

    stage(plot)


def test_a_node_that_had_to_be_bought_for_moved_pods_is_left_alone_for_longer_each_time():
    async def plot(world, scene):
        def cordon(nodes, closed):
            taints = [{"key": "surprise", "effect": "NoSchedule"}] if closed else []
            for node in nodes:
                world.server.patch("nodes", node, {"spec": {"taints": taints}})

        def spoil_the_move(event):
            """The room that the move counts on is gone just when its pods need it."""
            if isinstance(event, ev.RemovalStarted):
                others = scene.nodes() - {each.node for each in scene.recorded(ev.RemovalDecided)[-1].targets}
                asyncio.get_running_loop().call_soon(cordon, others, True)
                asyncio.get_running_loop().call_later(2 * MINUTE, cordon, others, False)

        scene.pool()
        scene.deploy("anchor", cpu="1", annotations={"karpenter.sh/do-not-disrupt": "true"})
        scene.deploy("filler", cpu="800m")
        await asyncio.sleep(3 * MINUTE)
        scene.deploy("web", cpu="500m")
        await asyncio.sleep(3 * MINUTE)
        world.event_listeners.append(spoil_the_move)
        scene.scale("filler", 0)
        await asyncio.sleep(45 * MINUTE)

        failures, moves = scene.recorded(ev.RemovalFailed), scene.recorded(ev.RemovalDecided)
        assert [each.strikes for each in failures] == [1, 2, 3]
        rests = [scene.time_of(move) - scene.time_of(each) for each, move in zip(failures, moves[1:], strict=False)]
        assert [round(each / MINUTE) for each in rests] == [10, 20]

    stage(plot)
