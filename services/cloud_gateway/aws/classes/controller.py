"""Keeps each EC2NodeClass's status and finalizer."""

import asyncio
from collections.abc import Mapping
from functools import partial

from services.cloud_gateway.aws.classes.drift import Drift
from services.cloud_gateway.aws.classes.profiles import Profiles
from services.cloud_gateway.aws.classes.resolution import Resolution
from services.cloud_gateway.aws.classes.resolved import CountedReservation, ResolvedClass
from services.cloud_gateway.aws.classes.selectors import find_reservations
from services.cloud_gateway.aws.classes.stored import StoredClaim, StoredClass, class_of
from services.cloud_gateway.aws.classes.templates import Templates
from services.cloud_gateway.aws.clients import Aws
from shared.model import conditions, ec2_names
from shared.model.ec2 import EC2NodeClass, EC2NodeClassStatus, ReservationTerm
from shared.model.karpenter import NodeClaim
from shared.model.meta import Json
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice
from shared.runtime.work_queue import Backoff, WorkQueue, periodic

_REFRESH_SECONDS, _RETRY_SECONDS = 60, 10
_CLAIM_DELAY_SECONDS = 5  # so that a burst of claims shares one pass
_BACKOFF = Backoff(1, 60)
_FOUND = {
    "subnets": "subnets",
    "securityGroups": "security_groups",
    "amis": "amis",
    "capacityReservations": "capacity_reservations",
    "instanceProfile": "instance_profile",
}


class ClassController:
    def __init__(self, aws: Aws, context: Context, templates: Templates) -> None:
        self._aws, self._context, self._templates = aws, context, templates
        self.resolved: dict[str, ResolvedClass] = {}
        self.profiles = Profiles(aws, context.kube, context.now)
        self.drift = Drift(aws, context, self.resolved)
        self._resolutions: dict[str, tuple[tuple[str, int], Resolution]] = {}
        self._reservations: dict[str, Mapping[str, CountedReservation]] = {}  # by class
        self._queue = WorkQueue("node-classes", self.observe if aws.settings.observe else self.reconcile, 4, _BACKOFF)
        self._drift_queue = WorkQueue("node-class-drift", self.drift.check, 2, _BACKOFF)

    @property
    def reservations(self) -> Mapping[str, CountedReservation]:
        """Of a reservation that classes share, the latest count."""
        counts = (each for found in self._reservations.values() for each in found.values())
        return {each.reservation.id: each for each in sorted(counts, key=lambda each: each.counted_at)}

    async def run(self) -> None:
        view, queues = self._context.view, [self._queue]
        view.on_change(EC2NodeClass, self._on_class)
        for each in view.all(EC2NodeClass):
            self._queue.add(each.name)
        if not self._aws.settings.observe:
            view.on_change(NodeClaim, self._on_claim)
            queues += [self._drift_queue, periodic("node-class-list", self._list)]
            queues.append(periodic("launch-templates", self._templates.sweep))
            if not self._aws.settings.isolated_vpc:
                queues.append(periodic("instance-profiles", self.profiles.sweep))
        async with asyncio.TaskGroup() as tasks:
            for queue in queues:
                tasks.create_task(queue.run())

    async def observe(self, name: str) -> float | None:
        """Karpenter keeps the status. It only lacks the size of the reservations."""
        if (seen := self._context.view.get(EC2NodeClass, name)) is None:
            return self._forget(name)
        terms = [ReservationTerm(each.id) for each in seen.status.capacity_reservations]
        self._reservations[name] = await find_reservations(self._aws, terms, self._context.now())
        return _REFRESH_SECONDS

    async def reconcile(self, name: str) -> float | None:
        effects = self._context.effects
        stored = await self._context.kube.get(StoredClass, name)
        if stored and not stored.deleting:  # before anything is made for it
            stored = await effects.edit(stored, partial(_finalizer_patch, wanted=True))
        if stored is None:
            return self._forget(name)
        if stored.deleting:
            return await self._finalize(stored)
        resolution = self._resolution_of(stored)
        outcome = await resolution.resolve(stored)
        await effects.edit_status(stored, partial(self._status_patch, outcome.status, stored.metadata.generation))
        self._reservations[name] = resolution.reservations
        if outcome.resolved:
            self.resolved[name] = outcome.resolved
            self._drift_queue.add(name)
        else:
            self.resolved.pop(name, None)
        interval = min(self._aws.settings.ami_refresh_interval, self._aws.settings.subnet_refresh_interval)
        return interval.total_seconds() if outcome.settled else _RETRY_SECONDS

    def _resolution_of(self, stored: StoredClass) -> Resolution:
        version, known = (stored.uid, stored.metadata.generation), self._resolutions.get(stored.name)
        if not known or known[0] != version:
            known = version, Resolution(self._aws, self._context, self.profiles, self._templates)
            self._resolutions[stored.name] = known
        return known[1]

    def _status_patch(self, wanted: EC2NodeClassStatus, generation: int, live: StoredClass) -> Json:
        undecided = wanted.conditions[-1].status == "Unknown"
        if live.metadata.generation != generation or (undecided and live.status.is_true(conditions.READY)):
            return {}  # a Ready class that was edited while AWS does not answer stays as it is; its launches wait
        found = {
            key: getattr(wanted, field) or None
            for key, field in _FOUND.items()
            if getattr(wanted, field) != getattr(live.status, field)
        }
        return found | conditions.conditions_patch(live.status, wanted.conditions, generation, self._context.now())

    async def _finalize(self, stored: StoredClass) -> float | None:
        context = self._context
        self.resolved.pop(stored.name, None)
        if ec2_names.TERMINATION_FINALIZER not in stored.metadata.finalizers:
            return self._forget(stored.name)
        waiting = [each.name for each in context.view.all(NodeClaim) if class_of(each) == stored.name]
        waiting = waiting or [
            each.name for each in await context.kube.all(StoredClaim) if class_of(each) == stored.name
        ]
        if waiting:
            message = f"Waiting for {len(waiting)} NodeClaims to go, such as {min(waiting)}"
            context.effects.notify(stored, Notice("WaitingOnNodeClaimTermination", message))
            return _REFRESH_SECONDS
        await self._templates.delete_those_of(stored.name)
        await self.profiles.delete_those_of(stored)
        await context.effects.edit(stored, partial(_finalizer_patch, wanted=False))
        return self._forget(stored.name)

    def _forget(self, name: str) -> float | None:
        for held in (self.resolved, self._resolutions, self._reservations):
            held.pop(name, None)
        return None

    async def _list(self) -> float:
        """A class that our model cannot read is in no view, and must still be told why it is not Ready."""
        for each in await self._context.kube.all(StoredClass):
            if self._context.view.get(EC2NodeClass, each.name) is None:
                self._queue.add(each.name)
        return _REFRESH_SECONDS

    def _on_class(self, old: EC2NodeClass | None, new: EC2NodeClass | None) -> None:
        """Our own writes of the status start no new pass. Deletion raises the generation too."""
        edited = not (old and new) or old.metadata.generation != new.metadata.generation
        if (seen := new or old) and (edited or self._aws.settings.observe):
            self._queue.add(seen.name)

    def _on_claim(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if new and (name := class_of(new)) and new.provider_id != (old.provider_id if old else ""):
            self._drift_queue.add(name, after=_CLAIM_DELAY_SECONDS)
        elif old and not new and (name := class_of(old)) and name not in self.resolved:  # it may wait to be finalized
            self._queue.add(name, after=1)


def _finalizer_patch(live: StoredClass, wanted: bool) -> Json:
    ours, present = ec2_names.TERMINATION_FINALIZER, live.metadata.finalizers
    if wanted == (ours in present) or (wanted and live.deleting):
        return {}
    return {"metadata": {"finalizers": [*present, ours] if wanted else [each for each in present if each != ours]}}
