"""What the input's nodes take from a ClusterPolicy's cap."""

from collections.abc import Iterable

from shared.capacity.charges import Charges
from shared.events.fleet import Machine
from shared.model import names
from shared.model.catalog import Catalog
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim, NodeClaimSpec, NodeClaimStatus, NodeClassRef
from shared.model.policy import USD_PER_HOUR
from shared.model.quantities import Resources
from shared.planning.problem import CapState


def cap_of(limits: Resources, nodes: Iterable[Node], catalog: Catalog) -> tuple[CapState | None, list[str]]:
    """Also returns the nodes whose price matters, and is not in the catalog."""
    if not limits:
        return None, []
    charges, machines = Charges(catalog), [_machine(node) for node in nodes if names.NODEPOOL in node.labels]
    unpriced = [each.name for each in machines if USD_PER_HOUR in limits and charges.price(each) is None]
    return charges.against(limits, machines), unpriced


def _machine(node: Node) -> Machine:
    status = NodeClaimStatus(provider_id=node.name, capacity=node.status.capacity or node.status.allocatable)
    claim = NodeClaim(metadata=node.metadata, spec=NodeClaimSpec(NodeClassRef("", "", ""), ()), status=status)
    return Machine(claim, None, node, in_removal=False)
