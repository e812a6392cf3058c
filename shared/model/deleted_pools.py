"""The claims of a deleted NodePool are all deleted at once, but each waits for its turn to be drained."""

import msgspec

from shared.model import names
from shared.model.karpenter import Budget, Disruption, NodeClaim, NodePool
from shared.model.meta import OwnerReference
from shared.model.view import ClusterView

DEFAULT_BUDGETS = Disruption().budgets


def pool_reference(claim: NodeClaim) -> OwnerReference | None:
    return next((each for each in claim.metadata.owner_references if each.kind == NodePool.KIND), None)


def is_standing(pool: NodePool | None, reference: OwnerReference) -> bool:
    return pool is not None and pool.uid == reference.uid and not pool.deleting


def needs_turn(claim: NodeClaim) -> bool:
    """Whether it would have to wait if its pool were gone. An interruption's deadline lets it pass."""
    started = names.DRAIN_STARTED in claim.annotations or names.TERMINATION_TIMESTAMP in claim.annotations
    return claim.initialized and not started and pool_reference(claim) is not None


def awaits_turn(claim: NodeClaim, view: ClusterView) -> bool:
    if not (claim.deleting and needs_turn(claim) and (reference := pool_reference(claim))):
        return False
    return not is_standing(view.get(NodePool, reference.name), reference)


def general_budgets(pool: NodePool) -> tuple[Budget, ...]:
    """Those that name no reason. A pool that has none gets the default."""
    return tuple(each for each in pool.spec.disruption.budgets if each.reasons is None) or DEFAULT_BUDGETS


def noted_budgets(claim: NodeClaim) -> tuple[Budget, ...]:
    """A note that cannot be read allows nothing, as a budget does."""
    if (note := claim.annotations.get(names.POOL_BUDGETS)) is None:
        return DEFAULT_BUDGETS
    try:
        return msgspec.json.decode(note, type=tuple[Budget, ...])
    except msgspec.DecodeError:
        return (Budget("0"),)
