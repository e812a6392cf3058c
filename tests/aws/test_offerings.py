"""Prices and the catalog."""

import json
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from services.cloud_gateway.aws.options import Option, shortlist
from shared.model.catalog import InstanceType, Offering
from shared.model.selectors import Requirement
from shared.runtime.cloud import CloudError
from tests.support.aws import refusal
from tests.support.aws_fleet import World


def product(name, usd):
    terms = {"OnDemand": {"term": {"priceDimensions": {"hourly": {"pricePerUnit": {"USD": usd}}}}}}
    return json.dumps({"product": {"attributes": {"instanceType": name}}, "terms": terms})


async def prices_in(world, zone="us-east-1a"):
    types = (await world.cloud.catalog()).types
    return {(each.name, o.capacity_type): o.usd_per_hour for each in types for o in each.offerings if o.zone == zone}


async def test_prices_start_bundled_follow_aws_and_outlast_a_failure(world, account):
    before, prices = await prices_in(world), world.cloud.prices
    assert before["m5.large", "on-demand"] == before["m5.large", "spot"] == 0.096

    pages = {None: {"PriceList": [product("m5.large", "0.1070")], "NextToken": "2"}}
    pages["2"] = {"PriceList": [product("c5.large", "0.0960"), product("m5.xlarge", "0.0000")]}
    account.answer("GetProducts", lambda asked: pages[asked.get("NextToken")])
    where = {"InstanceType": "m5.large", "AvailabilityZone": "us-east-1a"}
    history = [
        {**where, "SpotPrice": "0.04", "Timestamp": world.time},
        {**where, "SpotPrice": "0.05", "Timestamp": world.time - timedelta(hours=1)},
    ]
    account.answer("DescribeSpotPriceHistory", {"SpotPriceHistory": history})
    await prices.refresh_on_demand()
    await prices.refresh_spot()
    live = {("m5.large", "on-demand"): 0.107, ("c5.large", "on-demand"): 0.096, ("m5.large", "spot"): 0.04}
    assert await prices_in(world) == live

    pages["2"] = refusal("ThrottlingException")
    account.answer("DescribeSpotPriceHistory", {"SpotPriceHistory": []})
    account.answer("DescribeInstanceTypeOfferings", {"InstanceTypeOfferings": []})
    for refresh in (prices.refresh_on_demand, prices.refresh_spot, world.cloud.offerings.refresh_types):
        with pytest.raises(CloudError):
            await refresh()
    assert await prices_in(world) == live


async def test_an_offering_that_loses_its_price_is_not_bought_and_its_node_does_not_drift(world):
    await world.launched(zones=("us-east-1a",))
    world.cloud.prices.on_demand = {"c5.large": 0.085}
    assert ("m5.large", "on-demand") in await prices_in(world)
    assert ("m5.large", "on-demand") not in await prices_in(world, "us-east-1b")
    assert await world.cloud.sold_out() == [("m5.large", "us-east-1a", "on-demand")]


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 9), min_size=61, max_size=90).map(sorted), st.integers(1, 10))
def test_the_sixty_cheapest_types_are_kept_and_as_many_more_as_min_values_needs(families, least):
    options = [
        Option(InstanceType(f"t{n}", {"family": str(family)}, {}, {}, ()), Offering("a", "on-demand", n))
        for n, family in enumerate(families)
    ]
    claim = World().claim()
    claim = replace(claim, spec=replace(claim.spec, requirements=(Requirement("family", "Exists", min_values=least),)))
    kept = shortlist(claim, options, {})
    assert kept[:60] == options[:60]
    assert len(kept) == 60 + max(0, min(least, len(set(families))) - len(set(families[:60])))
    assert len({each.labels["family"] for each in kept}) >= min(least, len(set(families)))
