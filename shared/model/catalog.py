"""What a cloud sells."""

from collections.abc import Mapping

from shared.model import names
from shared.model.meta import Labels, Value
from shared.model.quantities import Resources


class Offering(Value, frozen=True, gc=False):
    zone: str
    capacity_type: str
    usd_per_hour: float
    labels: Labels | None = None  # any others that differ between a type's offerings
    reservation: str = ""  # the ID of the capacity reservation that it draws on
    reservation_slots: int = 0  # how many machines that holds in all


class InstanceType(Value, frozen=True):
    name: str
    labels: Labels
    capacity: Resources
    allocatable: Resources
    offerings: tuple[Offering, ...]

    def node_labels(self, offering: Offering) -> Mapping[str, str]:
        where = {names.INSTANCE_TYPE: self.name, names.ZONE: offering.zone, names.CAPACITY_TYPE: offering.capacity_type}
        return self.labels | (offering.labels or {}) | where


class Catalog(Value, frozen=True, weakref=True):
    """Changes seldom. What is sold out just now is kept apart, as `OfferingKey`s."""

    types: tuple[InstanceType, ...]


OfferingKey = tuple[str, str, str]  # instance type, zone, capacity type
