"""AWS for tests: moto's server on loopback, with dummy keys. The fixtures are `moto` and `account`.

    async def test_something(account):             # a VPC, role, cluster and queue of its own
        aws = account.connect(reserved_enis=1)     # the product's `Aws`; `account.env` configures a service
        account.answer("GetParameter", {"Parameter": {"Value": account.images["x86_64"]}})
        account.answer("CreateFleet", refusal("RequestLimitExceeded", 503), times=1)
        account.answer("DescribeImages", lambda request: None)  # None lets the call through to moto
        account.requests("CreateFleet")            # what the product sent
        account.client("ec2")                      # plain boto3, for the test's own calls

Answers pass through botocore's Stubber, which checks them against the service's model. `Stubber(aws.ec2)` works too.
Any call that Karpenter's IAM policy does not allow fails the test.
"""

import os
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import boto3
from botocore import xform_name
from botocore.stub import Stubber

from services.cloud_gateway.aws.clients import Aws
from services.cloud_gateway.aws.settings import AwsSettings
from tests.support.ports import reserve_port
from tests.support.waiting import eventually

REGION = "us-east-1"
ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
KEY = "testing"
DISCOVERY = "karpenter.sh/discovery"  # on the subnets and the security group, with the cluster's name

_ALLOWED = {
    "ec2": "CreateFleet RunInstances CreateLaunchTemplate DeleteLaunchTemplate CreateTags TerminateInstances "
    "DescribeCapacityReservations DescribeImages DescribeInstances DescribeInstanceStatus DescribeInstanceTypes "
    "DescribeInstanceTypeOfferings DescribeLaunchTemplates DescribePlacementGroups DescribeSecurityGroups "
    "DescribeSpotPriceHistory DescribeSubnets RebootInstances",
    "iam": "CreateInstanceProfile GetInstanceProfile TagInstanceProfile DeleteInstanceProfile ListInstanceProfiles "
    "AddRoleToInstanceProfile RemoveRoleFromInstanceProfile",
    "sqs": "GetQueueUrl ReceiveMessage DeleteMessage",
    "ssm": "GetParameter",
    "pricing": "GetProducts",
    "eks": "DescribeCluster",
}
KARPENTER_POLICY = {f"{service}:{action}" for service, actions in _ALLOWED.items() for action in actions.split()}


@dataclass(frozen=True)
class Refusal:
    code: str
    status: int
    message: str


def refusal(code, status=400, message="refused by the test"):
    return Refusal(code, status, message)


@cache
def _session():
    return boto3.Session(KEY, KEY, region_name=REGION)


@cache
def _client(url, service):
    return _session().client(service, endpoint_url=url)


@contextmanager
def moto_server():
    """Yields its URL."""
    port = reserve_port()
    script = Path(__file__).with_name("small_moto.py")
    command = [sys.executable, "-P", script, "-H", "127.0.0.1", "-p", str(port)]
    env = os.environ | {"AWS_EC2_METADATA_DISABLED": "true"}
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(partial(_listens, port), timeout=90)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@cache
def _images(url):
    """moto drops the architecture of an image that is registered, so these are two of its own."""
    images = _client(url, "ec2").describe_images(Owners=["amazon"])["Images"]
    return {each["Architecture"]: each["ImageId"] for each in images if each.get("Platform") != "windows"}


class Account:
    """One cluster's share of moto: `cluster`, `role`, `queue`, `subnets` by zone, `images` by architecture."""

    def __init__(self, url):
        self.url, self.calls, self._answers, self._connections = url, [], {}, []
        self.cluster = self.role = self.queue = f"test-{uuid.uuid4().hex[:8]}"
        self.images = _images(url)
        ec2 = self.client("ec2")
        self.vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        self.subnets = {zone: self.add_subnet(zone, f"10.0.{index}.0/24") for index, zone in enumerate(ZONES)}
        self.security_group = ec2.create_security_group(
            GroupName=self.cluster, Description="nodes", VpcId=self.vpc, TagSpecifications=self._tags("security-group")
        )["GroupId"]
        role = self.client("iam").create_role(RoleName=self.role, AssumeRolePolicyDocument="{}")["Role"]
        network = {"subnetIds": list(self.subnets.values())}
        self.client("eks").create_cluster(
            name=self.cluster, version="1.33", roleArn=role["Arn"], resourcesVpcConfig=network
        )
        self.queue_url = self.client("sqs").create_queue(QueueName=self.queue)["QueueUrl"]

    def client(self, service):
        return _client(self.url, service)

    def add_subnet(self, zone, cidr):
        return self.client("ec2").create_subnet(
            VpcId=self.vpc, CidrBlock=cidr, AvailabilityZone=zone, TagSpecifications=self._tags("subnet")
        )["Subnet"]["SubnetId"]

    @property
    def env(self):
        return {
            "CLOUD_PROVIDER": "aws",
            "CLUSTER_NAME": self.cluster,
            "INTERRUPTION_QUEUE": self.queue,
            "AWS_REGION": REGION,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": KEY,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def connect(self, **settings):
        given = {"cluster_name": self.cluster, "aws_region": REGION, "interruption_queue": self.queue} | settings
        self._connections.append(_WatchedAws(AwsSettings(**given, aws_endpoint_url=self.url), self))
        return self._connections[-1]

    def answer(self, operation, answer, times=None):
        """A response, a `refusal`, an exception, or a function from the request to one of them. The latest wins."""
        self._answers.setdefault(operation, []).insert(0, [answer, times])

    def requests(self, operation):
        return [request for action, request in self.calls if action.endswith(f":{operation}")]

    def close(self):
        for aws in self._connections:
            aws.close()
        assert {action for action, _ in self.calls} <= KARPENTER_POLICY

    def _tags(self, kind):
        return [{"ResourceType": kind, "Tags": [{"Key": DISCOVERY, "Value": self.cluster}]}]

    def _note(self, params, model, context, **_):
        context["request"] = params
        self.calls.append((f"{model.service_model.service_name}:{model.name}", params))

    def _intercept(self, client, model, context, **_):
        for entry in self._answers.get(model.name, []):
            answer, times = entry
            if times == 0 or (answer := answer(context["request"]) if callable(answer) else answer) is None:
                continue
            entry[1] = times and times - 1
            if isinstance(answer, Exception):
                raise answer
            stubber, method = Stubber(client), xform_name(model.name)
            if isinstance(answer, Refusal):
                stubber.add_client_error(method, answer.code, answer.message, answer.status)
            else:
                stubber.add_response(method, answer)
            return stubber._queue.pop()["response"]
        return None


class _WatchedAws(Aws):
    def __init__(self, settings, account):
        super().__init__(settings, _session())
        self._account = account

    def _client(self, service, region=""):
        client = super()._client(service, region)
        client.meta.events.register("before-parameter-build", self._account._note)
        client.meta.events.register("before-call", partial(self._account._intercept, client))
        return client
