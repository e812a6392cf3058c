"""Buys a claim its instance with CreateFleet, going on to other offerings while there is a shortage."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from services.cloud_gateway.aws import fleets
from services.cloud_gateway.aws.classes.node_classes import NodeClasses
from services.cloud_gateway.aws.classes.resolved import ResolvedClass
from services.cloud_gateway.aws.classes.templates import MISSING
from services.cloud_gateway.aws.clients import Aws, AwsError
from services.cloud_gateway.aws.fleets import Failure, Override
from services.cloud_gateway.aws.instances import VISIBLE_WITHIN, Ec2Instance, Instances, provider_id
from services.cloud_gateway.aws.offerings import Offerings
from services.cloud_gateway.aws.options import Option, shortlist
from services.cloud_gateway.aws.shortages import Shortages
from services.cloud_gateway.aws.subnets import Addresses
from services.cloud_gateway.matching import pinned_labels, suitable
from services.cloud_gateway.metrics import LAUNCH_FAILURES
from services.cloud_gateway.overlays import LaunchOverlays, marks_of
from shared.events.types import Purchase
from shared.model import ec2_names, names
from shared.model.catalog import Adjustments, Offering
from shared.model.karpenter import NodeClaim
from shared.model.meta import Labels
from shared.runtime.cloud import CloudError, Instance
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice

_MOST_FLEETS = 8  # in one call
_CONCURRENT_FLEETS = 12  # which leaves threads for terminations and interruptions


@dataclass(frozen=True)
class _Order:
    request: Any
    overrides: Sequence[Override]
    annotations: Labels
    adjustments: Adjustments


@dataclass
class Progress:
    """Of one claim's launch. Losing it is safe: the tokens are then tried again from the first."""

    asked_at: datetime
    failed_fleets: int = 0  # those that EC2 says launched nothing; the count is part of the client token
    unanswered: _Order | None = None
    doubt_since: datetime | None = None  # there may be an instance that we cannot see
    token_taken: bool = False  # by a request that we no longer have
    instance: Instance | None = None

    def in_doubt(self, now: datetime) -> bool:
        return self.doubt_since is not None and now < self.doubt_since + VISIBLE_WITHIN


class Buyer:
    def __init__(
        self,
        aws: Aws,
        context: Context,
        classes: NodeClasses,
        offerings: Offerings,
        instances: Instances,
        shortages: Shortages,
    ) -> None:
        self._aws, self._context, self._classes, self._offerings = aws, context, classes, offerings
        self._instances, self._shortages, self._addresses = instances, shortages, Addresses(shortages)
        self._overlays = LaunchOverlays(context.view)
        self._turns = asyncio.Semaphore(_CONCURRENT_FLEETS)

    async def buy(self, claim: NodeClaim, progress: Progress) -> Instance:
        """For a claim of which EC2 lists no instance."""
        last, recreated = "", False
        for _ in range(_MOST_FLEETS):
            self._wait_out_taken_token(progress)
            async with self._turns:
                order = progress.unanswered or await self._order(claim, progress, last)
                instance, failures = await self._place(claim, order, progress)
            if instance:
                return instance
            others = [each for each in failures if each.code not in fleets.SHORTAGES]
            if not recreated and any(each.code in MISSING for each in others):
                recreated = True
                for each in order.overrides:
                    self._classes.forget_template(each.template)
            elif others:
                raise min(others, key=lambda each: each.passing).as_error()
            elif failures:
                last = f": {failures[0].code}: {failures[0].message}"
        raise CloudError("insufficient_capacity", f"{_MOST_FLEETS} fleets launched nothing{last}")

    async def recognise(self, claim: NodeClaim, found: Ec2Instance) -> Instance:
        """An instance whose launch we did not hear of."""
        name, catalog = claim.node_class_ref.name, await self._offerings.catalog()
        types = (*await self._offerings.types_for(name), *catalog.types)
        if not (instance_type := next((each for each in types if each.name == found.instance_type), None)):
            raise CloudError("failed", f"instance {found.id} is a {found.instance_type}, which EC2 no longer lists")
        adjustments = self._overlays.of(claim, catalog)
        instance_type = adjustments.applied(instance_type)
        kind = names.SPOT if found.spot else names.RESERVED if found.reservation else names.ON_DEMAND
        bought = found.zone, kind, found.reservation
        listed = (
            each for each in instance_type.offerings if (each.zone, each.capacity_type, each.reservation) == bought
        )
        option = Option(instance_type, next(listed, Offering(found.zone, kind, 0.0)))
        # Without the class's hash, the claim is stamped like any that has none.
        profile = {ec2_names.INSTANCE_PROFILE_NAME: found.instance_profile} if found.instance_profile else {}
        return _instance(claim, found.id, option, found.image_id, profile, adjustments)

    def _wait_out_taken_token(self, progress: Progress) -> None:
        """Whether that request launched anything cannot be asked, so a new token could make a second instance."""
        if progress.token_taken and progress.in_doubt(self._context.now()):
            raise CloudError(
                "unavailable", "an earlier request may have launched an instance that EC2 does not list yet"
            )
        if progress.token_taken:
            raise CloudError(
                "insufficient_capacity", "an earlier request took this claim's token, and left no instance"
            )

    async def _order(self, claim: NodeClaim, progress: Progress, last_failure: str) -> _Order:
        resolved = self._ready_class(claim.node_class_ref.name)
        adjustments = self._overlays.of(claim, await self._offerings.catalog())
        types = map(adjustments.applied, await self._offerings.types_for(resolved.name))
        fitting = [Option(*each) for each in suitable(claim, types)]
        subnets, shortages = self._addresses.roomiest(resolved.subnets), self._shortages
        shortages.offerings.add(*(each.key for each in fitting if each.offering.zone not in subnets))
        sold_out = self._offerings.sold_out()
        on_sale = sorted(
            (each for each in fitting if each.key not in sold_out), key=lambda each: each.offering.usd_per_hour
        )
        if not (chosen := shortlist(claim, on_sale, self._offerings.free_slots())):
            why = f"all {len(fitting)} offerings that suit it are sold out" if fitting else "no offering suits it"
            raise CloudError("insufficient_capacity", why + last_failure)
        free = {zone: self._addresses.free(subnet) for zone, subnet in subnets.items()}
        chosen = [each for each in chosen if free[each.offering.zone] >= each.instance_type.capacity["pods"]] or chosen
        choices = [(each.instance_type, each.offering) for each in chosen]
        overrides = [
            Override(Option(instance_type, offering), subnets[offering.zone], template.name, template.image_id)
            for template in await self._classes.ensure_templates(resolved, claim, chosen[0].key[2], choices)
            for instance_type, offering in template.choices
        ]
        token, tags = f"{claim.uid}-{progress.failed_fleets}", resolved.instance_tags(claim.pool_name, claim.uid)
        repriced = any(each.instance_type.name in adjustments.prices for each in chosen)
        request = fleets.fleet_request(token, overrides, tags, resolved.spec.context, by_priority=repriced)
        return _Order(request, overrides, resolved.claim_annotations, adjustments)

    def _ready_class(self, name: str) -> ResolvedClass:
        try:
            return self._classes.ready(name)
        except CloudError as error:
            if error.reason == "NodeClassNotResolved":  # as after each restart, which is no fault of the pool
                raise CloudError("unavailable", error.message) from error
            raise

    async def _place(
        self, claim: NodeClaim, order: _Order, progress: Progress
    ) -> tuple[Instance | None, list[Failure]]:
        try:
            reply = await self._aws.call(self._aws.ec2.create_fleet, **order.request)
        except AwsError as error:
            progress.unanswered = order if error.passing else None
            progress.token_taken = error.code == "IdempotentParameterMismatch"
            if error.passing or progress.token_taken:
                progress.doubt_since = self._context.now()
            if error.passing:
                raise
            failures = [] if progress.token_taken else [Failure(error.code, error.detail, order.overrides)]
            self._learn(claim, failures)
            return None, failures
        progress.unanswered = progress.doubt_since = None
        failures = fleets.failures_in(reply, order.overrides)
        self._learn(claim, failures)
        if not (launched := next((each for each in reply.get("Instances", ()) if each.get("InstanceIds")), None)):
            progress.failed_fleets += 1
            return None, failures or [Failure("NoInstance", "EC2 launched nothing, and gave no reason", ())]
        self._instances.note_launch(instance_id := launched["InstanceIds"][0])
        if len(named := fleets.named_by(launched, order.overrides)) != 1:
            raise CloudError("unavailable", f"EC2 has yet to say what and where instance {instance_id} is")
        self._addresses.take(named[0].subnet, named[0].option.instance_type.capacity["pods"])
        return _instance(
            claim, instance_id, named[0].option, named[0].image_id, order.annotations, order.adjustments
        ), failures

    def _learn(self, claim: NodeClaim, failures: Sequence[Failure]) -> None:
        shortages = self._shortages
        failed = ((each.option, failure.code) for failure in failures for each in failure.about)
        for counted in {
            (option.key[1], option.labels.get(ec2_names.ZONE_ID, ""), option.key[2], code) for option, code in failed
        }:
            LAUNCH_FAILURES.labels(*counted).inc()
        for failure in (each for each in failures if each.code in fleets.SHORTAGES):
            if failure.code == fleets.NO_SPOT_ROLE:
                shortages.capacity_types.add(names.SPOT)
                message = "the account lacks the service-linked role for EC2 Spot, and Joiner may not create it"
                self._context.effects.notify(
                    claim, Notice("SpotServiceLinkedRoleCreationFailure", message, warning=True)
                )
                continue
            for each in failure.about:
                if failure.code == fleets.SUBNET_FULL:
                    shortages.subnets.add(each.subnet)
                elif each.option.offering.reservation:
                    shortages.reservations.add(each.option.offering.reservation)
                else:
                    shortages.offerings.add(each.option.key)


def _instance(
    claim: NodeClaim, instance_id: str, option: Option, image_id: str, annotations: Labels, adjustments: Adjustments
) -> Instance:
    return Instance(
        provider_id=provider_id(option.offering.zone, instance_id),
        purchase=Purchase(*option.key, option.offering.usd_per_hour),
        labels={**pinned_labels(claim), **option.labels},
        capacity=option.instance_type.capacity,
        allocatable=option.instance_type.allocatable,
        annotations=annotations | marks_of(adjustments, option.instance_type.name),
        image_id=image_id,
    )
