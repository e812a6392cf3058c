"""Manifests of EC2NodeClasses and of the pools that name them."""

from tests.support.manifests import node_pool


def ec2_class(name="default", status=None, **spec):
    tagged = [{"tags": {"discovery": "blue"}}]
    usual = {
        "role": "nodes",
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": tagged,
        "securityGroupSelectorTerms": tagged,
    }
    return {
        "apiVersion": "karpenter.k8s.aws/v1",
        "kind": "EC2NodeClass",
        "metadata": {"name": name},
        "spec": {field: value for field, value in (usual | spec).items() if value is not None},
        "status": status or {},
    }


def ec2_ref(name="default"):
    return {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name}


def ec2_pool(name="default", node_class="default", **fields):
    return node_pool(name, template={"nodeClassRef": ec2_ref(node_class)}, **fields)
