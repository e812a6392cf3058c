"""How many addresses each subnet has left."""

import math
from collections.abc import Iterable
from typing import Any

from services.cloud_gateway.aws.clients import Aws
from services.cloud_gateway.aws.shortages import Shortages
from shared.model.ec2 import EC2NodeClass, Subnet
from shared.model.view import ClusterView
from shared.runtime.work_queue import periodic

_FILTER_VALUES = 200


class Addresses:
    def __init__(self, aws: Aws, view: ClusterView, shortages: Shortages) -> None:
        self._aws, self._view, self._shortages = aws, view, shortages
        self._free: dict[str, float] = {}  # as EC2 last said, less what was launched since

    async def run(self) -> None:
        queue = periodic("subnet-addresses", self.refresh)
        self._view.observe(EC2NodeClass, lambda _: queue.add())
        await queue.run()

    async def refresh(self) -> float:
        ids = sorted({each.id for node_class in self._view.all(EC2NodeClass) for each in node_class.status.subnets})
        free = {}
        for start in range(0, len(ids), _FILTER_VALUES):
            filters: Any = [{"Name": "subnet-id", "Values": ids[start : start + _FILTER_VALUES]}]
            for each in await self._aws.all(self._aws.ec2.describe_subnets, "Subnets", Filters=filters):
                free[each["SubnetId"]] = math.inf if each.get("Ipv6Native") else each["AvailableIpAddressCount"]
        self._free = free
        return 60

    def free(self, subnet: str) -> float:
        return self._free.get(subnet, 0)

    def take(self, subnet: str, count: int) -> None:
        self._free[subnet] = self.free(subnet) - count

    def roomiest(self, subnets: Iterable[Subnet]) -> dict[str, str]:
        """For each zone. Those that EC2 has just found full are left out."""
        full = self._shortages.subnets.current()
        return {each.zone: each.id for each in sorted(subnets, key=lambda each: self.free(each.id)) if each.id not in full}
