"""What moto lacks: errors, idempotency, slow answers, eventual consistency and reservations."""

import asyncio
import threading

import pytest
from botocore.exceptions import ReadTimeoutError

from services.cloud_gateway.aws import launches
from shared.runtime.cloud import CloudError, InstanceRef
from tests.support.aws import ZONES, refusal
from tests.support.aws_fleet import CAPACITY_TYPE, TYPES, ZONE, market_of, no_capacity, overrides_of
from tests.support.aws_kubelets import instances_of, tags_of

NO_ANSWER = ReadTimeoutError(endpoint_url="http://127.0.0.1")
NOTHING_YET = {"Reservations": []}


async def failure_of(world, claim):
    with pytest.raises(CloudError) as raised:
        await world.cloud.launch(claim)
    return raised.value.kind, raised.value.reason


def keep_tokens(account, lose_answers=0):
    """EC2's idempotency, which moto ignores."""
    seen, lost = {}, [NO_ANSWER] * lose_answers

    def answer(request):
        token = request["ClientToken"]
        if token not in seen:
            reply = account.client("ec2").create_fleet(**request)
            seen[token] = request, {"Instances": reply["Instances"]}
        first, reply = seen[token]
        return refusal("IdempotentParameterMismatch") if first != request else lost.pop() if lost else reply

    account.answer("CreateFleet", answer)


async def test_an_instance_has_karpenters_tags_and_provider_id(world, account):
    claim = await world.launched(zones=("us-east-1c",))
    [(instance_id, instance)] = instances_of(account).items()
    assert claim.provider_id == f"aws:///us-east-1c/{instance_id}"
    assert claim.labels["topology.k8s.aws/zone-id"] == "id-us-east-1c"
    assert {
        f"kubernetes.io/cluster/{account.cluster}": "owned",
        "eks:eks-cluster-name": account.cluster,
        "karpenter.sh/nodepool": "pool",
        "karpenter.k8s.aws/ec2nodeclass": "default",
        "joiner.sh/nodeclaim-uid": claim.uid,
        "team": "a",
    }.items() <= tags_of(instance).items()


async def test_priorities_are_whole_numbers_in_order_of_price(world, account):
    await world.launched(types=("m5.xlarge", "c5.large", "m5.large"))
    ranks = {(each["InstanceType"], each["Priority"]) for each in overrides_of(account.requests("CreateFleet")[0])}
    assert ranks == {("c5.large", 0), ("m5.large", 1), ("m5.xlarge", 2)}


async def test_a_lost_answer_is_asked_for_again_in_the_very_same_words(world, account):
    keep_tokens(account, lose_answers=1)
    account.answer("DescribeInstances", NOTHING_YET)
    claim = world.claim()
    assert await failure_of(world, claim) == ("unavailable", "")
    world.cloud.shortages.offerings.add(("m5.large", "us-east-1a", "on-demand"))
    instance = await world.cloud.launch(claim)
    assert [instance.provider_id.rpartition("/")[2]] == list(instances_of(account))


@pytest.mark.parametrize("shows_up", [True, False])
async def test_a_successor_that_cannot_see_the_instance_yet_launches_no_second(world, account, shows_up):
    keep_tokens(account, lose_answers=1)
    claim = world.claim()
    await failure_of(world, claim)
    await world.restart()
    world.cloud.shortages.offerings.add(("m5.large", "us-east-1b", "on-demand"))  # so its request differs
    account.answer("DescribeInstances", NOTHING_YET, times=1 if shows_up else None)
    assert await failure_of(world, claim) == ("unavailable", "")
    world.wait(minutes=3)
    if shows_up:
        assert (await world.cloud.launch(claim)).provider_id.endswith(*instances_of(account))
    else:
        assert await failure_of(world, claim) == ("insufficient_capacity", "")
    assert len(instances_of(account)) == 1


async def test_a_slow_launch_outlives_its_caller_and_is_not_missed_by_a_termination(world, account, monkeypatch):
    monkeypatch.setattr(launches, "_PATIENCE_SECONDS", 0.01)
    claim, may_answer = world.claim(), threading.Event()
    account.answer("CreateFleet", lambda _: may_answer.wait(60) and None)
    while not account.requests("CreateFleet"):
        assert await failure_of(world, claim) == ("unavailable", "")
    assert await failure_of(world, claim) == ("unavailable", "")
    assert not await world.cloud.terminate(InstanceRef(claim_uid=claim.uid))
    may_answer.set()
    while not await world.cloud.terminate(InstanceRef(claim_uid=claim.uid)):
        await asyncio.sleep(0.01)
    assert (len(account.requests("CreateFleet")), len(instances_of(account, "terminated"))) == (1, 1)


async def test_errors_beside_an_instance_count_too(world, account):
    def partly(request):
        launched = account.client("ec2").create_fleet(**request)["Instances"]
        return {"Instances": launched, "Errors": no_capacity(request)["Errors"][-1:]}

    account.answer("CreateFleet", partly)
    await world.launched()
    last = overrides_of(account.requests("CreateFleet")[0])[-1]
    assert await world.cloud.sold_out() == [("m5.large", last["AvailabilityZone"], "on-demand")]


async def test_other_errors_are_named_and_sell_nothing_out(world, account):
    claim = world.claim()
    for answer, expected in [
        (refusal("RequestLimitExceeded", 503), ("unavailable", "")),
        (refusal("UnauthorizedOperation", 403), ("failed", "Unauthorized")),
        (refusal("InvalidParameterValue", 400, "Invalid IAM Instance Profile name"), ("unavailable", "")),
        (lambda asked: no_capacity(asked, "InternalError"), ("unavailable", "")),
        (lambda asked: no_capacity(asked, "InvalidAMIID.NotFound"), ("failed", "AMINotFound")),
        ({"Instances": [], "Errors": []}, ("failed", "")),
    ]:
        account.answer("CreateFleet", answer, times=1)
        assert await failure_of(world, claim) == expected
    assert not await world.cloud.sold_out()
    await world.cloud.launch(claim)
    # Only an answer with HTTP 200 proves that a token has bought nothing.
    tokens = [each["ClientToken"].removeprefix(claim.uid) for each in account.requests("CreateFleet")]
    assert tokens == ["-0", "-0", "-0", "-0", "-1", "-2", "-3"]


async def test_a_template_that_was_deleted_is_made_again(world, account):
    await world.launched()
    used = account.requests("CreateFleet")[0]["LaunchTemplateConfigs"][0]["LaunchTemplateSpecification"]
    account.client("ec2").delete_launch_template(LaunchTemplateName=used["LaunchTemplateName"])
    account.answer("CreateFleet", refusal("InvalidLaunchTemplateName.NotFoundException"), times=1)
    await world.launched()
    assert len(instances_of(account)) == 2


async def test_without_the_role_for_spot_all_of_it_is_sold_out(world, account):
    code = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"
    account.answer("CreateFleet", lambda asked: no_capacity(asked, code), times=1)
    claim = await world.launched(capacity_types=("spot", "on-demand"))
    assert claim.labels[CAPACITY_TYPE] == "on-demand"
    assert set(await world.cloud.sold_out()) == {(name, zone, "spot") for name in TYPES for zone in ZONES}
    assert set(world.notices) == {(claim.name, "SpotServiceLinkedRoleCreationFailure")}


async def test_subnets_that_are_short_of_addresses_are_avoided(world, account):
    tiny, spare = account.add_subnet("us-east-1b", "10.0.9.0/28"), account.add_subnet("us-east-1a", "10.0.8.0/25")
    roomy = account.subnets["us-east-1a"]
    zones = {roomy: "us-east-1a", spare: "us-east-1a", tiny: "us-east-1b"}
    world.set_class(
        subnets=[{"id": each, "zone": zone} for each, zone in zones.items()], free_addresses={spare: 120, tiny: 11}
    )
    await world.restart()
    account.answer("CreateFleet", lambda asked: no_capacity(asked, "InsufficientFreeAddressesInSubnet"), times=2)

    assert (await world.launched()).labels[ZONE] == "us-east-1b"
    tried = [[each["SubnetId"] for each in overrides_of(asked)] for asked in account.requests("CreateFleet")]
    assert tried == [[roomy], [spare], [tiny]]
    assert await failure_of(world, world.claim(types=("c5.large",), zones=ZONES[:1])) == ("insufficient_capacity", "")
    assert ("c5.large", "us-east-1a", "on-demand") in await world.cloud.sold_out()


async def test_reserved_goes_before_spot_before_on_demand(world, account):
    where = {"availabilityZone": "us-east-1a", "instanceType": "m5.large"}
    world.set_class(capacityReservations=[{"id": "cr-1", "ownerID": "1", "instanceMatchCriteria": "open", **where}])
    await world.restart()
    anything = ("reserved", "spot", "on-demand")
    first = await world.launched(capacity_types=anything)
    assert (first.labels[CAPACITY_TYPE], first.labels["karpenter.k8s.aws/capacity-reservation-id"]) == (
        "reserved",
        "cr-1",
    )

    account.answer("CreateFleet", no_capacity, times=1)
    account.answer("CreateFleet", lambda asked: no_capacity(asked, "ReservationCapacityExceeded"), times=1)
    assert (await world.launched(capacity_types=anything)).labels[CAPACITY_TYPE] == "on-demand"
    assert list(map(market_of, account.requests("CreateFleet"))) == ["on-demand", "on-demand", "spot", "on-demand"]
    assert ("m5.large", "us-east-1a", "reserved") in await world.cloud.sold_out()


async def test_plain_pods_are_offered_no_gpus_and_no_spot_dearer_than_on_demand(world, account):
    prices = {"m5.large": 0.04, "c5.large": 0.09, "g4dn.xlarge": 0.05}  # c5.large is 0.085 on demand
    world.cloud.prices.spot = {(name, "us-east-1a"): price for name, price in prices.items()}
    await world.launched(types=TYPES, capacity_types=("spot", "on-demand"))
    [asked] = account.requests("CreateFleet")
    assert (market_of(asked), [each["InstanceType"] for each in overrides_of(asked)]) == ("spot", ["m5.large"])
