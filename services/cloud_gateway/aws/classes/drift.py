"""Keeps the class hash on classes and claims, and tells disruption, by an annotation, which claims have drifted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import structlog

from services.cloud_gateway.aws.classes import class_hash
from services.cloud_gateway.aws.classes.resolved import ResolvedClass
from services.cloud_gateway.aws.classes.stored import StoredClass, class_of
from services.cloud_gateway.aws.clients import Aws, AwsError
from services.cloud_gateway.aws.instances import instance_id_in
from shared.catalogs.ec2_classes import ami_for
from shared.model import ec2_names as ec2
from shared.model import names
from shared.model.karpenter import NodeClaim
from shared.model.meta import Json, Labels
from shared.runtime.context import Context
from shared.runtime.kube import KubeError
from shared.runtime.patches import metadata_patch

_FILTER_VALUES = 200  # EC2's limit
_DESCRIPTION_LIFE = timedelta(minutes=5)
_RETRY_SECONDS = 15

logger = structlog.get_logger()


@dataclass(frozen=True)
class Placement:
    """Where an instance runs. What EC2 did not say is empty."""

    subnet: str
    security_groups: frozenset[str]
    reservation: str


def drift_of(claim: NodeClaim, resolved: ResolvedClass, stamp: Labels, placement: Placement | None) -> str | None:
    """`Reason: message` for the first that applies. What cannot be judged stays as it is."""
    status, image, ready = resolved.status, claim.status.image_id, resolved.status.is_true
    verdicts: dict[str, str | None] = dict.fromkeys(
        (class_hash.CLASS_DRIFT, "AMIDrift", "SecurityGroupDrift", "SubnetDrift", "CapacityReservationDrift")
    )

    def judge(reason: str, drifted: object, message: str) -> None:
        verdicts[reason] = f"{reason}: {message}" if drifted else ""

    if claim.annotations.get(ec2.CLASS_HASH_VERSION) == class_hash.VERSION and ec2.CLASS_HASH in claim.annotations:
        changed = claim.annotations[ec2.CLASS_HASH] != stamp[ec2.CLASS_HASH]
        judge(class_hash.CLASS_DRIFT, changed, f"EC2NodeClass {resolved.name} has changed")
    if ready(ec2.AMIS_READY) and status.amis and image and names.ARCH in claim.labels:
        wanted = ami.id if (ami := ami_for(status.amis, claim.labels)) else "no AMI for its type"
        judge("AMIDrift", wanted != image, f"it runs {image}, and its class selects {wanted}")
    groups, subnets = {each.id for each in status.security_groups}, {each.id for each in status.subnets}
    if placement and placement.security_groups and groups and ready(ec2.SECURITY_GROUPS_READY):
        differing = ", ".join(sorted(groups ^ placement.security_groups))
        judge("SecurityGroupDrift", differing, f"it and its class differ in {differing}")
    if placement and placement.subnet and subnets and ready(ec2.SUBNETS_READY):
        judge("SubnetDrift", placement.subnet not in subnets, f"its class no longer selects {placement.subnet}")
    if placement and ready(ec2.CAPACITY_RESERVATIONS_READY):
        active = {"", *(each.id for each in status.capacity_reservations if each.state == "active")}
        dropped = _reserved(claim) and placement.reservation not in active
        judge("CapacityReservationDrift", dropped, f"{placement.reservation} is no longer selected, or ends soon")
    before = claim.annotations.get(names.PROVIDER_DRIFT, "")
    for reason, verdict in verdicts.items():
        if verdict or (verdict is None and before.startswith(f"{reason}:")):
            return verdict or before
    return None


class Drift:
    def __init__(self, aws: Aws, context: Context, resolved: Mapping[str, ResolvedClass]) -> None:
        self._aws, self._context, self._resolved = aws, context, resolved
        self._placements: dict[str, tuple[datetime, Placement]] = {}  # by instance ID

    async def check(self, class_name: str) -> float | None:
        context, resolved = self._context, self._resolved.get(class_name)
        if resolved is None:
            return None
        if not context.feed.is_fresh():
            return _RETRY_SECONDS
        stored = await context.kube.get(StoredClass, class_name)
        if not stored or (stored.uid, stored.metadata.generation) != (resolved.uid, resolved.generation):
            return None  # it is checked again once it has been resolved
        claims = [each for each in context.view.all(NodeClaim) if class_of(each) == class_name and not each.deleting]
        stamp = resolved.stamp
        restamped = await self._edit_all(
            claims, lambda live: metadata_patch(live, annotations=class_hash.restamped(live, stored.annotations, stamp))
        )
        if len(restamped) == len(claims):  # until then, the class's old hash tells which of them were outdated
            await context.effects.edit(stored, partial(metadata_patch, annotations=stamp))
        launched = [each for each in restamped if each.provider_id]
        await self._describe(launched)
        if self._resolved.get(class_name) is not resolved:
            return 0

        def mark(live: NodeClaim) -> Json:
            _, placement = self._placements.get(_instance_id(live), (None, None))
            found = drift_of(live, resolved, stamp, placement)
            unchanged = found == live.annotations.get(names.PROVIDER_DRIFT)
            return {} if unchanged else {"metadata": {"annotations": {names.PROVIDER_DRIFT: found}}}

        marked = await self._edit_all(launched, mark)
        return None if (len(restamped), len(marked)) == (len(claims), len(launched)) else _RETRY_SECONDS

    async def _edit_all(self, claims: list[NodeClaim], change: Callable[[NodeClaim], Json]) -> list[NodeClaim]:
        """Returns those that are now as wanted."""
        edited = []
        for claim in claims:
            try:
                edited.append(await self._context.effects.edit(claim, change))
            except KubeError as error:
                logger.warning("cannot annotate a claim", claim=claim.name, error=str(error))
        return [each for each in edited if each]

    async def _describe(self, claims: list[NodeClaim]) -> None:
        """Reserved instances are read afresh: one whose reservation has ended runs on, and has not drifted."""
        now, reserved = self._context.now(), {_instance_id(each) for each in claims if _reserved(each)}
        self._placements = {
            key: entry
            for key, entry in self._placements.items()
            if entry[0] + _DESCRIPTION_LIFE > now and key not in reserved
        }
        unknown = sorted(set(map(_instance_id, claims)) - self._placements.keys())
        try:
            for start in range(0, len(unknown), _FILTER_VALUES):
                for each in await self._aws.all(
                    self._aws.ec2.describe_instances,
                    "Reservations[].Instances[]",
                    Filters=[{"Name": "instance-id", "Values": unknown[start : start + _FILTER_VALUES]}],
                ):
                    groups = frozenset(group["GroupId"] for group in each.get("SecurityGroups", ()))
                    placement = Placement(each.get("SubnetId", ""), groups, each.get("CapacityReservationId", ""))
                    self._placements[each["InstanceId"]] = now, placement
        except AwsError as error:  # the hash and the AMI can be judged without
            logger.warning("cannot describe instances to check their drift", error=str(error))


def _instance_id(claim: NodeClaim) -> str:
    return instance_id_in(claim.provider_id)


def _reserved(claim: NodeClaim) -> bool:
    return claim.labels.get(names.CAPACITY_TYPE) == names.RESERVED
