"""Where static pools, repair, overlays and buffers meet each other, pauses, replay and observe mode."""

import asyncio
from functools import partial
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from services.api.replay import replay
from services.disruption import dry_run
from services.disruption.dry_world import DryWorld
from services.disruption.repairs import Repairs
from services.disruption.survey import Survey
from services.disruption.turns import Turns
from shared.capacity.market import MarketReader
from shared.capacity.sandbox import capture
from shared.events.state import State
from shared.model import names
from shared.model.buffers import CapacityBuffer, StoredTemplate
from shared.model.cluster import Node
from shared.model.deployments import Deployment
from shared.model.karpenter import NodeClaim
from shared.model.overlays import NodeOverlay
from shared.runtime.feature_gates import FeatureGates
from tests.support import manifests
from tests.support.explaining import app
from tests.support.fleets import Fleet
from tests.support.overlays import node_overlay
from tests.support.problems import RESERVATION_ID, machine, reserved

SMALL, LARGE = machine("small", 2, 8, 0.1), machine("large", 16, 64, 0.9)


def fleet_of(types=(SMALL, LARGE), **gates):
    return Fleet(types, feature_gates=FeatureGates(static_capacity=True, **gates))


def moves(fleet):
    """Each removal's reason, node and number of replacements. It must replay."""
    decisions = fleet.decide()
    for each in decisions:
        assert replay(each, {name: fleet.stored[digest] for name, digest in each.provenance.inputs.items()}).matches
    return [(each.reason, each.targets[0].node, len(each.replacements)) for each in decisions]


@pytest.mark.parametrize("fault", ["Ready", "KernelReady"])
@pytest.mark.parametrize(
    ("limit", "first", "replacements"), [(4, False, 1), (4, True, 1), (3, True, 0), (3, False, None)]
)
def test_a_static_node_in_repair_goes_first_only_if_it_must_and_may(fault, limit, first, replacements):
    fleet = fleet_of(terminate_first_repair=first)
    fleet.set_pool(replicas=3, limits={"nodes": limit})
    nodes = [fleet.add_node("small") for _ in range(3)]
    fleet.fall_ill(nodes[1], fault)
    assert moves(fleet) == ([] if replacements is None else [("Unhealthy", nodes[1], replacements)])
    assert ("no replacement can be launched first" in fleet.told(nodes[1])) == (replacements is None)


def test_a_whole_deployment_keeps_a_static_node_from_going_first_for_drift_but_not_for_repair():
    fleet = fleet_of(terminate_first_repair=True)
    fleet.set_pool(replicas=1, limits={"nodes": 1})
    fleet.add(Deployment, manifests.deployment("web"))
    node = fleet.add_node("small", app(record={"owner_name": "web-abc"}, labels={names.POD_TEMPLATE_HASH: "abc"}))
    fleet.set_pool(replicas=1, limits={"nodes": 1}, labels={"new": "label"})
    assert not moves(fleet) and "a whole Deployment" in fleet.told(node)
    fleet.fall_ill(node, "KernelReady")
    fleet.wait(minutes=1)
    assert moves(fleet) == [("Unhealthy", node, 0)]


@pytest.mark.parametrize(
    ("slots", "first", "replacements"), [(3, True, 1), (2, True, 0), (2, False, None), (1, True, None)]
)
def test_under_a_full_reservation_a_node_goes_first_if_that_frees_a_slot(slots, first, replacements):
    fleet = fleet_of([reserved(SMALL, "cr-1", slots)], terminate_first_drift=first)
    pool = {"replicas": 2, "requirements": [manifests.requirement(names.CAPACITY_TYPE, names.RESERVED)]}
    fleet.set_pool(**pool)
    nodes = [fleet.add_node("small", zone="a") for _ in range(2)]
    for each in (*fleet.view.all(Node), *fleet.view.all(NodeClaim)):
        labels = {**each.labels, names.CAPACITY_TYPE: names.RESERVED, RESERVATION_ID: "cr-1"}
        fleet.put(replace(each, metadata=replace(each.metadata, labels=labels)))
    assert not moves(fleet)
    fleet.set_pool(**pool, labels={"new": "label"})
    assert moves(fleet) == ([] if replacements is None else [("Drifted", nodes[0], replacements)])


@pytest.mark.parametrize("was_karpenters", [False, True])
async def test_legacy_repair_spares_a_pool_whose_takeover_pause_is_not_written_yet(was_karpenters):
    fleet, deleted = fleet_of(), []
    node = fleet.add_node("small")
    fleet.fall_ill(node)
    fleet.health.legacy, fleet.view.in_charge = True, was_karpenters
    fleet.feed.confirm = fleet.effects.edit = lambda *_: asyncio.sleep(0, True)
    fleet.delete_claim = lambda claim, *_: asyncio.sleep(0, deleted.append(claim.name))
    await Repairs(fleet, fleet.health, partial(Survey, fleet, fleet.activity, Turns(), True, fleet.health))._one_pass()
    assert deleted == ([] if was_karpenters else [node])


async def advice_for(fleet):
    reply = SimpleNamespace(catalog=fleet.catalog, catalog_digest="", sold_out=())
    market = await MarketReader(SimpleNamespace(market=lambda _: asyncio.sleep(0, reply)), fleet.view).read()
    world = DryWorld(capture(fleet.view, State(), fleet.settings, market, fleet.now())())
    fleet.kube = fleet.cloud = None
    return await dry_run.DryRun(world, fleet, fleet.settings).advise()


async def test_advice_fills_a_static_pool_and_rolls_it_at_its_limit():
    fleet = fleet_of()
    fleet.set_pool(replicas=2, limits={"nodes": 2})
    old = fleet.add_node("large", app())
    fleet.set_pool(replicas=2, limits={"nodes": 2}, labels={"new": "label"})
    advice = await advice_for(fleet)
    assert [(each.reason, each.removed[0].node, len(each.launched)) for each in advice.steps] == [("Drifted", old, 1)]
    assert (advice.usd_per_hour_after_launches, advice.usd_per_hour_settled) == (1.0, 0.2)


async def test_advice_for_a_large_pool_does_not_depend_on_its_budget(monkeypatch):
    monkeypatch.setattr(dry_run, "MOST_ROUNDS", 4)
    fleet = fleet_of([SMALL])
    fleet.set_pool(budget="1")
    for index in range(100):
        fleet.add_node("small", app(f"app{index}", cpu="900m"))
    advice = await advice_for(fleet)
    assert (advice.usd_per_hour_settled, advice.settled) == (pytest.approx(5), True)


async def test_advice_goes_by_overlaid_prices():
    fleet = fleet_of(node_overlay=True)
    fleet.add_node("large", app())
    fleet.add(NodeOverlay, node_overlay("plan", {names.INSTANCE_TYPE: "large"}, price="0.05"))
    advice = await advice_for(fleet)
    assert (advice.steps, advice.usd_per_hour_now, advice.usd_per_hour_settled) == ((), 0.05, 0.05)


async def test_advice_fills_a_buffer_and_refills_it_after_a_roll():
    fleet = fleet_of([SMALL], capacity_buffer=True)
    old = fleet.add_node("small")
    fleet.set_pool(labels={"new": "label"})
    fleet.add(StoredTemplate, manifests.pod_template("spare", cpu="1500m"))
    fleet.add(CapacityBuffer, manifests.capacity_buffer("spare", replicas=2))
    advice = await advice_for(fleet)
    assert [(each.reason, each.removed[0].node) for each in advice.steps] == [("Drifted", old)]
    assert (advice.usd_per_hour_after_launches, advice.usd_per_hour_settled, advice.settled) == (0.2, 0.2, True)
