"""What the other services count on, of the simulated cloud and of AWS alike."""

import asyncio

import pytest
from msgspec.structs import replace

from services.cloud_gateway.simulated import faults
from services.cloud_gateway.simulated.cloud import SimulatedCloud
from services.cloud_gateway.simulated.store import MachineStore
from shared.catalogs import load_catalog
from shared.model.karpenter import KWOKNodeClass
from shared.runtime.cloud import CloudError, InstanceRef
from tests.support.aws_fleet import CAPACITY_TYPE, READY, TYPE, ZONE, AwsWorld, World


class SimulatedWorld(World):
    def __init__(self, path):
        super().__init__()
        self.path = path
        self.set_class({})

    def set_class(self, annotations):
        metadata = {"name": "default", "annotations": annotations}
        self.put(KWOKNodeClass, {"metadata": metadata, "status": {"conditions": READY}})

    async def restart(self):
        self.store = MachineStore(self.path, self.now)
        self.cloud = SimulatedCloud(load_catalog(None), self.store, self.kube, self.view, self.now)
        return self

    async def sell_out(self, capacity_type):
        self.set_class({faults.SOLD_OUT: f"*/*/{capacity_type}"})

    async def let_shutdowns_end(self):
        for machine in [each for each in self.store.all() if each.stops_at]:
            self.store.remove(machine)


@pytest.fixture(params=["simulated", "aws"])
def unstarted(request, tmp_path):
    aws = request.param == "aws"
    return AwsWorld(request.getfixturevalue("account")) if aws else SimulatedWorld(tmp_path / "cloud.db")


@pytest.fixture
async def world(unstarted):
    return await unstarted.restart()


async def refusal_of(world, claim):
    with pytest.raises(CloudError) as raised:
        await world.cloud.launch(claim)
    return raised.value.kind


async def test_a_launch_buys_the_cheapest_that_fits_as_the_catalog_lists_it(world):
    catalog = await world.cloud.catalog()
    claim = world.claim(types=("m5.large", "m5.xlarge", "g4dn.xlarge"), zones=("us-east-1b",), cpu="3")
    instance = await world.cloud.launch(claim)

    assert [instance.labels[key] for key in (TYPE, ZONE, CAPACITY_TYPE)] == ["m5.xlarge", "us-east-1b", "on-demand"]
    listed = next(each for each in catalog.types_for("default") if each.name == "m5.xlarge")
    assert (instance.capacity, instance.allocatable) == (listed.capacity, listed.allocatable)
    assert (instance.allocatable["cpu"], instance.purchase.usd_per_hour) == (3920, 0.192)
    assert await world.cloud.exists(instance.provider_id)
    [summary] = await world.cloud.instances()
    assert (summary.provider_id, summary.claim_uid, summary.terminating) == (instance.provider_id, claim.uid, False)
    assert await world.cloud.catalog() is catalog
    assert not await world.cloud.interruptions()
    assert await world.cloud.check()


async def test_a_claim_has_one_instance_however_often_and_whoever_is_asked(world):
    claim = world.claim(capacity_types=("spot",))
    first, *others = await asyncio.gather(*(world.cloud.launch(claim) for _ in range(3)))
    others.append(await world.cloud.launch(claim))
    await world.restart()
    others.append(await world.cloud.launch(claim))
    assert [replace(each, annotations={}) for each in others] == [replace(first, annotations={})] * 4
    assert len(await world.cloud.instances()) == 1


@pytest.mark.parametrize("by", ["provider_id", "claim_uid"])
async def test_a_terminated_instance_goes_and_its_claim_gets_no_other(world, by):
    claim, bystander = await world.launched(), await world.launched()
    await world.restart()
    reference = InstanceRef(provider_id=claim.provider_id) if by == "provider_id" else InstanceRef(claim_uid=claim.uid)
    assert not await world.cloud.terminate(reference)
    await world.let_shutdowns_end()
    assert await world.cloud.terminate(reference)
    assert not await world.cloud.exists(claim.provider_id)
    await world.restart()
    assert await refusal_of(world, claim) == "insufficient_capacity"
    assert [each.provider_id for each in await world.cloud.instances()] == [bystander.provider_id]


async def test_a_launch_that_comes_after_its_termination_is_refused(world):
    claim = world.claim()
    assert await world.cloud.terminate(InstanceRef(claim_uid=claim.uid))
    assert await refusal_of(world, claim) == "insufficient_capacity"
    assert not await world.cloud.instances()


async def test_a_shortage_is_known_before_the_refusal_and_forgotten_in_three_minutes(world):
    await world.sell_out("spot")
    assert (
        await refusal_of(world, world.claim(capacity_types=("spot",), zones=("us-east-1a",))) == "insufficient_capacity"
    )
    assert list(await world.cloud.sold_out()) == [("m5.large", "us-east-1a", "spot")]
    world.wait(seconds=181)
    assert not await world.cloud.sold_out()


async def test_spot_comes_first_and_on_demand_when_there_is_none(world):
    either = ("spot", "on-demand")
    assert (await world.launched(capacity_types=either)).labels[CAPACITY_TYPE] == "spot"
    await world.sell_out("spot")
    assert (await world.launched(capacity_types=either)).labels[CAPACITY_TYPE] == "on-demand"


async def test_what_cannot_be_launched_says_why(world):
    assert await refusal_of(world, world.claim(node_class="missing")) in (
        "nodeclass_not_ready",
        "insufficient_capacity",
    )
    assert await refusal_of(world, world.claim(cpu="64")) == "insufficient_capacity"
    assert not await world.cloud.instances()
