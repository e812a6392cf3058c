"""Finds a class's subnets, security groups and reservations. Terms are ORed, and a term's fields ANDed."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any

from services.cloud_gateway.aws.classes import tags
from services.cloud_gateway.aws.classes.problems import ClassProblem
from services.cloud_gateway.aws.classes.resolved import CountedReservation, CountedSubnet
from services.cloud_gateway.aws.clients import Aws, AwsError
from shared.model.ec2 import CapacityReservation, ReservationTerm, SecurityGroup, SecurityGroupTerm, Subnet, SubnetTerm
from shared.model.meta import Json

BLOCK_NOTICE = timedelta(minutes=40)  # EC2 starts to reclaim a capacity block 30 minutes before its end


async def matching(
    aws: Aws,
    describe: Callable[..., Any],
    path: str,
    wanted_tags: Mapping[str, str],
    fields: Mapping[str, str | None],
    **request: object,
) -> list[Json]:
    """What one term selects. `fields` are EC2's filters, of which empty ones are left out."""
    filters = [(name, value) for name, value in fields.items() if value]
    filters += [("tag-key", key) if value == "*" else (f"tag:{key}", value) for key, value in wanted_tags.items()]
    if not (filters or any(name.endswith("Ids") for name in request)):
        raise ClassProblem("InvalidSpec", f"a selector term is empty, and would select all {path}")
    found = await aws.all(describe, path, Filters=[{"Name": name, "Values": [v]} for name, v in filters], **request)
    # EC2 does not promise to AND filters of one name.
    patterns = [key.replace("[", "[[]") for key, value in wanted_tags.items() if value == "*"]
    return [each for each in found if all(any(fnmatchcase(key, one) for key in tags.read(each)) for one in patterns)]


async def find_subnets(aws: Aws, terms: Iterable[SubnetTerm], now: datetime) -> tuple[CountedSubnet, ...]:
    found = {}
    for term in terms:
        for each in await matching(aws, aws.ec2.describe_subnets, "Subnets", term.tags, {"subnet-id": term.id}):
            subnet = Subnet(each["SubnetId"], each["AvailabilityZone"], each.get("AvailabilityZoneId", ""))
            found[subnet.zone, subnet.id] = CountedSubnet(subnet, each["AvailableIpAddressCount"], now)
    return tuple(found[key] for key in sorted(found))


async def find_security_groups(aws: Aws, terms: Iterable[SecurityGroupTerm]) -> tuple[SecurityGroup, ...]:
    found = {}
    for term in terms:
        fields = {"group-id": term.id, "group-name": term.name}
        for each in await matching(aws, aws.ec2.describe_security_groups, "SecurityGroups", term.tags, fields):
            found[each["GroupId"]] = SecurityGroup(each["GroupId"], each["GroupName"])
    return tuple(found[key] for key in sorted(found))


async def find_reservations(aws: Aws, terms: Iterable[ReservationTerm], now: datetime) -> dict[str, CountedReservation]:
    found: dict[str, CountedReservation] = {}
    for term in terms:
        fields = {"owner-id": term.owner_id, "instance-match-criteria": term.instance_match_criteria}
        request = {"CapacityReservationIds": [term.id]} if term.id else {}  # there is no filter for it
        describe = aws.ec2.describe_capacity_reservations
        try:
            listed = await matching(aws, describe, "CapacityReservations", term.tags, fields, **request)
        except AwsError as error:
            if error.code != "InvalidCapacityReservationId.NotFound":
                raise
            continue
        found |= {each["CapacityReservationId"]: _counted(each, now) for each in listed if each["State"] == "active"}
    return dict(sorted(found.items()))


def _counted(described: Json, now: datetime) -> CountedReservation:
    end, block = described.get("EndDate"), described.get("ReservationType") == "capacity-block"
    reservation = CapacityReservation(
        id=described["CapacityReservationId"],
        availability_zone=described["AvailabilityZone"],
        instance_type=described["InstanceType"],
        instance_match_criteria=described["InstanceMatchCriteria"],
        owner_id=described["OwnerId"],
        end_time=end and end.replace(microsecond=0),
        interruptible=described.get("Interruptible", False),
        reservation_type="capacity-block" if block else "default",
        state="expiring" if block and end and end - BLOCK_NOTICE <= now else "active",
    )
    return CountedReservation(reservation, described["AvailableInstanceCount"], described["TotalInstanceCount"], now)
