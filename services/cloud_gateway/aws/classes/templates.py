"""Launch templates: named by their content, created on demand, and deleted once idle."""

import asyncio
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, cast
from weakref import WeakValueDictionary

import structlog

from services.cloud_gateway.aws.classes import tags
from services.cloud_gateway.aws.classes.resolved import ResolvedClass
from services.cloud_gateway.aws.classes.template_data import Role, Variant, template_data
from services.cloud_gateway.aws.clients import Aws, AwsError
from shared.model import ec2_names, names
from shared.model.meta import Json, canonical_json, content_hash

MISSING = ("InvalidLaunchTemplateName.NotFoundException", "InvalidLaunchTemplateId.NotFound")
IDLE_LIFE = timedelta(minutes=10)
_PREFIX = f"{ec2_names.DOMAIN}/"
_SWEEP_SECONDS = 300

logger = structlog.get_logger()


class Templates:
    def __init__(self, aws: Aws, now: Callable[[], datetime]) -> None:
        self._aws, self._now = aws, now
        self._existing: set[str] = set()
        self._last_used: dict[str, datetime] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def ensure(self, resolved: ResolvedClass, role: Role, variant: Variant) -> str:
        """Returns its name."""
        data = template_data(resolved, role, variant)
        name = _PREFIX + content_hash(canonical_json(data))  # the tags are in it, so no other class shares it
        async with self._lock(name):
            self._last_used[name] = self._now()
            if name not in self._existing:
                try:
                    await self._aws.call(
                        self._aws.ec2.create_launch_template,
                        LaunchTemplateName=name,
                        LaunchTemplateData=cast(Any, data),
                        TagSpecifications=tags.specifications(resolved.tags(role.pool_name), "launch-template"),
                    )
                except AwsError as error:
                    if error.code != "InvalidLaunchTemplateName.AlreadyExistsException":
                        raise
                self._existing.add(name)
        return name

    def forget(self, name: str) -> None:
        self._existing.discard(name)

    async def sweep(self) -> float:
        """One that an earlier leader left counts as used when it is first seen."""
        started, found = self._now(), await self._ours()
        listed = {each["LaunchTemplateName"] for each in found}
        for name, used in list(self._last_used.items()):
            if name not in listed and used + IDLE_LIFE <= started:
                self._drop(name)
        for template in found:
            async with self._lock(name := template["LaunchTemplateName"]):
                if self._last_used.setdefault(name, started) + IDLE_LIFE <= started:
                    try:
                        await self._delete(template)
                    except AwsError as error:
                        logger.warning("cannot delete a launch template", template=name, error=str(error))
        return _SWEEP_SECONDS

    async def delete_those_of(self, class_name: str) -> None:
        for template in await self._ours():
            if tags.read(template)[ec2_names.NODE_CLASS] == class_name:
                await self._delete(template)

    async def _ours(self) -> list[Json]:
        cluster = self._aws.settings.cluster_name
        found = await self._aws.all(
            self._aws.ec2.describe_launch_templates,
            "LaunchTemplates",
            Filters=[{"Name": f"tag:{tags.CLUSTER_NAME}", "Values": [cluster]}],
        )
        return [
            each
            for each in found
            if each["LaunchTemplateName"].startswith(_PREFIX)
            and tags.owning_class(each, cluster)
            and names.NODEPOOL in tags.read(each)
        ]

    async def _delete(self, template: Json) -> None:
        self.forget(template["LaunchTemplateName"])  # the call may work and still not answer
        try:
            await self._aws.call(self._aws.ec2.delete_launch_template, LaunchTemplateId=template["LaunchTemplateId"])
        except AwsError as error:
            if error.code not in MISSING:
                raise
        self._drop(template["LaunchTemplateName"])

    def _drop(self, name: str) -> None:
        self.forget(name)
        self._last_used.pop(name, None)

    def _lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())
