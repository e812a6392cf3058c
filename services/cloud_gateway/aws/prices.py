"""What EC2 charges. A refresh that fails leaves the old prices."""

import asyncio
import json
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

from services.cloud_gateway.aws.clients import Aws
from shared.catalogs.ec2 import ec2_catalog
from shared.model import names
from shared.runtime.cloud import CloudError

_LINUX = {"operatingSystem": "Linux", "preInstalledSw": "NA", "capacitystatus": "Used", "marketoption": "OnDemand"}
_KINDS = (("Dedicated", "Compute Instance (bare metal)"), ("Shared", "Compute Instance"))


class Prices:
    def __init__(self, aws: Aws, now: Callable[[], datetime]) -> None:
        self._aws, self._now = aws, now
        # The bundled spot prices are made up, so only these are taken.
        self.on_demand = {
            each.name: offering.usd_per_hour
            for each in ec2_catalog().types
            for offering in each.offerings
            if offering.capacity_type == names.ON_DEMAND
        }
        self.spot: dict[tuple[str, str], float] = {}  # by type and zone

    def of(self, instance_type: str, zone: str, capacity_type: str) -> float | None:
        """Spot costs as much as on-demand until EC2 has said otherwise."""
        if capacity_type == names.SPOT and self.spot:
            return self.spot.get((instance_type, zone))
        return self.on_demand.get(instance_type)

    async def refresh_on_demand(self) -> None:
        aws, region = self._aws, self._aws.settings.aws_region
        if aws.settings.isolated_vpc or region.startswith("us-gov"):  # neither reaches the pricing API
            return
        found: dict[str, float] = {}
        for tenancy, family in _KINDS:
            wanted = _LINUX | {"regionCode": region, "tenancy": tenancy, "productFamily": family}
            filters: Any = [{"Type": "TERM_MATCH", "Field": key, "Value": value} for key, value in wanted.items()]
            products = await aws.all(aws.pricing.get_products, "PriceList", ServiceCode="AmazonEC2", Filters=filters)
            found |= await asyncio.to_thread(dict, _prices_in(products, "CNY" if region.startswith("cn-") else "USD"))
        if not found:
            raise CloudError("failed", f"GetProducts lists no prices for {region}")
        self.on_demand = found

    async def refresh_spot(self) -> None:
        history = await self._aws.all(
            self._aws.ec2.describe_spot_price_history,
            "SpotPriceHistory",
            StartTime=self._now(),
            ProductDescriptions=["Linux/UNIX", "Linux/UNIX (Amazon VPC)"],
        )
        found = {
            (each["InstanceType"], each["AvailabilityZone"]): price
            for each in sorted(history, key=lambda each: each["Timestamp"])
            if (price := float(each["SpotPrice"])) > 0
        }
        if not found:
            raise CloudError("failed", "DescribeSpotPriceHistory lists no prices")
        self.spot = found


def _prices_in(products: Iterable[str], currency: str) -> Iterator[tuple[str, float]]:
    for product in map(json.loads, products):
        name = product["product"]["attributes"].get("instanceType")
        for term in product["terms"].get("OnDemand", {}).values():
            for dimension in term["priceDimensions"].values():
                if name and (price := float(dimension["pricePerUnit"].get(currency, 0))) > 0:
                    yield name, price
