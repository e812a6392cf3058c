"""Works out the status of one generation of one class, and remembers each answer until it is due again."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

import structlog
from msgspec.structs import replace

from services.cloud_gateway.aws.classes import cluster_facts, images, selectors
from services.cloud_gateway.aws.classes.problems import ClassProblem, is_verdict, said
from services.cloud_gateway.aws.classes.profiles import Profiles
from services.cloud_gateway.aws.classes.resolved import CountedReservation, ResolvedClass
from services.cloud_gateway.aws.classes.spec_checks import checked_spec
from services.cloud_gateway.aws.classes.stored import StoredClass, class_of
from services.cloud_gateway.aws.classes.templates import Templates
from services.cloud_gateway.aws.classes.validation import validate
from services.cloud_gateway.aws.clients import Aws, AwsError
from shared.model import conditions
from shared.model import ec2_names as ec2
from shared.model.conditions import VALIDATION_SUCCEEDED
from shared.model.ec2 import AMI, EC2NodeClassSpec, EC2NodeClassStatus
from shared.model.karpenter import NodeClaim
from shared.model.meta import Condition
from shared.runtime.context import Context
from shared.runtime.kube import KubeError

T = TypeVar("T")

_CLUSTER = "Cluster"  # a step like the others, reported under ValidationSucceeded
_MINUTES_KEPT = {
    ec2.SUBNETS_READY: 1,
    ec2.CAPACITY_RESERVATIONS_READY: 1,
    ec2.SECURITY_GROUPS_READY: 5,
    ec2.AMIS_READY: 5,
    ec2.INSTANCE_PROFILE_READY: 15,
    _CLUSTER: 15,
    VALIDATION_SUCCEEDED: 30,
}
_NOT_FOUND = {
    ec2.SUBNETS_READY: ("SubnetsNotFound", "spec.subnetSelectorTerms match no subnet"),
    ec2.SECURITY_GROUPS_READY: ("SecurityGroupsNotFound", "spec.securityGroupSelectorTerms match no security group"),
    ec2.AMIS_READY: ("AMINotFound", "spec.amiSelectorTerms match no AMI"),
}

logger = structlog.get_logger()


@dataclass(frozen=True)
class Outcome:
    status: EC2NodeClassStatus  # with only the conditions that were judged, Ready last
    resolved: ResolvedClass | None = None
    settled: bool = True  # no call failed in passing


class Resolution:
    def __init__(self, aws: Aws, context: Context, profiles: Profiles, templates: Templates) -> None:
        self._aws, self._context, self._profiles, self._templates = aws, context, profiles, templates
        self._answers: dict[str, Any] = {}
        self._due: dict[str, datetime] = {}
        self._verdicts: dict[str, Condition] = {}
        self._validated: object = None
        self._settled = True

    @property
    def reservations(self) -> dict[str, CountedReservation]:
        return self._answers.get(ec2.CAPACITY_RESERVATIONS_READY) or {}

    async def resolve(self, stored: StoredClass) -> Outcome:
        try:
            spec = checked_spec(stored.spec)
        except ClassProblem as problem:  # the rest of the status stays as it is, for whoever can run the class
            verdict = conditions.false(VALIDATION_SUCCEEDED, problem.reason, problem.message)
            return Outcome(replace(stored.status, conditions=(verdict, _readiness([verdict]))))
        self._settled = True
        for each in stored.status.conditions:  # an earlier leader's verdicts hold until there are new ones
            if each.observed_generation == stored.metadata.generation and each.type in _MINUTES_KEPT:
                self._verdicts.setdefault(each.type, each)
        status = await self._select(stored, spec)
        cluster = await self._step(
            _CLUSTER, lambda: cluster_facts.find_cluster(self._aws, self._context.kube, spec.family)
        )
        subnets, generation = self._answers.get(ec2.SUBNETS_READY), stored.metadata.generation

        def resolved(status: EC2NodeClassStatus) -> ResolvedClass | None:
            if cluster is None or subnets is None:
                return None
            return ResolvedClass(stored.name, stored.uid, generation, spec, status, cluster, subnets, self.reservations)

        verdicts = [self._verdicts[step] for step in _MINUTES_KEPT if step not in (_CLUSTER, VALIDATION_SUCCEEDED)]
        verdicts += [conditions.true(ec2.PLACEMENT_GROUP_READY), await self._validation(resolved(status), verdicts)]
        status = replace(status, conditions=(*verdicts, _readiness(verdicts)))
        return Outcome(status, resolved(status), self._settled)

    async def _select(self, stored: StoredClass, spec: EC2NodeClassSpec) -> EC2NodeClassStatus:
        """Where there has been no answer yet, the status keeps what it has."""
        aws, now, old = self._aws, self._context.now(), stored.status
        subnets = await self._step(
            ec2.SUBNETS_READY, lambda: selectors.find_subnets(aws, spec.subnet_selector_terms, now)
        )
        groups = await self._step(
            ec2.SECURITY_GROUPS_READY, lambda: selectors.find_security_groups(aws, spec.security_group_selector_terms)
        )
        reservations = await self._step(
            ec2.CAPACITY_RESERVATIONS_READY,
            lambda: selectors.find_reservations(aws, spec.capacity_reservation_selector_terms, now),
        )
        amis = await self._step(ec2.AMIS_READY, lambda: self._find_amis(spec, now))
        profile = await self._step(ec2.INSTANCE_PROFILE_READY, lambda: self._profiles.ensure(stored, spec))
        return EC2NodeClassStatus(
            subnets=old.subnets if subnets is None else tuple(each.subnet for each in subnets),
            security_groups=old.security_groups if groups is None else groups,
            amis=old.amis if amis is None else amis,
            capacity_reservations=(
                old.capacity_reservations
                if reservations is None
                else tuple(each.reservation for each in reservations.values())
            ),
            instance_profile=profile or old.instance_profile,
        )

    async def _find_amis(self, spec: EC2NodeClassSpec, now: datetime) -> tuple[AMI, ...]:
        if not spec.alias:
            return await images.find_by_terms(self._aws, spec.ami_selector_terms, now)
        version = await cluster_facts.kubernetes_version(self._aws, self._context.kube)
        return await images.find_by_alias(self._aws, spec.alias, version, now)

    async def _validation(self, resolved: ResolvedClass | None, dependencies: list[Condition]) -> Condition:
        cluster, waiting = self._verdicts[_CLUSTER], conditions.readiness(dependencies)
        if cluster.status == "False":
            return replace(cluster, type=VALIDATION_SUCCEEDED)
        if waiting.status != "True":
            return Condition(VALIDATION_SUCCEEDED, waiting.status, "DependenciesNotReady", waiting.message)
        if resolved is None:
            pending = conditions.unknown(VALIDATION_SUCCEEDED, message=cluster.message)
            return self._verdicts.get(VALIDATION_SUCCEEDED, pending)
        if self._validated != (inputs := (resolved.status, resolved.cluster)):
            self._validated = inputs
            self._due.pop(VALIDATION_SUCCEEDED, None)
        claims = (each for each in self._context.view.all(NodeClaim) if class_of(each) == resolved.name)
        await self._step(VALIDATION_SUCCEEDED, lambda: validate(self._aws, self._templates, resolved, claims))
        return self._verdicts[VALIDATION_SUCCEEDED]

    async def _step(self, step: str, find: Callable[[], Awaitable[T]]) -> T | None:
        """The latest answer. A failure is tried again on the next pass, and one that may pass changes no verdict."""
        now = self._context.now()
        if self._due.get(step, now) > now:
            return self._answers.get(step)
        try:
            self._answers[step] = answer = await find()
        except ClassProblem as problem:
            self._verdicts[step] = conditions.false(step, problem.reason, problem.message)
        except (AwsError, KubeError) as error:
            if isinstance(error, AwsError) and is_verdict(error):
                self._verdicts[step] = conditions.false(step, error.reason or "RequestRejected", said(error))
            else:
                logger.warning("a check of a node class got no answer", check=step, error=said(error))
                self._verdicts.setdefault(step, conditions.unknown(step, message=said(error)))
                self._settled = False
        else:
            if not answer and step in _NOT_FOUND:
                self._verdicts[step] = conditions.false(step, *_NOT_FOUND[step])
            else:
                self._verdicts[step] = conditions.true(step)
                self._due[step] = now + timedelta(minutes=_MINUTES_KEPT[step])
        return self._answers.get(step)


def _readiness(verdicts: list[Condition]) -> Condition:
    """With the first cause spelled out, as `Ready` is what pools and claims repeat."""
    ready = conditions.readiness(verdicts)
    cause = next((each.message for each in verdicts if each.status == ready.status and each.message), "")
    return replace(ready, message=f"{ready.message}: {cause}") if cause else ready
