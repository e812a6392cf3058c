"""Instance profiles for classes that name a role. One that a class names itself is never touched."""

import asyncio
from collections.abc import Callable
from datetime import datetime, timedelta

import structlog

from services.cloud_gateway.aws.classes import tags
from services.cloud_gateway.aws.classes.problems import ClassProblem
from services.cloud_gateway.aws.classes.stored import StoredClaim, StoredClass
from services.cloud_gateway.aws.clients import DENIED, Aws, AwsError
from shared.model import ec2_names, names
from shared.model.ec2 import EC2NodeClassSpec
from shared.model.meta import Json, canonical_json, content_hash
from shared.runtime.kube import Kube

UNUSED_LIFE = timedelta(hours=1)  # a launch under way may still need it
_SWEEP_SECONDS = 1800
_MISSING = "NoSuchEntity"

logger = structlog.get_logger()


class Profiles:
    def __init__(self, aws: Aws, kube: Kube, now: Callable[[], datetime]) -> None:
        self._aws, self._kube, self._now = aws, kube, now
        self._cluster, self._region = aws.settings.cluster_name, aws.settings.aws_region
        self._path = f"/karpenter/{self._region}/{self._cluster}/"
        self._unused_since: dict[str, datetime] = {}
        self._deleting = asyncio.Lock()

    async def ensure(self, stored: StoredClass, spec: EC2NodeClassSpec) -> str:
        """Keeps the one in the status while that has the role. Another role gets another, as nodes use the old one."""
        if not spec.role:
            return spec.instance_profile
        role, current = spec.role.rpartition("/")[2], stored.status.instance_profile
        if current and (profile := await self._get(current)) and self._owner(profile) and _roles(profile) == [role]:
            return current
        # The same name on every attempt, so a crash leaves no second one behind.
        name = f"{self._cluster}_{int(content_hash(canonical_json([self._region, stored.uid, role]))[:16], 16)}"
        async with self._deleting:
            self._unused_since.pop(name, None)
        existing = await self._get(name)
        if existing and not self._owner(existing):
            raise ClassProblem("InstanceProfileNotOurs", f"the instance profile {name} lacks this cluster's tags")
        if not existing:
            await self._create(name, stored, spec)
        if not (existing and _roles(existing) == [role]):
            await self._attach(name, role, existing)
        return name

    async def sweep(self) -> float:
        try:
            listed = await self._listed(self._path)
        except AwsError as error:  # where classes name their profiles, IAM may be closed to us
            logger.warning("cannot list instance profiles", error=str(error))
            return _SWEEP_SECONDS
        now, unused = self._now(), listed - await self._named() if listed else set()
        self._unused_since = {name: self._unused_since.get(name, now) for name in unused}
        for name in sorted(unused):
            async with self._deleting:
                if self._unused_since.get(name, now) + UNUSED_LIFE <= now:
                    try:
                        await self._delete_if_free(name)
                    except AwsError as error:
                        logger.warning("cannot delete an instance profile", profile=name, error=str(error))
        return _SWEEP_SECONDS

    async def delete_those_of(self, stored: StoredClass) -> None:
        """What it leaves, such as the profiles of a class that has since named its own, falls to the sweep."""
        if stored.spec.get("role"):
            own = {stored.status.instance_profile}
            try:
                own |= await self._listed(f"{self._path}{stored.uid}/")
            except AwsError as error:
                if error.code not in DENIED:  # as by the policy of an older Karpenter, which must not hold the class
                    raise
            for name in sorted(own - {""} - await self._named(apart_from=stored.uid)):
                await self._delete_if_free(name)

    async def _create(self, name: str, stored: StoredClass, spec: EC2NodeClassSpec) -> None:
        own = tags.of_cluster(self._cluster) | {ec2_names.NODE_CLASS: stored.name, names.REGION: self._region}
        try:
            await self._aws.call(
                self._aws.iam.create_instance_profile,
                InstanceProfileName=name,
                Path=f"{self._path}{stored.uid}/",
                Tags=tags.listed(spec.tags | own),
            )
        except AwsError as error:
            if error.code != "EntityAlreadyExists":  # IAM's reads lag its writes
                raise

    async def _attach(self, name: str, role: str, existing: Json | None) -> None:
        if existing:
            await self._detach(existing)
        try:
            await self._aws.call(self._aws.iam.add_role_to_instance_profile, InstanceProfileName=name, RoleName=role)
        except AwsError as error:
            if error.passing or error.code == "LimitExceeded":  # the role may be on, and only the answer lost
                raise
            await self._delete_if_free(name)
            if error.code == _MISSING and "role" in error.detail.lower():
                raise ClassProblem("RoleNotFound", f"spec.role: IAM has no role {role}") from error
            raise

    async def _listed(self, path: str) -> set[str]:
        found = await self._aws.all(self._aws.iam.list_instance_profiles, "InstanceProfiles", PathPrefix=path)
        return {each["InstanceProfileName"] for each in found if each["Path"].startswith(path)}

    async def _named(self, apart_from: str = "") -> set[str]:
        """By a class or a claim, read live."""
        classes = [each for each in await self._kube.all(StoredClass) if each.uid != apart_from]
        claims = await self._kube.all(StoredClaim)
        return (
            {each.status.instance_profile for each in classes}
            | {each.spec.get("instanceProfile", "") for each in classes}
            | {each.annotations.get(ec2_names.INSTANCE_PROFILE_NAME, "") for each in claims}
        )

    async def _delete_if_free(self, name: str) -> None:
        """An instance loses its credentials with its profile, and need not have a claim that names it."""
        if not ((profile := await self._get(name)) and self._owner(profile)):
            return
        states = await self._aws.all(
            self._aws.ec2.describe_instances,
            "Reservations[].Instances[].State.Name",
            Filters=[{"Name": "iam-instance-profile.arn", "Values": [profile["Arn"]]}],
        )
        if set(states) <= {"terminated"}:
            await self._detach(profile)
            await self._aws.call(self._aws.iam.delete_instance_profile, InstanceProfileName=name)
            logger.info("deleted an instance profile", profile=name)

    async def _detach(self, profile: Json) -> None:
        remove, name = self._aws.iam.remove_role_from_instance_profile, profile["InstanceProfileName"]
        for role in _roles(profile):
            await self._aws.call(remove, InstanceProfileName=name, RoleName=role)

    async def _get(self, name: str) -> Json | None:
        """Unlike a list, this gives the tags."""
        try:
            reply = await self._aws.call(self._aws.iam.get_instance_profile, InstanceProfileName=name)
        except AwsError as error:
            if error.code != _MISSING:
                raise
            return None
        return dict(reply["InstanceProfile"])

    def _owner(self, profile: Json) -> str | None:
        """IAM is global, and another region may have a cluster of this name."""
        return (
            tags.owning_class(profile, self._cluster) if tags.read(profile).get(names.REGION) == self._region else None
        )


def _roles(profile: Json) -> list[str]:
    return [each["RoleName"] for each in profile["Roles"]]
