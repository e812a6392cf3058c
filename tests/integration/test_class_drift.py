"""Drift from an EC2NodeClass, and its absence when Karpenter's nodes are taken over and handed back."""

import copy
from datetime import timedelta
from pathlib import Path
from string import Template

import pytest
import yaml

from services.cloud_gateway.aws.classes import tags
from shared.model import ec2_names, names
from shared.model.ec2_names import CLASS_HASH, CLASS_HASH_VERSION
from tests.support.aws import REGION, ZONES, refusal
from tests.support.node_classes import class_bench

LEFT_BY_KARPENTER = Path(__file__).parents[1] / "data" / "left_by_karpenter.yaml"


@pytest.fixture
async def bench(account, kube, control_plane):
    """With Karpenter's class, profile and one claim. `instance` is what EC2 says, as moto's have no groups."""
    subnet, group, cluster = account.subnets[ZONES[0]], account.security_group, account.cluster
    text = Template(LEFT_BY_KARPENTER.read_text()).safe_substitute(
        cluster=cluster, image=account.images["x86_64"], subnet=subnet, group=group
    )
    node_class, claim = yaml.safe_load_all(text)
    iam, profile = account.client("iam"), node_class["status"]["instanceProfile"]
    tagged = tags.listed(tags.of_cluster(cluster) | {ec2_names.NODE_CLASS: cluster, names.REGION: REGION})
    iam.create_instance_profile(InstanceProfileName=profile, Path=f"/karpenter/{REGION}/{cluster}/uid/", Tags=tagged)
    iam.add_role_to_instance_profile(InstanceProfileName=profile, RoleName=account.role)
    async with class_bench(account, kube, control_plane) as made:
        made.claim = claim
        made.instance = {
            "InstanceId": "i-0123456789abcdef0",
            "SubnetId": subnet,
            "SecurityGroups": [{"GroupId": group}],
        }
        account.answer("DescribeInstances", {"Reservations": [{"Instances": [made.instance]}]})
        made.store(node_class)
        made.store(claim)
        yield made


def add_claim(bench, suffix, annotations):
    claim = copy.deepcopy(bench.claim)
    claim["metadata"]["name"] = f"{bench.name}-{suffix}"
    claim["metadata"]["annotations"] |= annotations
    bench.store(claim)


def annotations_of(bench):
    return [bench.kube.get("NodeClaim", name)["metadata"]["annotations"] for name in bench.claims]


def drifts(bench):
    return [each.get(names.PROVIDER_DRIFT, "").partition(":")[0] for each in annotations_of(bench)]


def karpenter_starts(bench, version, class_hash):
    """Its rule for a class of another hash version. Returns which claims it then finds drifted from their class."""
    stamp = {CLASS_HASH: class_hash, CLASS_HASH_VERSION: version}
    if bench.stored["metadata"]["annotations"][CLASS_HASH_VERSION] != version:
        for claim in [bench.kube.get("NodeClaim", name) for name in bench.claims]:
            if claim["metadata"]["annotations"][CLASS_HASH_VERSION] != version:
                drifted = any(each["type"] == "Drifted" for each in claim["status"]["conditions"])
                changes = {CLASS_HASH_VERSION: version} if drifted else stamp
                bench.kube.patch("NodeClaim", claim["metadata"]["name"], {"metadata": {"annotations": changes}})
    bench.kube.patch("EC2NodeClass", bench.name, {"metadata": {"annotations": stamp}})
    assert {each[CLASS_HASH_VERSION] for each in annotations_of(bench)} == {version}
    return [each[CLASS_HASH] != class_hash for each in annotations_of(bench)]


@pytest.mark.parametrize(("version", "class_hash"), [("v5", "7213349018823450121"), ("v6", "1188204471093385266")])
async def test_neither_takeover_nor_hand_back_drifts_a_node(bench, account, version, class_hash):
    add_claim(bench, "outdated", {CLASS_HASH: "42"})
    ready, profile = bench.condition(), bench.stored["status"]["instanceProfile"]
    await bench.step()
    assert (bench.condition(), bench.stored["status"]["instanceProfile"]) == (ready, profile)
    assert not account.requests("CreateInstanceProfile")
    assert account.requests("RunInstances")[0]["InstanceType"] == "m5.xlarge"
    assert bench.stored["metadata"]["annotations"][CLASS_HASH_VERSION] == "joiner-v1"
    add_claim(bench, "ours", bench.classes.ready(bench.name).claim_annotations)
    bench.restart()
    await bench.step()
    assert drifts(bench) == ["", "NodeClassDrift", ""]

    drifted = bench.claim["status"]["conditions"][0] | {"type": "Drifted", "reason": "NodeClassDrift"}
    bench.kube.patch("NodeClaim", bench.claims[1], {"status": {"conditions": [drifted]}}, subresource="status")
    assert karpenter_starts(bench, version, class_hash) == [False, True, False]

    bench.restart()
    await bench.step()
    assert drifts(bench) == ["", "NodeClassDrift", ""]


async def test_a_class_that_we_cannot_run_keeps_karpenters_hash_and_findings(bench):
    bench.edit(amiFamily="AL2")
    before, claims = bench.stored, annotations_of(bench)
    await bench.step()
    assert bench.condition()["status"] == "False"
    assert (bench.stored["metadata"]["annotations"], annotations_of(bench)) == (
        before["metadata"]["annotations"],
        claims,
    )
    assert bench.stored["status"]["amis"] == before["status"]["amis"]


async def test_each_kind_of_drift_comes_and_goes(bench, account):
    await bench.step()
    spec = bench.stored["spec"]
    other = account.client("ec2").create_security_group(GroupName="other", Description="other", VpcId=account.vpc)
    for field, value, reason in [
        ("userData", "#!/bin/bash\necho changed", "NodeClassDrift"),
        ("amiSelectorTerms", [{"id": account.images["arm64"]}], "AMIDrift"),
        ("securityGroupSelectorTerms", [{"id": other["GroupId"]}], "SecurityGroupDrift"),
        ("subnetSelectorTerms", [{"id": account.subnets[ZONES[1]]}], "SubnetDrift"),
        ("subnetSelectorTerms", [{"id": account.subnets[ZONES[0]]}], ""),
        ("subnetSelectorTerms", [{"tags": {"matches": "nothing"}}], ""),
        ("amiSelectorTerms", [{"id": "ami-0000000000000000a"}], ""),
    ]:
        bench.edit(**spec | {field: value})
        await bench.step()
        assert drifts(bench) == [reason], field

    bench.edit(**spec)
    bench.kube.patch("NodeClaim", bench.claims[0], {"metadata": {"labels": {names.CAPACITY_TYPE: "reserved"}}})
    bench.instance["CapacityReservationId"] = "cr-1"
    await bench.step()
    assert drifts(bench) == ["CapacityReservationDrift"]
    account.answer("DescribeInstances", refusal("RequestLimitExceeded", 503), times=1)
    await bench.step()
    assert drifts(bench) == ["CapacityReservationDrift"]
    del bench.instance["CapacityReservationId"]  # the reservation has ended
    await bench.step()
    assert drifts(bench) == [""]


async def test_a_node_drifts_when_its_capacity_block_nears_its_end(bench, account):
    block = {"CapacityReservationId": "cr-1", "ReservationType": "capacity-block", "State": "active"}
    block |= {"OwnerId": "123456789012", "InstanceType": "m5.xlarge", "InstanceMatchCriteria": "targeted"}
    block |= {"AvailabilityZone": ZONES[0], "TotalInstanceCount": 1, "AvailableInstanceCount": 0}
    block["EndDate"] = bench.now + timedelta(minutes=41)
    account.answer("DescribeCapacityReservations", {"CapacityReservations": [block]})
    bench.edit(capacityReservationSelectorTerms=[{"id": "cr-1"}])
    bench.kube.patch("NodeClaim", bench.claims[0], {"metadata": {"labels": {names.CAPACITY_TYPE: "reserved"}}})
    bench.instance["CapacityReservationId"] = "cr-1"
    await bench.step()
    assert drifts(bench) == [""]
    await bench.step(minutes=1)
    assert drifts(bench) == ["CapacityReservationDrift"]


async def test_a_deleted_class_waits_for_its_claims(bench, account):
    bench.kube.delete("EC2NodeClass", bench.name)
    await bench.controller.reconcile(bench.name)  # with a view that has not seen the claim
    assert bench.stored
    assert bench.claims[0] in bench.notices[0].message
    profile = bench.stored["status"]["instanceProfile"]
    bench.kube.delete("NodeClaim", bench.claims[0])
    await bench.step()
    assert bench.stored is None
    assert account.requests("DeleteInstanceProfile") == [{"InstanceProfileName": profile}]
