"""Settings that leave a pool Ready, and yet keep it from launching or removing nodes."""

from collections.abc import Iterator

from shared.capacity.settings import PlannerSettings
from shared.model.budgets import budget_errors
from shared.model.calm import AnnotationError, calm_of
from shared.model.catalog import Catalog
from shared.model.conditions import READY
from shared.model.karpenter import NodePool
from shared.planning.barren_pools import pools_without_types
from shared.planning.problem import PoolState, Problem


def mistakes_in(pool: NodePool, catalog: Catalog | None, settings: PlannerSettings) -> Iterator[str]:
    if pool.static and not settings.feature_gates.static_capacity:
        yield "it has replicas, and launches nothing without FEATURE_GATES=StaticCapacity=true"
    if catalog and _lists_types_for(pool, catalog) and pool.status.is_true(READY):  # else it may be unreadable
        alone = Problem((), (PoolState(pool),), min_values_policy=settings.min_values_policy)
        yield from (cause for _, cause in pools_without_types(alone, catalog))
    yield from budget_errors(pool.spec.disruption.budgets)
    try:
        calm_of(pool)
    except AnnotationError as error:
        yield str(error)


def _lists_types_for(pool: NodePool, catalog: Catalog) -> bool:
    """A catalog may be older than the pool's class, which is no fault of the pool's."""
    return bool(catalog.types) and (catalog.classes is None or pool.node_class_ref.name in catalog.classes)
