"""boto3, off the event loop. Retries, back-off and paging are botocore's own."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError
from botocore.model import OperationModel
from botocore.parsers import ResponseParserError

from services.cloud_gateway.aws.settings import AwsSettings
from shared.runtime.cloud import OBSERVING, CloudError

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client
    from types_boto3_eks import EKSClient
    from types_boto3_iam import IAMClient
    from types_boto3_pricing import PricingClient
    from types_boto3_sqs import SQSClient
    from types_boto3_ssm import SSMClient

P = ParamSpec("P")
T = TypeVar("T")

NO_ANSWER = "NoAnswer"
DENIED = frozenset({"UnauthorizedOperation", "AccessDenied", "AccessDeniedException", "AuthFailure"})
PASSING = frozenset(
    {NO_ANSWER, "RequestLimitExceeded", "Throttling", "ThrottlingException", "RequestThrottled"}
    | {"InternalError", "ServiceUnavailable", "Unavailable", "ExpiredToken", "ExpiredTokenException", "RequestExpired"}
)

_THREADS = 32
_FIELD = re.compile(r"^Invalid \w+ for parameter ([\w.\[\]]+),", re.MULTILINE)
_READS = ("Describe", "Get", "List")  # not ReceiveMessage, which hides messages from other readers
_PRICING_REGIONS = {"ap": "ap-south-1", "eu": "eu-central-1", "cn": "cn-northwest-1"}
_CONFIG = Config(
    retries={"mode": "standard", "total_max_attempts": 4},
    connect_timeout=5,
    read_timeout=30,  # above SQS's long poll
    max_pool_connections=_THREADS,
    user_agent_extra="joiner",
)


class AwsError(CloudError):
    """`code` is AWS's, or NO_ANSWER. A `passing` error says nothing about the request, which may even have worked."""

    def __init__(self, operation: str, code: str, detail: str, status: int = 0) -> None:
        self.code, self.detail, self.passing = code, detail, code in PASSING or status >= 500
        reason = "Unauthorized" if code in DENIED else ""
        super().__init__("failed", f"{operation}: {code}: {detail}", reason)


class Aws:
    """Use as `await aws.call(aws.ec2.describe_subnets, SubnetIds=[...])`. Failures are raised as `AwsError`."""

    def __init__(self, settings: AwsSettings, session: boto3.Session | None = None) -> None:
        self.settings = settings
        self._session = session or boto3.Session()
        self._threads = ThreadPoolExecutor(_THREADS, "aws")

    @cached_property
    def ec2(self) -> "EC2Client":
        return self._client("ec2")  # type: ignore[no-any-return]

    @cached_property
    def eks(self) -> "EKSClient":
        return self._client("eks")  # type: ignore[no-any-return]

    @cached_property
    def iam(self) -> "IAMClient":
        return self._client("iam")  # type: ignore[no-any-return]

    @cached_property
    def pricing(self) -> "PricingClient":
        region = _PRICING_REGIONS.get(self.settings.aws_region.partition("-")[0], "us-east-1")
        return self._client("pricing", region)  # type: ignore[no-any-return]

    @cached_property
    def sqs(self) -> "SQSClient":
        return self._client("sqs")  # type: ignore[no-any-return]

    @cached_property
    def ssm(self) -> "SSMClient":
        return self._client("ssm")  # type: ignore[no-any-return]

    async def call(self, method: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(method.__name__, partial(method, *args, **kwargs))

    async def all(self, method: Callable[P, object], path: str, /, *_: P.args, **kwargs: P.kwargs) -> list[Any]:
        """The items at a JMESPath, from every page. If any page fails, so does the whole."""
        pages = method.__self__.get_paginator(method.__name__).paginate(**kwargs)  # type: ignore[attr-defined]
        return await self._run(method.__name__, lambda: [item for item in pages.search(path) if item is not None])

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _run(self, name: str, work: Callable[[], T]) -> T:
        operation = name.title().replace("_", "")
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except ClientError as error:
            said, status = error.response.get("Error", {}), error.response.get("ResponseMetadata", {})
            code, detail = said.get("Code", ""), said.get("Message", "")
            raise AwsError(operation, code, detail, status.get("HTTPStatusCode", 0)) from error
        except ParamValidationError as error:  # its text quotes values, which may be user data
            fields = ", ".join(_FIELD.findall(str(error))) or "a field"
            raise AwsError(operation, "InvalidRequest", f"botocore refuses {fields}") from None
        except (BotoCoreError, ResponseParserError) as error:
            raise AwsError(operation, NO_ANSWER, str(error)[:300]) from error

    def _client(self, service: Any, region: str = "") -> Any:
        settings = self.settings
        client = self._session.client(
            service, region or settings.aws_region, endpoint_url=settings.aws_endpoint_url, config=_CONFIG
        )
        if settings.observe:
            client.meta.events.register("provide-client-params", _refuse_writes)
        return client


def _refuse_writes(model: OperationModel, **_: object) -> None:
    if not model.name.startswith(_READS):
        raise CloudError("failed", OBSERVING)
