from types import SimpleNamespace

import pytest
from botocore.awsrequest import AWSResponse

from services.cloud_gateway.aws.clients import AwsError
from shared.runtime.cloud import CloudError
from tests.support.aws import refusal


async def test_a_listing_is_whole_or_fails(account):
    aws = account.connect()
    first = {"Subnets": [{"SubnetId": "subnet-1"}], "NextToken": "more"}
    account.answer("DescribeSubnets", lambda asked: {"Subnets": [{"SubnetId": "subnet-2"}]})
    account.answer("DescribeSubnets", lambda asked: None if "NextToken" in asked else first)
    assert await aws.all(aws.ec2.describe_subnets, "Subnets[].SubnetId") == ["subnet-1", "subnet-2"]

    throttled = refusal("RequestLimitExceeded", 503)
    account.answer("DescribeSubnets", lambda asked: throttled if "NextToken" in asked else None)
    with pytest.raises(AwsError, match="DescribeSubnets: RequestLimitExceeded") as raised:
        await aws.all(aws.ec2.describe_subnets, "Subnets")
    assert raised.value.passing


async def test_an_observer_reads_but_neither_writes_nor_takes_messages(account):
    aws = account.connect(observe=True)
    assert (await aws.call(aws.eks.describe_cluster, name=account.cluster))["cluster"]["version"] == "1.33"
    assert set(account.images) >= {"x86_64", "arm64"}
    with pytest.raises(CloudError, match="observe mode"):
        await aws.call(aws.ec2.terminate_instances, InstanceIds=["i-1"])
    with pytest.raises(CloudError, match="observe mode"):
        await aws.call(aws.sqs.receive_message, QueueUrl=account.queue_url)


async def test_a_throttled_call_is_repeated_word_for_word_with_growing_pauses(account, monkeypatch):
    aws, sent, pauses = account.connect(), [], []
    body = b"<Response><Errors><Error><Code>RequestLimitExceeded</Code></Error></Errors></Response>"

    def throttle(request, **_):
        sent.append(request.body)
        return AWSResponse(request.url, 503, {}, SimpleNamespace(stream=lambda: [body]))

    aws.ec2.meta.events.register("before-send", throttle)
    monkeypatch.setattr("botocore.endpoint.time", SimpleNamespace(sleep=pauses.append))
    wanted = {"LaunchTemplateConfigs": [], "TargetCapacitySpecification": {"TotalTargetCapacity": 1}}
    with pytest.raises(AwsError, match="RequestLimitExceeded") as raised:
        await aws.call(aws.ec2.create_fleet, ClientToken="token", **wanted)
    assert raised.value.passing
    assert sent == [sent[0]] * 4
    assert all(0 < pause <= most for pause, most in zip(pauses, (1, 2, 4), strict=True))


async def test_a_request_that_botocore_refuses_is_a_fault_and_is_not_quoted(account):
    aws = account.connect()
    with pytest.raises(AwsError, match=r"refuses LaunchTemplateData\.UserData$") as raised:
        await aws.call(aws.ec2.create_launch_template, LaunchTemplateName="abc", LaunchTemplateData={"UserData": [1]})
    assert not raised.value.passing
