import pytest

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
