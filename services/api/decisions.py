"""The read model of decisions: one row each, to list and filter by. Their detail stays in the log."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, insert

from services.api import schemas
from shared.events import types as ev
from shared.events.database import Database
from shared.events.log import PAGE_SIZE, Cursor, EventLog

_MOST_NAMED = 3  # nodes in a summary
_LISTS = ("nodepools", "nodeclaims", "pods")
_DECISIONS = sa.table(
    "decisions",
    *map(sa.column, ("id", "kind", "status", "summary")),
    *(sa.column(name, sa.BigInteger) for name in ("position", "status_position")),
    *(sa.column(name, ARRAY(sa.Text)) for name in _LISTS),
    sa.column("at", sa.DateTime(timezone=True)),
    sa.column("usd_per_hour", sa.Double),
)
_SUMMARIES = sa.select(_DECISIONS.c.position, *(_DECISIONS.c[name] for name in schemas.DecisionSummary.model_fields))
_READ_CURSOR = sa.text("SELECT position, at FROM projections WHERE name = 'decisions'")
_SAVE_CURSOR = sa.text(
    """INSERT INTO projections VALUES ('decisions', :position, :at) ON CONFLICT (name)
    DO UPDATE SET position = excluded.position, at = excluded.at WHERE projections.position < excluded.position"""
)


@dataclass(frozen=True)
class DecisionFilter:
    kind: str | None = None
    status: str | None = None
    nodepool: str | None = None
    nodeclaim: str | None = None
    pod: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class Decisions:
    """Every write here can be repeated, in any order, so replicas need no leader and a crash needs no care."""

    def __init__(self, database: Database, log: EventLog) -> None:
        self._database, self._log = database, log
        self._projecting = asyncio.Lock()

    async def catch_up(self) -> None:
        async with self._projecting:
            while True:
                saved = await self._database.execute(_READ_CURSOR)
                page = await self._log.read_after(Cursor(*saved[0]) if saved else Cursor())
                if page:
                    await self._project(page)
                if len(page) < PAGE_SIZE:
                    return

    async def page(
        self, wanted: DecisionFilter, before: int | None, limit: int
    ) -> schemas.Page[schemas.DecisionSummary]:
        await self.catch_up()
        columns, query = _DECISIONS.c, _SUMMARIES.order_by(_DECISIONS.c.position.desc()).limit(limit + 1)
        for column, value in ((columns.kind, wanted.kind), (columns.status, wanted.status)):
            query = query if value is None else query.where(column == value)
        for name, member in zip(_LISTS, (wanted.nodepool, wanted.nodeclaim, wanted.pod), strict=True):
            query = query if member is None else query.where(columns[name].contains([member]))
        query = query.where(columns.at >= wanted.since) if wanted.since else query
        query = query.where(columns.at < wanted.until) if wanted.until else query
        rows = await self._database.execute(query if before is None else query.where(columns.position < before))
        return schemas.Page(
            items=[schemas.DecisionSummary.model_validate(row) for row in rows[:limit]],
            next_cursor=str(rows[limit - 1].position) if len(rows) > limit else None,
        )

    async def get(self, decision_id: str) -> schemas.Decision | None:
        await self.catch_up()
        rows = await self._database.execute(_SUMMARIES.where(_DECISIONS.c.id == decision_id))
        if not rows:
            return None
        first, *rest = await self._log.read_stream(ev.DecisionEvent(decision_id).stream)
        fields: dict[str, Any] = {**rows[0]._asdict(), "follow_ups": [_logged(each) for each in rest if each.event]}
        match first.event:
            case ev.ProvisioningDecided(provenance=provenance) as decided:
                fields |= {"nodes": decided.nodes, "unschedulable": decided.unschedulable}
                fields |= {"solve_seconds": decided.solve_seconds, "floor_usd_per_hour": decided.floor_usd_per_hour}
            case ev.RemovalDecided(provenance=provenance) as removal:
                fields |= {"reason": removal.reason, "removed": removal.targets, "nodes": removal.replacements}
            case _:
                return None
        return schemas.Decision.model_validate(fields | {"planner": provenance.planner, "inputs": provenance.inputs})

    async def _project(self, page: Sequence[ev.Recorded]) -> None:
        if rows := [row for each in page if (row := _row(each))]:
            await self._database.execute(insert(_DECISIONS).values(rows).on_conflict_do_nothing())
        for each in page:
            if isinstance(each.event, ev.RemovalStarted | ev.RemovalEnded):
                status = each.event.outcome if isinstance(each.event, ev.RemovalEnded) else "started"
                await self._database.execute(
                    sa.update(_DECISIONS)
                    .where(_DECISIONS.c.id == each.event.decision, _DECISIONS.c.status_position < each.position)
                    .values(status=status, status_position=each.position)
                )
        await self._database.execute(_SAVE_CURSOR, position=page[-1].position, at=page[-1].at)


def _row(recorded: ev.Recorded) -> dict[str, Any] | None:
    match recorded.event:
        case ev.ProvisioningDecided(decision=decision, nodes=nodes, unschedulable=unschedulable):
            placed = [pod for node in nodes for pod in node.pods]
            refused = [pod for group in unschedulable for pod in group.pods]
            asked = {refusal.nodepool for group in unschedulable for refusal in group.refusals}
            parts = [f"Launch {_count(len(nodes), 'node')} for {_count(len(placed), 'pod')}."] if nodes else []
            parts += [f"No pool can take {_count(len(refused), 'pod')}."] if refused else []
            fields = {
                "kind": "provision",
                "status": "committed",
                "summary": " ".join(parts),
                "usd_per_hour": round(sum(node.purchase.usd_per_hour for node in nodes), 6),
                "nodepools": sorted(({node.nodepool for node in nodes} | asked) - {""}),
                "nodeclaims": [node.claim for node in nodes],
                "pods": placed + refused,
            }
        case ev.RemovalDecided(decision=decision) as removal:
            fields = _removal_fields(removal)
        case _:
            return None
    position = recorded.position
    return {"id": decision, "position": position, "status_position": position, "at": recorded.at, **fields}


def _removal_fields(decided: ev.RemovalDecided) -> dict[str, Any]:
    old, new = decided.targets, decided.replacements
    prices, moved = [each.usd_per_hour for each in old], [pod for each in old for pod in each.pods]
    change = sum(each.purchase.usd_per_hour for each in new) - sum(filter(None, prices))
    nodes = ", ".join(each.node for each in old) if len(old) <= _MOST_NAMED else _count(len(old), "node")
    action = f"Replace {nodes} with {_count(len(new), 'node')}" if new else f"Remove {nodes}"
    moving = f", moving {_count(len(moved), 'pod')}" if moved else ""
    return {
        "kind": "remove",
        "status": "pending",
        "summary": f"{action}{moving} ({decided.reason}): {decided.message}.",
        "usd_per_hour": None if None in prices else round(change, 6),
        "nodepools": sorted({each.nodepool for each in old} | {each.nodepool for each in new}),
        "nodeclaims": [each.claim for each in old] + [each.claim for each in new],
        "pods": moved,
    }


def _logged(recorded: ev.Recorded) -> schemas.LoggedEvent:
    data = msgspec.to_builtins(recorded.event)
    return schemas.LoggedEvent(at=recorded.at, type=data.pop("type"), writer=recorded.writer, data=data)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
