"""Status, validation, instance profiles, launch templates and the finalizer of an EC2NodeClass."""

import asyncio
import base64
from datetime import timedelta

import pytest

from services.cloud_gateway.aws.classes import tags
from shared.model import ec2_names, names
from shared.model.catalog import InstanceType, Offering
from shared.model.karpenter import NodeClaim, NodeClaimSpec, NodeClassRef
from shared.model.meta import ObjectMeta
from shared.runtime.cloud import CloudError
from tests.support.aws import DISCOVERY, ZONES, refusal
from tests.support.node_classes import class_bench

THROTTLED = refusal("RequestLimitExceeded", 503)
ON_DEMAND = Offering(ZONES[0], "on-demand", 0.1)


@pytest.fixture
async def bench(account, kube, control_plane):
    async with class_bench(account, kube, control_plane) as made:
        yield made


def machine(name, arch="amd64", pods=29):
    return InstanceType(name, {names.ARCH: arch}, {"pods": pods}, {}, ())


async def ensure(bench, *choices, capacity_type="on-demand"):
    spec = NodeClaimSpec(NodeClassRef(ec2_names.DOMAIN, "EC2NodeClass", bench.name), ())
    claim = NodeClaim(spec, metadata=ObjectMeta("claim", labels={names.NODEPOOL: "web"}))
    return await bench.classes.ensure_templates(bench.classes.ready(bench.name), claim, capacity_type, choices)


def templates_in(account):
    mine = [{"Name": f"tag:{tags.CLUSTER_NAME}", "Values": [account.cluster]}]
    listed = account.client("ec2").describe_launch_templates(Filters=mine)["LaunchTemplates"]
    return {each["LaunchTemplateName"] for each in listed}


def profiles_in(account):
    listed = account.client("iam").list_instance_profiles()["InstanceProfiles"]
    return {each["InstanceProfileName"] for each in listed if account.cluster in each["InstanceProfileName"]}


def refused(bench):
    with pytest.raises(CloudError) as caught:
        bench.classes.ready(bench.name)
    return caught.value.kind


async def test_a_class_becomes_ready_stays_quiet_and_cleans_up(bench, account):
    assert refused(bench) == "insufficient_capacity"
    bench.create(role=f"some/path/{account.role}")
    await bench.step()
    stored = bench.stored
    assert {each["status"] for each in stored["status"]["conditions"]} == {"True"}
    assert {each["zone"]: each["id"] for each in stored["status"]["subnets"]} == account.subnets
    assert stored["status"]["securityGroups"] == [{"id": account.security_group, "name": account.cluster}]
    assert profiles_in(account) == {stored["status"]["instanceProfile"]}
    assert [each.free_addresses for each in bench.classes.ready(bench.name).subnets] == [251] * 3
    assert [each["DryRun"] for call in ("CreateFleet", "RunInstances") for each in account.requests(call)] == [True] * 2

    await bench.step(minutes=31)
    assert bench.stored == stored

    bench.kube.delete("EC2NodeClass", bench.name)
    await bench.look()
    assert refused(bench) == "insufficient_capacity"
    await bench.step()
    assert (bench.stored, profiles_in(account), templates_in(account)) == (None, set(), set())


async def test_passing_errors_neither_fail_a_class_nor_flip_a_ready_one(bench, account):
    bench.create()
    account.answer("RunInstances", refusal("InvalidParameterValue", message="Invalid IAM Instance Profile name"), 1)
    await bench.step()
    assert (bench.condition()["status"], refused(bench)) == ("Unknown", "failed")
    await bench.step()
    before = bench.stored["status"]
    assert bench.condition()["status"] == "True"

    account.answer("CreateFleet", THROTTLED)
    account.answer("GetInstanceProfile", refusal("InvalidClientTokenId", 403))
    for operation in ("DescribeImages", "DescribeSecurityGroups"):
        account.answer(operation, refusal("InternalError", 500))
    await bench.step(minutes=31)
    bench.restart()
    await bench.step()
    assert bench.stored["status"] == before
    assert len(bench.classes.ready(bench.name).status.amis) == 2

    bench.edit(tags={"team": "a"})
    await bench.step()
    assert (bench.stored["status"], refused(bench)) == (before, "failed")


async def test_each_fault_names_itself_and_is_forgotten_once_mended(bench, account):
    bench.create()
    cases = [
        ({"amiFamily": "AL2"}, "UnsupportedAMIFamily", "AL2"),
        ({"placementGroupSelector": {"name": "near"}}, "UnsupportedField", "spec.placementGroupSelector"),
        ({"kubelet": {"serializeImagePulls": False}}, "UnsupportedField", "spec.kubelet.serializeImagePulls"),
        ({"userData": "#!/bin/sh\n" + "hunter2 " * 2048}, "UserDataSizeLimitExceeded", "16384"),
        ({"amiFamily": "Bottlerocket", "userData": "[hunter2]\n[hunter2]"}, "InvalidUserData", "line 2"),
        ({"subnetSelectorTerms": [{"tags": {"absent": "*", DISCOVERY: "*"}}]}, "SubnetsNotFound", "subnetSelector"),
        ({"securityGroupSelectorTerms": [{"name": "absent"}]}, "SecurityGroupsNotFound", "securityGroupSelector"),
        ({"role": "absent"}, "RoleNotFound", "absent"),
    ]
    for spec, reason, named in cases:
        bench.create(**spec)
        await bench.step()
        status = bench.stored["status"]
        assert reason in [each["reason"] for each in status["conditions"]]
        assert named in bench.condition()["message"]
        assert "hunter2" not in str(status)
        assert refused(bench) == "nodeclass_not_ready"
    assert len(profiles_in(account)) == 1

    bench.create()
    account.answer("CreateFleet", refusal("UnauthorizedOperation", 403), times=1)
    await bench.step()
    assert bench.condition("ValidationSucceeded")["reason"] == "CreateFleetAuthCheckFailed"
    await bench.step()
    assert bench.condition()["status"] == "True"


async def test_a_profile_that_the_class_names_needs_no_iam(bench, account):
    bench.create(role=None, instanceProfile="theirs")
    account.answer("RunInstances", refusal("InvalidParameterValue", message="Invalid IAM Instance Profile name"))
    await bench.step()
    assert bench.condition("ValidationSucceeded")["reason"] == "InstanceProfileNotFound"
    bench.restart(disable_dry_run=True)
    await bench.step()
    assert bench.classes.ready(bench.name).claim_annotations[ec2_names.INSTANCE_PROFILE_NAME] == "theirs"
    bench.kube.delete("EC2NodeClass", bench.name)
    await bench.step()
    assert bench.stored is None
    assert not [action for action, _ in account.calls if action.startswith("iam:")]


async def test_a_class_is_cleaned_up_under_a_policy_that_lists_no_profiles(bench, account):
    bench.create()
    await bench.step()
    assert "joiner.sh/nodeclaim-uid" in str(account.requests("CreateFleet"))  # the dry run has a launch's tags
    account.answer("ListInstanceProfiles", refusal("AccessDenied", 403))
    account.answer("DescribeInstances", {"Reservations": []})
    bench.kube.delete("EC2NodeClass", bench.name)
    await bench.step()
    assert (bench.stored, profiles_in(account)) == (None, set())


async def test_only_our_own_unused_profiles_are_swept(bench, account):
    iam, path = account.client("iam"), f"/karpenter/us-east-1/{account.cluster}/uid/"
    ours = tags.of_cluster(account.cluster) | {ec2_names.NODE_CLASS: "old", names.REGION: "us-east-1"}
    spared = {"untagged": (path, {"a": "b"}), "elsewhere": ("/", ours), "running": (path, ours)}
    spared["abroad"] = (path, ours | {names.REGION: "eu-west-1"})
    for name, (where, tagged) in spared.items():
        iam.create_instance_profile(
            InstanceProfileName=f"{account.cluster}-{name}", Path=where, Tags=tags.listed(tagged)
        )
    running = {"Reservations": [{"Instances": [{"State": {"Name": "running"}}]}]}
    account.answer("DescribeInstances", lambda request: running if "-running" in str(request) else {"Reservations": []})
    bench.create()
    await bench.step()
    iam.create_role(RoleName=f"{account.role}-new", AssumeRolePolicyDocument="{}")
    first = bench.stored["status"]["instanceProfile"]
    bench.edit(role=f"{account.role}-new")
    await bench.step()
    kept = {f"{account.cluster}-{name}" for name in spared} | {bench.stored["status"]["instanceProfile"]}

    await bench.controller.profiles.sweep()
    assert profiles_in(account) == kept | {first}
    bench.now += timedelta(hours=1)
    await bench.controller.profiles.sweep()
    assert profiles_in(account) == kept


async def test_templates_are_shared_recreated_and_swept(bench, account):
    bench.restart(disable_dry_run=True)
    bench.create(blockDeviceMappings=[{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "50G"}}], tags={"team": "a"})
    await bench.step()
    types = [machine("m5.large"), machine("c5.large"), machine("m5.xlarge", pods=58), machine("m6g.large", "arm64")]
    choices = [(each, ON_DEMAND) for each in types]
    made, again = await asyncio.gather(ensure(bench, *choices), ensure(bench, *choices))
    assert made == again
    assert [len(each.choices) for each in made] == [2, 1, 1]
    assert [each.image_id for each in made] == [account.images[arch] for arch in ("x86_64", "x86_64", "arm64")]
    sent = {each["LaunchTemplateName"]: each["LaunchTemplateData"] for each in account.requests("CreateLaunchTemplate")}
    assert len(sent) == len(account.requests("CreateLaunchTemplate")) == 3
    data = sent[made[1].name]
    assert b'"maxPods": 58' in base64.b64decode(data["UserData"])
    assert data["BlockDeviceMappings"][0]["Ebs"] == {"VolumeSize": 47, "DeleteOnTermination": True}
    assert data["NetworkInterfaces"] == [{"DeviceIndex": 0, "Groups": [account.security_group]}]
    assert (data["MetadataOptions"]["HttpTokens"], data["MetadataOptions"]["HttpPutResponseHopLimit"]) == (
        "required",
        1,
    )
    assert tags.read(data["TagSpecifications"][0]).items() >= {("team", "a"), (names.NODEPOOL, "web")}

    bench.restart(disable_dry_run=True)
    await bench.step()
    assert await ensure(bench, *choices) == made
    ec2 = account.client("ec2")
    ec2.delete_launch_template(LaunchTemplateName=made[0].name)
    bench.classes.forget_template(made[0].name)
    await ensure(bench, choices[0])
    assert templates_in(account) == set(sent)

    foreign = {
        f"eks-{account.cluster}": tags.of_launch(account.cluster, "a", "b"),
        f"karpenter.k8s.aws/{account.cluster}": {tags.CLUSTER_NAME: account.cluster},
    }
    for name, tagged in foreign.items():
        specifications = tags.specifications(tagged, "launch-template")
        ec2.create_launch_template(
            LaunchTemplateName=name, LaunchTemplateData={"ImageId": "ami-1"}, TagSpecifications=specifications
        )
    await bench.templates.sweep()
    bench.now += timedelta(minutes=10)
    await ensure(bench, choices[0])
    await bench.templates.sweep()
    assert templates_in(account) == {made[0].name, *foreign}


async def test_reservations_are_launched_into_and_only_counted_when_observing(bench, account):
    usual = {"OwnerId": "123456789012", "InstanceType": "m5.large", "AvailabilityZone": ZONES[0], "State": "active"}
    usual |= {"InstanceMatchCriteria": "targeted", "TotalInstanceCount": 5, "AvailableInstanceCount": 2}
    block = {"CapacityReservationId": "cr-1", "ReservationType": "capacity-block"}
    listed = [usual | block | {"EndDate": bench.now + timedelta(hours=1)}]
    listed.append(usual | {"CapacityReservationId": "cr-2", "State": "expired"})
    account.answer("DescribeCapacityReservations", {"CapacityReservations": listed})
    bench.create(capacityReservationSelectorTerms=[{"tags": {"team": "a"}}])
    await bench.step()
    await ensure(
        bench, (machine("m5.large"), Offering(ZONES[0], "reserved", 0, None, "cr-1")), capacity_type="reserved"
    )
    data = account.requests("CreateLaunchTemplate")[-1]["LaunchTemplateData"]
    assert data["CapacityReservationSpecification"]["CapacityReservationTarget"] == {"CapacityReservationId": "cr-1"}
    assert data["InstanceMarketOptions"] == {"MarketType": "capacity-block"}
    await bench.step(minutes=21)
    assert [(each["id"], each["state"]) for each in bench.stored["status"]["capacityReservations"]] == [
        ("cr-1", "expiring")
    ]

    bench.restart(observe=True)
    before = bench.stored
    account.calls.clear()
    job = asyncio.create_task(bench.classes.run())
    async with asyncio.timeout(30):
        while not bench.classes.reservations:
            await asyncio.sleep(0.01)
    job.cancel()
    assert (bench.classes.reservations["cr-1"].free_slots, bench.classes.reservations["cr-1"].total_slots) == (2, 5)
    assert ({action for action, _ in account.calls}, bench.stored) == ({"ec2:DescribeCapacityReservations"}, before)


async def test_an_alias_skips_missing_variants_but_not_failed_reads(bench, account):
    images = {"x86_64/standard": account.images["x86_64"], "arm64/standard": account.images["arm64"]}

    def parameter(request):
        found = [image for build, image in images.items() if build in request["Name"]]
        return {"Parameter": {"Value": found[0]}} if found else refusal("ParameterNotFound")

    account.answer("GetParameter", parameter)
    bench.create(amiFamily=None, amiSelectorTerms=[{"alias": "al2023@latest"}])
    await bench.step()
    version = bench.kube.request("GET", "/version")
    path = f"/aws/service/eks/optimized-ami/1.{version['minor']}/amazon-linux-2023/x86_64/standard/recommended/image_id"
    assert account.requests("GetParameter")[0] == {"Name": path}
    amis = bench.stored["status"]["amis"]
    assert {each["id"] for each in amis} == set(images.values())
    assert {"key": ec2_names.GPU_COUNT, "operator": "DoesNotExist"} in amis[0]["requirements"]
    account.answer("GetParameter", refusal("ThrottlingException"), times=1)
    await bench.step(minutes=5)
    assert bench.stored["status"]["amis"] == amis
