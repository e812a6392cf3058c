"""Tries a launch of a class without launching: makes a template, then dry-runs CreateFleet and RunInstances."""

from collections.abc import Awaitable, Iterable

import structlog

from services.cloud_gateway.aws.classes import tags
from services.cloud_gateway.aws.classes.problems import ClassProblem, is_verdict, said
from services.cloud_gateway.aws.classes.resolved import ResolvedClass
from services.cloud_gateway.aws.classes.template_data import Role, Variant, template_data
from services.cloud_gateway.aws.classes.templates import MISSING, Templates
from services.cloud_gateway.aws.clients import DENIED, Aws, AwsError
from shared.catalogs.ec2_classes import ami_for
from shared.model import names
from shared.model.ec2 import AMI
from shared.model.karpenter import NodeClaim

_USUAL_TYPES = {"amd64": "m6i.large", "arm64": "m6g.large"}
_USUAL_PODS = 110
_NO_POOL = "validation"  # IAM insists on the tag

logger = structlog.get_logger()


async def validate(aws: Aws, templates: Templates, resolved: ResolvedClass, claims: Iterable[NodeClaim]) -> None:
    """Raises `ClassProblem` for a definite fault, and `AwsError` if there is no verdict."""
    instance_type, ami, pool_name = _sample(resolved, claims)
    role, variant = Role(pool_name, names.ON_DEMAND, {}), Variant(ami, _USUAL_PODS)
    template_data(resolved, role, variant)
    if aws.settings.disable_dry_run:
        return
    try:
        name = await templates.ensure(resolved, role, variant)
    except AwsError as error:
        if not is_verdict(error):
            raise
        reason = "CreateLaunchTemplateAuthCheckFailed" if error.code in DENIED else "LaunchTemplateRejected"
        raise ClassProblem(reason, said(error)) from error

    async def judge(operation: str, dry_run: Awaitable[object]) -> None:
        try:
            await dry_run
        except AwsError as error:
            if error.code in MISSING:
                templates.forget(name)
                error.passing = True
            _judge(operation, error, resolved)

    subnet, own_tags = resolved.status.subnets[0].id, resolved.instance_tags(pool_name, _NO_POOL)
    fleet = aws.call(
        aws.ec2.create_fleet,
        DryRun=True,
        Type="instant",
        LaunchTemplateConfigs=[
            {
                "LaunchTemplateSpecification": {"LaunchTemplateName": name, "Version": "$Latest"},
                "Overrides": [{"InstanceType": instance_type, "SubnetId": subnet}],  # type: ignore[typeddict-item]
            }
        ],
        TargetCapacitySpecification={"TotalTargetCapacity": 1, "DefaultTargetCapacityType": "on-demand"},
        TagSpecifications=tags.specifications(own_tags, "instance", "volume", "fleet"),
    )
    await judge("CreateFleet", fleet)
    groups = [each.id for each in resolved.status.security_groups]
    instance = aws.call(
        aws.ec2.run_instances,
        DryRun=True,
        MinCount=1,
        MaxCount=1,
        LaunchTemplate={"LaunchTemplateName": name, "Version": "$Latest"},
        InstanceType=instance_type,  # type: ignore[arg-type]
        NetworkInterfaces=[{"DeviceIndex": 0, "SubnetId": subnet, "Groups": groups}],
        TagSpecifications=tags.specifications(own_tags, "instance", "volume", "network-interface"),
    )
    await judge("RunInstances", instance)


def _judge(operation: str, error: AwsError, resolved: ResolvedClass) -> None:
    if error.code in DENIED:
        raise ClassProblem(f"{operation}AuthCheckFailed", said(error)) from error
    if "invalid iam instance profile" in error.detail.lower() or error.code == "NoSuchEntity":
        if resolved.spec.instance_profile:
            raise ClassProblem("InstanceProfileNotFound", said(error)) from error
        error.passing = True  # EC2 has not yet heard of the one that we made
    if "different networks" in error.detail:
        raise ClassProblem("SecurityGroupSubnetVPCMismatch", said(error)) from error
    if error.passing:
        raise error
    if error.code != "DryRunOperation":  # it may hold only for the type and the zone that were tried
        logger.warning("a dry run was inconclusive", node_class=resolved.name, error=said(error))


def _sample(resolved: ResolvedClass, claims: Iterable[NodeClaim]) -> tuple[str, AMI, str]:
    """Instance type, AMI and pool. Those of a running node come first, as a policy may forbid others."""
    amis = resolved.status.amis
    for claim in sorted(claims, key=lambda each: each.name):
        instance_type = claim.labels.get(names.INSTANCE_TYPE)
        if claim.provider_id and instance_type and (ami := ami_for(amis, claim.labels)):
            return instance_type, ami, claim.pool_name or _NO_POOL
    for arch, instance_type in _USUAL_TYPES.items():
        if ami := ami_for(amis, {names.ARCH: arch}):
            return instance_type, ami, _NO_POOL
    return _USUAL_TYPES["amd64"], amis[0], _NO_POOL
