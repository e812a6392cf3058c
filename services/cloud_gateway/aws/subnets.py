"""How many addresses each subnet has left: as last counted, less what was launched since."""

from collections.abc import Iterable
from datetime import datetime

from services.cloud_gateway.aws.classes.resolved import CountedSubnet
from services.cloud_gateway.aws.shortages import Shortages


class Addresses:
    def __init__(self, shortages: Shortages) -> None:
        self._shortages = shortages
        self._counts: dict[str, tuple[datetime, int]] = {}

    def roomiest(self, subnets: Iterable[CountedSubnet]) -> dict[str, str]:
        """For each zone. Those that EC2 has just found full are left out."""
        usable = [each for each in subnets if each.subnet.id not in self._shortages.subnets]
        for each in usable:
            if each.subnet.id not in self._counts or self._counts[each.subnet.id][0] < each.counted_at:
                self._counts[each.subnet.id] = each.counted_at, each.free_addresses
        usable.sort(key=lambda each: self.free(each.subnet.id))
        return {each.subnet.zone: each.subnet.id for each in usable}

    def free(self, subnet: str) -> int:
        return self._counts[subnet][1]

    def take(self, subnet: str, count: int) -> None:
        counted_at, free = self._counts[subnet]
        self._counts[subnet] = counted_at, free - count
