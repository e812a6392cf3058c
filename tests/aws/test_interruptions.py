"""The queue, the status checks, and what follows from them."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import generate_latest

from services.cloud_gateway.aws.messages import alert_in
from services.cloud_gateway.interruptions import handle_interruptions
from shared.model.karpenter import NodeClaim
from shared.model.meta import timestamp
from shared.runtime.kube import KubeError
from tests.support.aws_fleet import ZONE, ec2_event
from tests.support.aws_kubelets import instances_of, tags_of
from tests.support.metrics import total
from tests.support.spine import running

SPOT = "EC2 Spot Instance Interruption Warning"
DEADLINE = "karpenter.sh/nodeclaim-termination-timestamp"
NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)


def id_of(claim):
    return claim.provider_id.rpartition("/")[2]


def health_event(*ids, **detail):
    entities = [{"entityValue": each} for each in ids]
    detail = {"service": "EC2", "eventTypeCategory": "scheduledChange", "affectedEntities": entities, **detail}
    return json.dumps({"version": "0", "source": "aws.health", "detail-type": "AWS Health Event", "detail": detail})


@pytest.fixture
def writes(world):
    """The last patch of each claim, those that were deleted, and those that Kubernetes refuses to change."""
    patches, deleted, refused = {}, [], set()

    async def edit(claim, change):
        if claim.name in refused:
            raise KubeError(500, "refused")
        patches[claim.name] = change(claim).get("metadata", {})
        return claim

    async def delete_claim(claim, *_):
        deleted.append(claim.name)

    world.context.effects.edit, world.context.delete_claim = edit, delete_claim
    return patches, deleted, refused


async def deliver(world, *bodies):
    """Returns how many messages have been deleted so far."""
    account, notices = world.account, world.cloud.notices
    for body in bodies:
        account.client("sqs").send_message(QueueUrl=account.queue_url, MessageBody=body)
    await notices.receive(wait_seconds=0)
    await handle_interruptions(world.context, world.cloud)
    for message in list(notices._receipts):
        await notices._delete(message)
    return len(account.requests("DeleteMessage"))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (ec2_event(SPOT, "i-1", NOON - timedelta(seconds=30)), ("spot", NOON + timedelta(seconds=90))),
        (ec2_event("EC2 Instance State-change Notification", "i-1", NOON, state="stopping"), ("state", NOON)),
        (ec2_event("EC2 Instance State-change Notification", "i-1", NOON, state="running"), None),
        (ec2_event("EC2 Instance Rebalance Recommendation", "i-1", NOON), ("rebalance", None)),
        (
            ec2_event("EC2 Capacity Reservation Instance Interruption Warning", "i-1", NOON),
            ("reservation", NOON + timedelta(minutes=2)),
        ),
        (health_event("i-1", startTime="Fri, 15 Jan 2027 12:00:00 GMT"), ("scheduled", NOON + timedelta(days=14))),
        (health_event("i-1"), ("scheduled", None)),
        (health_event("i-1", statusCode="closed"), None),
        (health_event("i-1", service="RDS"), None),
    ],
    ids=range(9),
)
def test_what_an_event_means(body, expected):
    alert = alert_in(body, NOON)
    assert (alert and (alert.kind, alert.reclaim_at)) == expected


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["startTime", "affectedEntities", "service"]),
    st.none() | st.text("1 Jan,:+-GMT9") | st.lists(st.integers()),
)
def test_an_odd_event_is_read_or_refused_and_nothing_else(field, value):
    try:
        alert = alert_in(health_event("i-1", **{field: value}), NOON)
    except ValueError:
        return
    assert alert is None or set(alert.instance_ids) <= {"i-1"}


async def test_a_message_stays_until_all_of_its_claims_are_deleted(world, writes):
    patches, deleted, refused = writes
    spot, first, second = await world.launched(capacity_types=("spot",)), await world.launched(), await world.launched()
    refused.add(second.name)
    junk = [
        "not JSON",
        "[]",
        ec2_event(SPOT, "i-0ff", world.time),
        ec2_event("Something else", id_of(first), world.time),
    ]
    rebalance = ec2_event("EC2 Instance Rebalance Recommendation", id_of(spot), world.time)
    warning, maintenance = ec2_event(SPOT, id_of(spot), world.time), health_event(id_of(first), id_of(second))

    assert await deliver(world, *junk, rebalance, warning, maintenance) == 6
    assert sorted(deleted) == sorted([spot.name, first.name])
    assert patches[spot.name]["annotations"] == {DEADLINE: timestamp(world.time + timedelta(minutes=2))}
    assert await world.cloud.sold_out() == [("m5.large", spot.labels[ZONE], "spot")]
    assert world.notices == [(spot.name, "SpotRebalanceRecommendation")]
    refused.clear()
    assert (await deliver(world), deleted[2:]) == (7, [second.name])


async def test_a_warning_is_kept_while_its_instance_may_yet_prove_ours(world, writes):
    warning = ec2_event(SPOT, "i-0ff", world.time)
    world.fresh = False
    assert await deliver(world, warning) == 0
    world.fresh = True
    world.claim()  # its launch is not written down yet
    assert await deliver(world, warning) == 0
    world.wait(minutes=3)
    assert await deliver(world, warning) == 1


async def test_status_checks_and_scheduled_events(world, account, writes):
    patches, deleted, _ = writes
    dead, shaky, retiring, repaired = [await world.launched() for _ in range(4)]
    manifest = msgspec.to_builtins(retiring)
    world.put(NodeClaim, manifest | {"spec": manifest["spec"] | {"terminationGracePeriod": "1h"}})

    def failing(seconds):
        return {"Details": [{"Status": "failed", "ImpairedSince": world.time - timedelta(seconds=seconds)}]}

    event = {"Code": "instance-retirement", "NotBefore": world.time + timedelta(days=14)}
    statuses = [
        {"InstanceId": id_of(dead), "SystemStatus": failing(120)},
        {"InstanceId": id_of(shaky), "InstanceStatus": failing(119)},
        {"InstanceId": id_of(retiring), "Events": [event]},
        {"InstanceId": id_of(repaired), "Events": [event | {"Description": "[Completed] The instance was moved"}]},
        {"InstanceId": "i-0ff", "SystemStatus": failing(999)},
    ]
    before = generate_latest().decode()
    for _ in range(2):
        account.answer("DescribeInstanceStatus", {"InstanceStatuses": statuses})
        await world.cloud.notices.check_statuses()
    after, name = generate_latest().decode(), "karpenter_interruption_instance_status_unhealthy_total"
    for category, count in {"SystemStatus": 1, "InstanceStatus": 0, "EventStatus": 1}.items():
        assert total(after, name, category=category) - total(before, name, category=category) == count
    await handle_interruptions(world.context, world.cloud)
    assert {name: patches[name]["annotations"][DEADLINE] for name in deleted} == {
        dead.name: timestamp(world.time),
        retiring.name: timestamp(world.time + timedelta(hours=1)),
    }


async def test_a_claim_of_eks_auto_mode_is_left_alone(world, account, writes):
    world.class_ref = {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"}
    manifest = msgspec.to_builtins(world.claim())
    manifest["metadata"]["labels"] = {"karpenter.sh/capacity-type": "reserved"}
    world.put(NodeClaim, manifest | {"status": {"providerID": "aws:///us-east-1a/i-0a"}})
    await world.cloud.relabel_unreserved()
    await deliver(world, ec2_event(SPOT, "i-0a", world.time))
    assert writes[:2] == ({}, [])
    assert not account.requests("DescribeInstances")


async def test_tagging_keeps_a_name_that_the_user_gave(world, account, writes):
    claim = await world.launched()
    account.client("ec2").create_tags(Resources=[id_of(claim)], Tags=[{"Key": "Name", "Value": "mine"}])
    world.put(NodeClaim, msgspec.to_builtins(claim) | {"status": {"providerID": claim.provider_id, "nodeName": "n"}})
    async with running(world.cloud.tagger.run()), asyncio.timeout(60):
        while not writes[0]:
            await asyncio.sleep(0.02)
    tags = tags_of(instances_of(account)[id_of(claim)])
    assert (tags["Name"], tags["karpenter.sh/nodeclaim"]) == ("mine", claim.name)


async def test_reservations_that_end(world, writes):
    patches, deleted, _ = writes
    end = world.time + timedelta(minutes=41)
    common = {"availabilityZone": "us-east-1a", "ownerID": "1", "instanceMatchCriteria": "targeted"}
    block = {"id": "cr-2", "instanceType": "c5.large", "reservationType": "capacity-block", "endTime": timestamp(end)}
    world.set_class(capacityReservations=[common | {"id": "cr-1", "instanceType": "m5.large"}, common | block])
    await world.restart()
    ordinary = await world.launched(capacity_types=("reserved",))
    in_block = {"InstanceIds": ["i-0b"], "InstanceType": "c5.large"}
    world.account.answer("CreateFleet", {"Instances": [in_block]})
    blocked = await world.launched(types=("c5.large",), capacity_types=("reserved",))

    await world.cloud.relabel_unreserved()  # moto's instances are in no reservation
    assert list(patches) == [ordinary.name]
    assert patches[ordinary.name]["labels"]["karpenter.sh/capacity-type"] == "on-demand"
    for expected in ([], [blocked.name]):
        await world.cloud.notices.check_statuses()
        await handle_interruptions(world.context, world.cloud)
        assert deleted == expected
        world.wait(minutes=1)
    assert patches[blocked.name]["annotations"][DEADLINE] == timestamp(end - timedelta(minutes=30))
