"""The read model of decisions: one row each, to list and filter by. Their detail stays in the log."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Path, Query
from pydantic import Field
from sqlalchemy.dialects.postgresql import ARRAY, insert

from services.api import schemas
from services.api.mentions import MENTIONS
from services.api.queries import NAME, Moment, Name, PagingByPosition
from services.api.read_models import Projection
from services.api.sources import GivenSources
from services.api.wording import logged
from shared.events import types as ev
from shared.events.database import Database
from shared.manifests.wording import counted

_MOST_NAMED = 3  # nodes in a summary
_LISTS = ("nodepools", "nodeclaims")
_DECISIONS = sa.table(
    "decisions",
    *map(sa.column, ("id", "stream", "kind", "status", "summary")),
    *(sa.column(name, sa.BigInteger) for name in ("position", "status_position")),
    *(sa.column(name, ARRAY(sa.Text)) for name in _LISTS),
    sa.column("at", sa.DateTime(timezone=True)),
    sa.column("usd_per_hour", sa.Double),
)
_SUMMARIES = sa.select(_DECISIONS.c.position, *(_DECISIONS.c[name] for name in schemas.DecisionSummary.model_fields))

router = APIRouter()


class DecisionQuery(PagingByPosition):
    kind: schemas.DecisionKind | None = None
    status: schemas.DecisionStatus | None = None
    nodepool: Name | None = None
    nodeclaim: Name | None = None
    pod: Name | None = Field(
        None,
        description="`namespace/name`, or a name in `default`, of a pod that was given a new node, refused or moved.",
    )
    since: Moment | None = None
    until: Moment | None = None


@router.get("/decisions")
async def list_decisions(
    wanted: Annotated[DecisionQuery, Query()], sources: GivenSources
) -> schemas.Page[schemas.DecisionSummary]:
    """What Joiner has decided, newest first."""
    await sources.read_models.catch_up()
    rows, limit = await sources.database.execute(_matching(wanted).limit(wanted.limit + 1)), wanted.limit
    return schemas.Page(
        items=[schemas.DecisionSummary.model_validate(row) for row in rows[:limit]],
        next_cursor=str(rows[limit - 1].position) if len(rows) > limit else None,
    )


def _matching(wanted: DecisionQuery) -> sa.Select[Any]:
    """Newest first. It walks the index of the narrowest filter, so its time does not grow with the table."""
    columns, query = _DECISIONS.c, _SUMMARIES
    if wanted.kind and wanted.status and (wanted.kind == "provision") != (wanted.status == "committed"):
        return query.where(sa.false())  # Postgres would read every row to find that out
    for column, value in ((columns.kind, wanted.kind), (columns.status, wanted.status)):
        # Inline, or a cached plan for a common value would scan the table for a rare one.
        query = query.where(column == sa.literal(value, literal_execute=True)) if value else query
    query = query.where(columns.at >= wanted.since) if wanted.since else query
    query = query.where(columns.at < wanted.until) if wanted.until else query

    pod = f"default/{wanted.pod}" if wanted.pod and "/" not in wanted.pod else wanted.pod
    given = (("pod", pod), ("nodeclaim", wanted.nodeclaim), ("nodepool", wanted.nodepool))
    names = [(topic, name) for topic, name in given if name]
    rare_status = wanted.status not in (None, "committed", "completed")
    lead = names.pop(0) if wanted.pod or wanted.nodeclaim or (wanted.nodepool and not rare_status) else None
    for topic, name in names:
        other = MENTIONS.alias()
        same = other.c.topic == topic, other.c.name == name, other.c.position == columns.position
        query = query.where(sa.select(sa.true()).where(*same).scalar_subquery().is_not(None))
    position = MENTIONS.c.position if lead else columns.position
    if lead:
        # The limit keeps Postgres from turning the look-up into a join that reads every decision.
        found = query.where(columns.position == position).correlate(MENTIONS).limit(1).lateral()
        query = sa.select(found).select_from(MENTIONS.join(found, sa.true()))
        query = query.where(MENTIONS.c.topic == lead[0], MENTIONS.c.name == lead[1])

    times = _DECISIONS.alias()  # positions and times grow together, so a time bounds the walk
    edge = sa.select(times.c.position).limit(1)
    if wanted.since:
        first = edge.where(times.c.at >= wanted.since).order_by(times.c.at, times.c.position)
        query = query.where(position >= first.scalar_subquery())
    if wanted.until:
        last = edge.where(times.c.at < wanted.until).order_by(times.c.at.desc(), times.c.position.desc())
        query = query.where(position <= last.scalar_subquery())
    query = query.where(position < int(wanted.cursor)) if wanted.cursor else query
    return query.order_by(position.desc())


@router.get("/decisions/{decision_id}", responses={404: {"model": schemas.Problem}})
async def get_decision(decision_id: Annotated[str, Path(**NAME)], sources: GivenSources) -> schemas.Decision:
    """One decision: what it chose for which pods, what it refused and why, and what came of it."""
    await sources.read_models.catch_up()
    rows = await sources.database.execute(_SUMMARIES.where(_DECISIONS.c.id == decision_id))
    if not rows:
        raise HTTPException(HTTPStatus.NOT_FOUND, "there is no such decision")
    first, *rest = await sources.fold.log.read_stream(ev.DecisionEvent(decision_id).stream)
    fields: dict[str, Any] = {**rows[0]._asdict(), "follow_ups": [logged(each) for each in rest if each.event]}
    match first.event:
        case ev.ProvisioningDecided(provenance=provenance) as decided:
            fields |= {"nodes": decided.nodes, "unschedulable": decided.unschedulable}
            fields |= {"solve_seconds": decided.solve_seconds, "floor_usd_per_hour": decided.floor_usd_per_hour}
        case ev.RemovalDecided(provenance=provenance) as removal:
            fields |= {"reason": removal.reason, "removed": removal.targets, "nodes": removal.replacements}
        case _:
            raise HTTPException(HTTPStatus.NOT_FOUND, "there is no such decision")
    return schemas.Decision.model_validate(fields | {"planner": provenance.planner, "inputs": provenance.inputs})


async def _project(database: Database, page: Sequence[ev.Recorded]) -> None:
    if rows := [row for each in page if (row := _row(each))]:
        await database.execute(insert(_DECISIONS).values(rows).on_conflict_do_nothing())
    for each in page:
        if isinstance(each.event, ev.RemovalStarted | ev.RemovalEnded):
            status = each.event.outcome if isinstance(each.event, ev.RemovalEnded) else "started"
            await database.execute(
                sa.update(_DECISIONS)
                .where(_DECISIONS.c.id == each.event.decision, _DECISIONS.c.status_position < each.position)
                .values(status=status, status_position=each.position)
            )


PROJECTION = Projection(("decisions",), _project)


def _row(recorded: ev.Recorded) -> dict[str, Any] | None:
    match recorded.event:
        case ev.ProvisioningDecided(decision=decision, nodes=nodes, unschedulable=unschedulable):
            placed = [pod for node in nodes for pod in node.pods]
            refused = [pod for group in unschedulable for pod in group.pods]
            asked = {refusal.nodepool for group in unschedulable for refusal in group.refusals}
            replicas = "vacancies" in recorded.event.provenance.inputs
            purpose = "a static pool" if replicas else counted(len(placed), "pod")
            parts = [f"Launch {counted(len(nodes), 'node')} for {purpose}."] if nodes else []
            parts += [f"No pool can take {counted(len(refused), 'pod')}."] if refused else []
            fields = {
                "kind": "provision",
                "status": "committed",
                "summary": " ".join(parts),
                "usd_per_hour": round(sum(node.purchase.usd_per_hour for node in nodes), 6),
                "nodepools": sorted(({node.nodepool for node in nodes} | asked) - {""}),
                "nodeclaims": [node.claim for node in nodes],
            }
        case ev.RemovalDecided(decision=decision) as removal:
            fields = _removal_fields(removal)
        case _:
            return None
    position = recorded.position
    return {
        "id": decision,
        "stream": recorded.stream,
        "position": position,
        "status_position": position,
        "at": recorded.at,
        **fields,
    }


def _removal_fields(decided: ev.RemovalDecided) -> dict[str, Any]:
    old, new = decided.targets, decided.replacements
    prices, moved = [each.usd_per_hour for each in old], [pod for each in old for pod in each.pods]
    change = sum(each.purchase.usd_per_hour for each in new) - sum(filter(None, prices))
    nodes = ", ".join(each.node for each in old) if len(old) <= _MOST_NAMED else counted(len(old), "node")
    action = f"Replace {nodes} with {counted(len(new), 'node')}" if new else f"Remove {nodes}"
    moving = f", moving {counted(len(moved), 'pod')}" if moved else ""
    return {
        "kind": "remove",
        "status": "pending",
        "summary": f"{action}{moving} ({decided.reason}): {decided.message}.",
        "usd_per_hour": None if None in prices else round(change, 6),
        "nodepools": sorted({each.nodepool for each in old} | {each.nodepool for each in new}),
        "nodeclaims": [each.claim for each in old] + [each.claim for each in new],
    }
