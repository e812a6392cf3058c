"""The tags that say whose a resource is. Karpenter's IAM policy makes every write conditional on them."""

from collections.abc import Mapping
from typing import Any

from shared.model import ec2_names, names
from shared.model.meta import Labels

CLUSTER_NAME = "eks:eks-cluster-name"
CLUSTER_PREFIX = "kubernetes.io/cluster/"
NODE_CLAIM = "karpenter.sh/nodeclaim"
CLAIM_UID = "joiner.sh/nodeclaim-uid"  # Karpenter's instances have none


def of_cluster(cluster: str) -> Labels:
    return {CLUSTER_PREFIX + cluster: "owned", CLUSTER_NAME: cluster}


def of_launch(cluster: str, class_name: str, pool_name: str) -> Labels:
    return of_cluster(cluster) | {ec2_names.NODE_CLASS: class_name, names.NODEPOOL: pool_name}


def owning_class(resource: Mapping[str, Any], cluster: str) -> str | None:
    """The name of the class that it was made for, if its tags prove that it is this cluster's."""
    found = read(resource)
    return found.get(ec2_names.NODE_CLASS) if of_cluster(cluster).items() <= found.items() else None


def read(resource: Mapping[str, Any]) -> Labels:
    return {each["Key"]: each.get("Value", "") for each in resource.get("Tags", ())}


def listed(tags: Mapping[str, str]) -> list[Any]:
    return [{"Key": key, "Value": value} for key, value in sorted(tags.items())]


def specifications(tags: Mapping[str, str], *resource_types: str) -> list[Any]:
    return [{"ResourceType": each, "Tags": listed(tags)} for each in resource_types]
