"""What a node must know of the cluster that it joins."""

import base64
import re
from http import HTTPStatus

import msgspec

from services.cloud_gateway.aws.classes.problems import ClassProblem
from services.cloud_gateway.aws.classes.user_data.bootstrap import Cluster
from services.cloud_gateway.aws.clients import Aws, AwsError
from shared.model.meta import Json
from shared.runtime.kube import Kube, KubeError

_KUBE_DNS = "/api/v1/namespaces/kube-system/services/kube-dns"


async def find_cluster(aws: Aws, kube: Kube, family: str) -> Cluster:
    """EKS is asked only for what the settings do not give, so other clusters work too."""
    settings = aws.settings
    if family == "Custom":  # its user data says all that
        return Cluster(settings.cluster_name, "", "", dns_ip=await _dns_ip(kube))
    complete = settings.cluster_endpoint and settings.cluster_ca_bundle and family != "AL2023"
    described = {} if complete else await _described(aws)
    network = described.get("kubernetesNetworkConfig", {})
    endpoint = settings.cluster_endpoint or described.get("endpoint", "")
    bundle = settings.cluster_ca_bundle or described.get("certificateAuthority", {}).get("data", "")
    cidr = network.get("serviceIpv6Cidr") or network.get("serviceIpv4Cidr") or ""
    if not (endpoint and bundle and (cidr or family != "AL2023")):
        raise ClassProblem("ClusterNotResolved", "EKS gives no endpoint, CA bundle or service CIDR for the cluster")
    return Cluster(settings.cluster_name, endpoint, _on_one_line(bundle), cidr, await _dns_ip(kube))


async def kubernetes_version(aws: Aws, kube: Kube) -> str:
    """Such as 1.33."""
    if aws.settings.eks_control_plane:
        return str((await _described(aws))["version"])
    version = msgspec.json.decode(await kube.request("GET", "/version"))
    return f"{version['major']}.{re.sub('[^0-9]', '', version['minor'])}"  # EKS says "33+"


async def _described(aws: Aws) -> Json:
    try:
        return dict((await aws.call(aws.eks.describe_cluster, name=aws.settings.cluster_name))["cluster"])
    except AwsError as error:
        if error.code != "ResourceNotFoundException":
            raise
        message = (
            f"EKS has no cluster {aws.settings.cluster_name}. Check CLUSTER_NAME; "
            "outside EKS, set CLUSTER_ENDPOINT and CLUSTER_CA_BUNDLE, and use Bottlerocket or Custom"
        )
        raise ClassProblem("ClusterNotResolved", message) from error


async def _dns_ip(kube: Kube) -> str:
    try:
        address = str(msgspec.json.decode(await kube.request("GET", _KUBE_DNS))["spec"].get("clusterIP", ""))
    except KubeError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return ""
    return "" if address == "None" else address


def _on_one_line(bundle: str) -> str:
    """It is in the class hash, where a line break must not count."""
    try:
        return base64.b64encode(base64.b64decode("".join(bundle.split()), validate=True)).decode()
    except ValueError:
        raise ClassProblem("ClusterNotResolved", "the cluster's CA bundle (CLUSTER_CA_BUNDLE) is not base64") from None
