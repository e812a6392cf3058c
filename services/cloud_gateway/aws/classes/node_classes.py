"""What the provider asks of EC2NodeClasses. The view must hold `EC2NodeClass` and `NodeClaim`."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from services.cloud_gateway.aws.classes.controller import ClassController
from services.cloud_gateway.aws.classes.problems import ClassProblem
from services.cloud_gateway.aws.classes.resolved import CountedReservation, ResolvedClass
from services.cloud_gateway.aws.classes.template_data import Role, Variant
from services.cloud_gateway.aws.classes.templates import Templates
from services.cloud_gateway.aws.clients import Aws
from shared.catalogs.ec2_classes import ami_for
from shared.model import conditions, ec2_names
from shared.model.catalog import InstanceType, Offering
from shared.model.ec2 import EC2NodeClass
from shared.model.karpenter import NodeClaim
from shared.runtime.cloud import CloudError
from shared.runtime.context import Context

Choice = tuple[InstanceType, Offering]


@dataclass(frozen=True)
class LaunchTemplate:
    name: str  # to be used at version `$Latest`
    image_id: str
    choices: tuple[Choice, ...]


class NodeClasses:
    def __init__(self, aws: Aws, context: Context) -> None:
        self._context = context
        self._templates = Templates(aws, context.now)
        self._controller = ClassController(aws, context, self._templates)

    async def run(self) -> None:
        """The one job to spawn: status, finalizers, drift and sweeps. In observe mode, it only counts reservations."""
        await self._controller.run()

    @property
    def reservations(self) -> Mapping[str, CountedReservation]:
        """Those of all classes, by ID."""
        return self._controller.reservations

    def ready(self, name: str) -> ResolvedClass:
        """Raises `CloudError` unless the class is Ready as it is now."""
        seen, resolved = self._context.view.get(EC2NodeClass, name), self._controller.resolved.get(name)
        if seen is None or seen.deleting:
            state = "is being deleted" if seen else "does not exist"
            raise CloudError("insufficient_capacity", f"EC2NodeClass {name} {state}")
        if resolved and (resolved.uid != seen.uid or resolved.generation < seen.metadata.generation):
            resolved = None
        ready = (resolved or seen).status.condition(conditions.READY)
        if ready and ready.status == "False" and (resolved or ready.observed_generation >= seen.metadata.generation):
            raise CloudError("nodeclass_not_ready", f"EC2NodeClass {name} is not Ready: {ready.message}")
        if not (resolved and resolved.status.is_true(conditions.READY)):
            raise CloudError("failed", f"EC2NodeClass {name} is still being resolved", "NodeClassNotResolved")
        return resolved

    async def ensure_templates(
        self, resolved: ResolvedClass, claim: NodeClaim, capacity_type: str, choices: Iterable[Choice]
    ) -> list[LaunchTemplate]:
        """The types must have the class's sizes. A choice that the class has no AMI or reservation for is left out."""
        wants_efa = ec2_names.EFA in claim.spec.resources.requests
        groups: defaultdict[Variant, list[Choice]] = defaultdict(list)
        for instance_type, offering in choices:
            ami = ami_for(resolved.status.amis, instance_type.labels)
            counted = resolved.reservations.get(offering.reservation)
            if ami and (counted or not offering.reservation):
                efa_count = instance_type.capacity.get(ec2_names.EFA, 0) if wants_efa else 0
                variant = Variant(
                    ami, instance_type.capacity["pods"], efa_count, counted.reservation if counted else None
                )
                groups[variant].append((instance_type, offering))
        if not groups:
            message = f"EC2NodeClass {resolved.name} has no AMI or reservation for any of the claim's instance types"
            raise CloudError("insufficient_capacity", message)
        taints = (*(claim.spec.taints or ()), *(claim.spec.startup_taints or ()))
        role = Role(claim.pool_name, capacity_type, claim.labels, taints)
        try:
            made = await asyncio.gather(*(self._templates.ensure(resolved, role, variant) for variant in groups))
        except ClassProblem as problem:  # the pool's labels and taints may be what makes the user data too long
            raise CloudError("failed", f"EC2NodeClass {resolved.name}: {problem}", problem.reason) from None
        return [
            LaunchTemplate(name, variant.ami.id, tuple(members))
            for name, (variant, members) in zip(made, groups.items(), strict=True)
        ]

    def forget_template(self, name: str) -> None:
        """EC2 does not know it, so the next `ensure_templates` creates it again."""
        self._templates.forget(name)
