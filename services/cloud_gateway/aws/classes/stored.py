"""Objects as the API server holds them, so that one that our models cannot read can still be told so."""

from typing import ClassVar

from shared.model.ec2 import EC2NodeClass, EC2NodeClassStatus
from shared.model.karpenter import NodeClaim, NodeClassRef
from shared.model.meta import Json, KubeObject, KubeValue


class StoredClass(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = EC2NodeClass.API_VERSION
    KIND: ClassVar[str] = EC2NodeClass.KIND
    PLURAL: ClassVar[str] = EC2NodeClass.PLURAL

    spec: Json = {}
    status: EC2NodeClassStatus = EC2NodeClassStatus()

    def __repr__(self) -> str:
        return f"StoredClass({self.name})"  # without the user data


class _ClaimSpec(KubeValue, frozen=True):
    node_class_ref: NodeClassRef


class StoredClaim(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = NodeClaim.API_VERSION
    KIND: ClassVar[str] = NodeClaim.KIND
    PLURAL: ClassVar[str] = NodeClaim.PLURAL

    spec: _ClaimSpec


def class_of(claim: NodeClaim | StoredClaim) -> str | None:
    """The name of its EC2NodeClass, if it has one."""
    reference = claim.spec.node_class_ref
    return reference.name if reference.kind == EC2NodeClass.KIND else None
