"""Measures one consolidation pass over a fleet in which savings were planted."""

import asyncio
import gc
import random
import time
from dataclasses import dataclass

from shared.catalogs import load_catalog
from shared.catalogs.ec2 import ZONES
from shared.events import types as ev
from shared.model import names
from shared.model.cluster import PodDisruptionBudget
from shared.planning.columns import columns_of
from tests.support import manifests
from tests.support.fleets import Fleet, replicas
from tests.support.problems import pods, spread

PODS_PER_NODE = 30
_RIGHT_TYPE = "m6a.4xlarge"  # the cheapest home for 30 of these pods
_FAMILIES = ("c5", "m5", "r5", "c6a", "m6a", "r6a", "c6i", "m6i", "r6i", "c7i", "m7i", "r7i")
_REPLICAS = 75
# Each in one node out of a hundred: too large, of the wrong family, and nearly empty.
_PLANTS = (("m6a.8xlarge", PODS_PER_NODE), ("r6i.4xlarge", PODS_PER_NODE), (_RIGHT_TYPE, 6))


@dataclass(frozen=True)
class Pass:
    pods: int
    found: float  # the share of the planted savings
    needless: int  # nodes that go, though nothing was planted in them
    seconds: float
    longest_stall_seconds: float  # of the event loop


def planted_fleet(nodes, seed):
    """Also returns the saving that was planted in each node."""
    catalog, dice = load_catalog(None), random.Random(seed)
    fleet, planted = Fleet(catalog.types), {}
    allowed = [each.name for each in catalog.types if each.name.partition(".")[0] in _FAMILIES]
    requirements = [(names.CAPACITY_TYPE, names.ON_DEMAND), (names.INSTANCE_TYPE, *allowed)]
    fleet.set_pool(budget="10%", requirements=[manifests.requirement(*each) for each in requirements])
    plants = dict(zip(dice.sample(range(nodes), nodes // 100 * len(_PLANTS)), _PLANTS * nodes, strict=False))
    for index in range(nodes):
        if index % _REPLICAS == 0:
            apps = [_application(fleet, f"app{index}-{slot}", slot) for slot in range(PODS_PER_NODE)]
        instance_type, count = plants.get(index, (_RIGHT_TYPE, PODS_PER_NODE))
        name = fleet.add_node(instance_type, [each.pop() for each in apps[:count]], zone=ZONES[index % len(ZONES)])
        if index in plants:
            labels = fleet.member(name).claim.labels
            right_price = fleet.price_of({**labels, names.INSTANCE_TYPE: _RIGHT_TYPE})
            planted[name] = fleet.price_of(labels) - right_price * count / PODS_PER_NODE
    return fleet, planted


def _application(fleet, name, slot):
    """Three sizes, of which 30 fill a node. One in three spreads over zones, and one in five has a PDB."""
    millicpu = (275, 525, 775)[slot % 3]
    rules = {"topologySpreadConstraints": [spread(name)]} if slot % 9 < 3 else {}
    if slot % 5 == 0:
        budget = manifests.disruption_budget(name, maxUnavailable="10%")
        fleet.add(PodDisruptionBudget, budget | {"status": {"disruptionsAllowed": 7}})
    return replicas(pods(name, _REPLICAS, cpu=f"{millicpu}m", memory=f"{millicpu * 7 // 2}Mi", **rules))


def measure_pass(nodes, seed):
    fleet, planted = planted_fleet(nodes, seed)
    columns_of(fleet.catalog)
    gc.collect()
    started = time.process_time()
    stall = asyncio.run(_longest_stall(fleet.moves.one_pass()))
    seconds = time.process_time() - started

    decisions = [each for each in fleet.log.events if isinstance(each, ev.RemovalDecided)]
    old = [each for decided in decisions for each in decided.targets]
    new = [each.purchase for decided in decisions for each in decided.replacements]
    saving = sum(each.usd_per_hour for each in old) - sum(each.usd_per_hour for each in new)
    count = sum(len(fleet.view.pods_on(name)) for name in fleet.state.claims)
    return Pass(count, saving / sum(planted.values()), sum(each.node not in planted for each in old), seconds, stall)


async def _longest_stall(work):
    """The most CPU time that the loop's own thread spends without letting another task run."""
    task, longest = asyncio.create_task(work), 0
    while not task.done():
        before = time.thread_time()
        await asyncio.wait([task], timeout=0.005)
        longest = max(longest, time.thread_time() - before)
    task.result()
    return longest
