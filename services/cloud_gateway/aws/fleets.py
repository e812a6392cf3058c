"""What CreateFleet is asked, and what its answer means. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from services.cloud_gateway.aws.classes.tags import specifications
from services.cloud_gateway.aws.classes.templates import MISSING
from services.cloud_gateway.aws.clients import DENIED, PASSING
from services.cloud_gateway.aws.options import Option, reservation_kind
from shared.model import names
from shared.runtime.cloud import CloudError

SUBNET_FULL = "InsufficientFreeAddressesInSubnet"
RESERVATION_FULL = "ReservationCapacityExceeded"
NO_SPOT_ROLE = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"
SHORTAGES = frozenset(
    {"InsufficientInstanceCapacity", "UnfulfillableCapacity", "Unsupported", SUBNET_FULL, RESERVATION_FULL}
    | {"MaxSpotInstanceCountExceeded", "VcpuLimitExceeded", "MaxFleetCountExceeded", NO_SPOT_ROLE}
)

_MOST_TEMPLATES = 50
_REASONS = {
    **dict.fromkeys(DENIED, "Unauthorized"),
    **dict.fromkeys(MISSING, "LaunchTemplateNotFound"),
    "InvalidAMIID.NotFound": "AMINotFound",
    "InvalidAMIID.Malformed": "InvalidAMIID",
    "InvalidUserData.Malformed": "UserDataSizeLimitExceeded",
    "PendingVerification": "AccountPendingVerification",
}


@dataclass(frozen=True)
class Override:
    """One thing that the fleet may launch."""

    option: Option
    subnet: str
    template: str
    image_id: str


@dataclass(frozen=True)
class Failure:
    code: str
    message: str
    about: Sequence[Override]

    @property
    def passing(self) -> bool:
        """A new instance profile takes some seconds to reach EC2."""
        return self.code in PASSING or "invalid iam instance profile" in self.message.lower()

    def as_error(self, message: str = "") -> CloudError:
        message = message or f"CreateFleet: {self.code}: {self.message}"
        if self.passing:  # no pool is to blame
            return CloudError("unavailable", message)
        reason = _REASONS.get(self.code, "")
        if self.code in DENIED and "not authorized for images" in self.message.lower():
            reason = "AMIAuthorizationFailure"
        elif "different networks" in self.message:
            reason = "SecurityGroupSubnetVPCMismatch"
        return CloudError("failed", message, reason)


def fleet_request(
    token: str,
    overrides: Sequence[Override],
    tags: Mapping[str, str],
    context: str | None,
    *,
    by_priority: bool = False,
) -> Any:
    """`by_priority` has EC2 go by our prices instead of its own."""
    by_template: dict[str, list[dict[str, object]]] = {}
    prices = sorted({each.option.offering.usd_per_hour for each in overrides})
    for each in overrides:
        name, zone, _ = each.option.key
        entry = {"InstanceType": name, "SubnetId": each.subnet, "AvailabilityZone": zone, "ImageId": each.image_id}
        rank = prices.index(each.option.offering.usd_per_hour)  # EC2 asks for whole numbers
        by_template.setdefault(each.template, []).append({**entry, "Priority": rank})
    market, preferences = _market(overrides[0].option, by_priority)
    return {
        "Type": "instant",
        "ClientToken": token,
        "TargetCapacitySpecification": {"TotalTargetCapacity": 1, "DefaultTargetCapacityType": market},
        "LaunchTemplateConfigs": [
            {"LaunchTemplateSpecification": {"LaunchTemplateName": name, "Version": "$Latest"}, "Overrides": entries}
            for name, entries in list(by_template.items())[:_MOST_TEMPLATES]
        ],
        "TagSpecifications": specifications(tags, "instance", "volume", "fleet"),
        **preferences,
        **({"Context": context} if context else {}),
    }


def _market(option: Option, by_priority: bool) -> tuple[str, dict[str, object]]:
    if option.offering.capacity_type == names.SPOT:
        strategy = "capacity-optimized-prioritized" if by_priority else "price-capacity-optimized"
        return "spot", {"SpotOptions": {"AllocationStrategy": strategy}}
    if reservation_kind(option) == "capacity-block":
        return "capacity-block", {}
    if reservation_kind(option) == "interruptible":
        wanted = {"ReservationTypes": ["interruptible-capacity-reservation"]}
        return "reserved-capacity", {"ReservedCapacityOptions": wanted}
    return "on-demand", {"OnDemandOptions": {"AllocationStrategy": "prioritized" if by_priority else "lowest-price"}}


def failures_in(reply: Mapping[str, Any], overrides: Sequence[Override]) -> list[Failure]:
    """They come with HTTP 200, even beside an instance."""
    return [
        Failure(each.get("ErrorCode", ""), each.get("ErrorMessage", ""), named_by(each, overrides))
        for each in reply.get("Errors", ())
    ]


def named_by(entry: Mapping[str, Any], overrides: Sequence[Override]) -> list[Override]:
    """Those that an instance or an error of the reply can be about."""
    said = {**entry, **entry.get("LaunchTemplateAndOverrides", {}).get("Overrides", {})}
    return [
        each
        for each in overrides
        if said.get("InstanceType") in (None, each.option.instance_type.name)
        and said.get("SubnetId") in (None, each.subnet)
        and said.get("AvailabilityZone") in (None, each.option.offering.zone)
    ]
