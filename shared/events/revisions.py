"""What is learned about a pool or a node class holds only until it is edited."""

from shared.events.types import Revision
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.meta import KubeObject
from shared.model.view import ClusterView


def revision_of(found: KubeObject | None) -> str:
    return f"{found.uid}.{found.metadata.generation}" if found else ""


def current_revision(view: ClusterView, subject: NodePool | NodeClaim) -> Revision:
    pool = subject if isinstance(subject, NodePool) else view.get(NodePool, subject.pool_name)
    return Revision(revision_of(pool), revision_of(view.node_class(subject.node_class_ref.name)))
