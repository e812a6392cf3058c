"""Names each instance after its Node and claim, once it has registered."""

import asyncio

from services.cloud_gateway.aws.classes import tags
from services.cloud_gateway.aws.classes.stored import class_of
from services.cloud_gateway.aws.clients import Aws
from services.cloud_gateway.aws.instances import Instances, instance_id_in
from shared.model import ec2_names
from shared.model.karpenter import NodeClaim
from shared.runtime.context import Context
from shared.runtime.patches import metadata_patch
from shared.runtime.work_queue import WorkQueue

_PAUSE_SECONDS = 1  # CreateTags shares its rate limit with the launches


class Tagger:
    def __init__(self, aws: Aws, context: Context, instances: Instances) -> None:
        self._aws, self._context, self._instances = aws, context, instances
        self._queue = WorkQueue("instance-tags", self._tag)

    async def run(self) -> None:
        self._context.view.observe(NodeClaim, lambda claim: self._queue.add(claim.name))
        await self._queue.run()

    async def _tag(self, name: str) -> float | None:
        aws, claim = self._aws, self._context.view.get(NodeClaim, name)
        if not (claim and class_of(claim) and claim.status.node_name and instance_id_in(claim.provider_id)):
            return None
        if claim.deleting or claim.annotations.get(ec2_names.TAGGED) == "true":
            return None
        if not (instance := await self._instances.find(claim.provider_id)):
            return 30
        if instance.ending or not instance.belongs_to(aws.settings.cluster_name):
            return None
        wanted = {"Name": claim.status.node_name, tags.NODE_CLAIM: claim.name}
        if missing := {key: value for key, value in wanted.items() if key not in instance.tags}:
            await aws.call(aws.ec2.create_tags, Resources=[instance.id], Tags=tags.listed(missing))
        await self._context.effects.edit(
            claim, lambda live: metadata_patch(live, annotations={ec2_names.TAGGED: "true"})
        )
        await asyncio.sleep(_PAUSE_SECONDS if missing else 0)
        return None
