"""Which offerings one CreateFleet call may choose from. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from shared.model import ec2_names, names
from shared.model.catalog import InstanceType, Offering, OfferingKey
from shared.model.karpenter import NodeClaim

_MOST_TYPES = 60


@dataclass(frozen=True)
class Option:
    instance_type: InstanceType
    offering: Offering

    @property
    def key(self) -> OfferingKey:
        return self.instance_type.name, self.offering.zone, self.offering.capacity_type

    @property
    def labels(self) -> Mapping[str, str]:
        return self.instance_type.node_labels(self.offering)


def shortlist(claim: NodeClaim, options: Sequence[Option], free_slots: Mapping[str, int]) -> list[Option]:
    """Of one capacity type: reserved, else spot, else on-demand. `options` come cheapest first, and so do these."""
    by_kind = defaultdict(list)
    for each in options:
        by_kind[each.offering.capacity_type].append(each)
    if reserved := _one_kind_of_reservation(by_kind[names.RESERVED], free_slots):
        return reserved
    spot, on_demand = by_kind[names.SPOT], by_kind[names.ON_DEMAND]
    floors = {each.key: each.min_values for each in claim.spec.requirements if each.min_values}
    if floors:
        return _cheapest_types(spot or on_demand, floors)
    if on_demand:
        spot = [each for each in spot if each.offering.usd_per_hour <= on_demand[0].offering.usd_per_hour]
    chosen = spot or on_demand
    # EC2 favours deep spot pools, which would put plain pods on GPUs and bare metal.
    if chosen and not _is_exotic(chosen[0].instance_type):
        chosen = [each for each in chosen if not _is_exotic(each.instance_type)]
    return _cheapest_types(chosen, {})


def _one_kind_of_reservation(options: Iterable[Option], free_slots: Mapping[str, int]) -> list[Option]:
    """A fleet cannot mix kinds, repeat a type and zone, or name two capacity blocks."""
    usable = [each for each in options if free_slots.get(each.offering.reservation, 0) > 0]
    if not usable or reservation_kind(usable[0]) == "capacity-block":
        return usable[:1]
    alike = [each for each in usable if reservation_kind(each) == reservation_kind(usable[0])]
    roomiest = {each.key: each for each in sorted(alike, key=lambda each: free_slots[each.offering.reservation])}
    return [each for each in alike if roomiest[each.key] is each]


def reservation_kind(option: Option) -> str:
    """`default`, `capacity-block` or `interruptible`; empty without a reservation."""
    labels = option.offering.labels or {}
    interruptible = labels.get(ec2_names.RESERVATION_INTERRUPTIBLE) == "true"
    return "interruptible" if interruptible else labels.get(ec2_names.RESERVATION_TYPE, "")


def _is_exotic(instance_type: InstanceType) -> bool:
    labels = instance_type.labels
    return "metal" in instance_type.name or ec2_names.GPU_COUNT in labels or ec2_names.ACCELERATOR_COUNT in labels


def _cheapest_types(options: Sequence[Option], floors: Mapping[str, int]) -> list[Option]:
    """Dearer ones are added only where `minValues` asks for them."""
    kept: set[str] = set()
    seen: dict[str, set[str | None]] = {key: {None} for key in floors}
    for each in options:
        labels = each.labels if floors else {}
        needed = any(len(seen[key]) <= least and labels.get(key) not in seen[key] for key, least in floors.items())
        if needed or len(kept) < _MOST_TYPES:
            kept.add(each.instance_type.name)
            for key in floors:
                seen[key].add(labels.get(key))
    return [each for each in options if each.instance_type.name in kept]
