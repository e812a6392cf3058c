"""Claims and pools as they are now: the view, joined with what the log knows."""

import asyncio
from datetime import datetime
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Query
from msgspec.structs import asdict

from services.api import schemas
from services.api.pool_mistakes import mistakes_in
from services.api.queries import Name, Paging, page_by_name
from services.api.sources import GivenSources
from shared.capacity.charges import Charges, prices_of
from shared.capacity.settings import PlannerSettings
from shared.events.fleet import Machine, by_pool, pool_usage
from shared.events.setbacks import Standing, standing_of
from shared.events.types import RemovalReason
from shared.model import conditions, names
from shared.model.catalog import Catalog
from shared.model.halts import why_halted, why_paused
from shared.model.karpenter import NodePool
from shared.model.meta import Status
from shared.model.quantities import format_resources
from shared.model.view import ClusterView
from shared.planning.columns import columns_of


def phase_of(machine: Machine) -> schemas.ClaimPhase:
    claim = machine.claim
    if machine.going:
        return "terminating" if machine.deleting else "disrupting"
    if not machine.launched:
        return "launching" if claim.uid else "planned"
    if not claim.status.is_true(conditions.REGISTERED):
        return "registering"
    if machine.down:
        return "not_ready"
    return "ready" if claim.initialized else "initializing"


def purchase_of(machine: Machine, charges: Charges) -> dict[str, Any]:
    """What is expected until the launch; from then on, what it is, at today's price."""
    history, labels = machine.history, machine.claim.labels
    purchase = history.purchase if history else None
    if not purchase and not machine.launched and history and history.expected:
        return asdict(history.expected.purchase)
    return {
        "instance_type": purchase.instance_type if purchase else labels.get(names.INSTANCE_TYPE),
        "zone": purchase.zone if purchase else labels.get(names.ZONE),
        "capacity_type": purchase.capacity_type if purchase else labels.get(names.CAPACITY_TYPE),
        "usd_per_hour": charges.price(machine),
    }


def describe_claim(machine: Machine, charges: Charges) -> schemas.NodeClaim:
    claim = machine.claim
    return schemas.NodeClaim(
        name=claim.name,
        nodepool=claim.pool_name,
        phase=phase_of(machine),
        node=claim.status.node_name or None,
        provider_id=claim.provider_id or None,
        created_at=claim.metadata.creation_timestamp,
        decision=claim.annotations.get(names.DECISION),
        conditions=_conditions(claim.status),
        **purchase_of(machine, charges),
    )


def describe_pool(
    pool: NodePool,
    members: list[Machine],
    standing: Standing,
    view: ClusterView,
    now: datetime,
    catalog: Catalog | None,
    settings: PlannerSettings,
) -> schemas.NodePool:
    used = pool_usage(pool, members)
    prices = filter(None, prices_of(members, catalog).values())
    return schemas.NodePool(
        name=pool.name,
        ready=pool.status.is_true(conditions.READY),
        weight=pool.spec.weight or 0,
        nodes=sum(not each.deleting for each in members),
        usd_per_hour=round(sum(prices), 6),
        usage={name: str(amount) for name, amount in format_resources(used).items()},
        limits={name: str(amount) for name, amount in pool.spec.limits.items()},
        mistakes=list(mistakes_in(pool, catalog, settings)),
        trouble=standing.trouble or None,
        backoff_until=standing.backoff_until,
        paused=bool(why_paused(view, pool)),
        halted={reason: why for reason in get_args(RemovalReason) if (why := why_halted(view, pool, reason, now))},
        conditions=_conditions(pool.status),
    )


def _conditions(status: Status) -> list[schemas.Condition]:
    return [schemas.Condition.model_validate(each) for each in status.conditions]


class ClaimQuery(Paging):
    nodepool: Name | None = None
    phase: schemas.ClaimPhase | None = None


class PoolQuery(Paging):
    ready: bool | None = None


router = APIRouter()


@router.get("/nodeclaims")
async def list_nodeclaims(
    query: Annotated[ClaimQuery, Query()], sources: GivenSources
) -> schemas.Page[schemas.NodeClaim]:
    """The claims that exist or are planned, by name."""
    charges = Charges(await sources.catalog())
    matching = (
        each
        for each in sources.fleet()
        if query.nodepool in (None, each.claim.pool_name) and query.phase in (None, phase_of(each))
    )
    return page_by_name(matching, query, lambda each: describe_claim(each, charges))


@router.get("/nodepools")
async def list_nodepools(query: Annotated[PoolQuery, Query()], sources: GivenSources) -> schemas.Page[schemas.NodePool]:
    """The pools that Joiner manages, by name."""
    if catalog := await sources.catalog():
        await asyncio.to_thread(columns_of, catalog)  # slow the first time
    members = by_pool(sources.fleet())
    matching = (
        pool for pool in sources.feed.view.own_pools() if query.ready in (None, pool.status.is_true(conditions.READY))
    )

    def describe(pool: NodePool) -> schemas.NodePool:
        now = sources.now()
        return describe_pool(
            pool,
            members[pool.name],
            standing_of(pool, sources.feed.view, sources.fold.state, now),
            sources.feed.view,
            now,
            catalog,
            sources.settings,
        )

    return page_by_name(matching, query, describe)
