"""NodeOverlays steer CreateFleet."""

from shared.model import names
from shared.model.overlays import NodeOverlay
from tests.support.aws_fleet import TYPE, overrides_of
from tests.support.overlays import node_overlay


async def test_a_fleet_goes_by_overlaid_prices_and_the_claim_gets_the_overlaid_capacity(world, account):
    world.put(NodeOverlay, node_overlay("plan", {TYPE: "m5.xlarge"}, price="0.001", capacity={"example.com/seat": 2}))
    instance = await world.cloud.launch(world.claim(types=("m5.large", "m5.xlarge")))
    await world.cloud.launch(world.claim(types=("m5.xlarge",), capacity_types=("spot",)))
    await world.cloud.launch(world.claim(types=("m5.large",)))

    on_demand, spot, plain = account.requests("CreateFleet")
    assert on_demand["OnDemandOptions"]["AllocationStrategy"] == "prioritized"
    assert spot["SpotOptions"]["AllocationStrategy"] == "capacity-optimized-prioritized"
    assert plain["OnDemandOptions"]["AllocationStrategy"] == "lowest-price"
    assert min(overrides_of(on_demand), key=lambda each: each["Priority"])["InstanceType"] == "m5.xlarge"
    assert (instance.purchase.usd_per_hour, instance.allocatable["example.com/seat"]) == (0.001, 2)
    assert instance.annotations[names.PRICE_OVERLAY_APPLIED] == "true"
