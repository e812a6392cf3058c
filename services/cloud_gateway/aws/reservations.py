"""An instance outlives an ordinary reservation, and then costs the on-demand price."""

import asyncio

from services.cloud_gateway.aws.classes.stored import class_of
from services.cloud_gateway.aws.instances import Instances, instance_id_in
from shared.model import ec2_names, names
from shared.model.karpenter import NodeClaim
from shared.runtime.context import Context

_RESERVATION_LABELS = (ec2_names.RESERVATION_ID, ec2_names.RESERVATION_TYPE, ec2_names.RESERVATION_INTERRUPTIBLE)
_ON_DEMAND = {names.CAPACITY_TYPE: names.ON_DEMAND, **dict.fromkeys(_RESERVATION_LABELS)}


async def relabel_unreserved(context: Context, instances: Instances) -> float:
    claims = filter(_in_ordinary_reservation, context.view.all(NodeClaim))
    for outcome in await asyncio.gather(*(_check(context, instances, each) for each in claims), return_exceptions=True):
        if outcome:  # only now, so that the others were seen to
            raise outcome
    return 60


def _in_ordinary_reservation(claim: NodeClaim) -> bool:
    labels = claim.labels
    return (
        labels.get(names.CAPACITY_TYPE) == names.RESERVED
        and labels.get(ec2_names.RESERVATION_TYPE) != "capacity-block"
        and labels.get(ec2_names.RESERVATION_INTERRUPTIBLE) != "true"
        and bool(class_of(claim) and instance_id_in(claim.provider_id))
    )


async def _check(context: Context, instances: Instances, claim: NodeClaim) -> None:
    found = await instances.find(claim.provider_id)
    if found and found.state == "running" and not found.reservation:
        # The claim last, as it is what brings us back here.
        for node in list(context.view.nodes_with(claim.provider_id)):
            await context.effects.edit(node, lambda _: {"metadata": {"labels": _ON_DEMAND}})
        await context.effects.edit(claim, lambda _: {"metadata": {"labels": _ON_DEMAND}})
