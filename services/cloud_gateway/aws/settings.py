"""Settings of the AWS provider, under Karpenter's names. boto3 finds the credentials itself."""

from typing import Annotated

from pydantic import Field
from pydantic_settings import BaseSettings

from shared.runtime.settings import Settings


class AwsSettings(BaseSettings):
    model_config = Settings.model_config

    # EKS's own rule. It also keeps wildcards out of the filters that find this cluster's instances.
    cluster_name: Annotated[str, Field(pattern=r"^[0-9A-Za-z][A-Za-z0-9_.-]*$", max_length=100)]
    aws_region: Annotated[str, Field(pattern=r"^[a-z]+(-[a-z]+)+-\d+$")]
    aws_endpoint_url: str | None = None  # for every AWS service
    cluster_endpoint: str = ""  # else from DescribeCluster
    cluster_ca_bundle: str = ""  # base64
    interruption_queue: str = ""
    vm_memory_overhead_percent: Annotated[float, Field(ge=0, lt=1)] = 0.075  # a share, whatever its name says
    reserved_enis: Annotated[int, Field(ge=0)] = 0
    isolated_vpc: bool = False
    disable_dry_run: bool = False
    eks_control_plane: bool = False
    observe: bool = False
