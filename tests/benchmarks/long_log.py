"""Fills a database with a long past, quickly: one node's life, over and over under new names."""

from datetime import timedelta

import asyncpg
import msgspec
from msgspec.structs import replace

from services.api import cost_hours
from services.api.projections import PROJECTIONS
from services.api.read_models import ReadModels
from shared.events import types as ev
from shared.planning.causes import Cause, Subject
from tests.support.history import TABLES, costs_of
from tests.support.spine import NOW, PROVENANCE, PURCHASE, planned

LIFE_TIME = timedelta(minutes=1)
PDB = Cause("pdb", "PodDisruptionBudget shop/web allows no disruption", Subject("PodDisruptionBudget", "shop/web"))
_COLUMNS = ("position", "stream", "version", "type", "format", "at", "writer", "epoch", "gated", "closes", "data")


def name_of(number):
    return f"life{number:07}"


def launch_of(name):
    """Until the node is ready, and kept by a PDB."""
    pod, chosen = ev.WaitingPod(f"shop/{name}", name, name), ev.ChosenNode(name, "default", PURCHASE, (f"shop/{name}",))
    return [
        ev.ProvisioningDecided(f"make-{name}", PROVENANCE, (chosen,), (), 0.1),
        replace(planned(name), decision=f"make-{name}"),
        ev.PodsWaiting(name, "launching", (pod,), (), f"make-{name}"),
        ev.ClaimCreated(name, name),
        ev.LaunchRequested(name, name),
        ev.ClaimLaunched(name, name, PURCHASE),
        ev.ClaimRegistered(name, f"node-{name}"),
        ev.ClaimInitialized(name),
        ev.WaitEnded(name),
        ev.ClaimKept(name, "Underutilized", (PDB,)),
    ]


def _life_of(name):
    target, decision = ev.Target(name, name, f"node-{name}", "default", 0.25, pods=(f"shop/{name}",)), f"remove-{name}"
    return [
        *launch_of(name),
        ev.CostSampled(f"{name}-up", costs_of(3)),
        ev.ClaimHeld(name, NOW),
        ev.ClaimKept(name, "Underutilized", ()),
        ev.RemovalDecided(decision, PROVENANCE, "Underutilized", "its pod fits elsewhere", (target,)),
        ev.RemovalStarted(decision),
        ev.ClaimDeleting(name, "underutilized", "its pod fits elsewhere", decision),
        ev.PodEvicted(name, f"shop/{name}", forced=False),
        ev.ClaimClosed(name, "deleted"),
        ev.RemovalEnded(decision, "completed"),
        ev.CostSampled(f"{name}-down", costs_of(3)),
    ]


_FIRST = name_of(0)
_LIFE = _life_of(_FIRST)
LIFE_EVENTS = len(_LIFE)


def _rows(numbers, start):
    streams = [each.stream for each in _LIFE]
    template = [
        (index, each.stream, streams[: index + 1].count(each.stream), each, msgspec.json.encode(each).decode())
        for index, each in enumerate(_LIFE)
    ]
    for number in numbers:
        name = name_of(number)
        for index, stream, version, event, body in template:
            offset = number * LIFE_EVENTS + index
            at = start + offset * (LIFE_TIME / LIFE_EVENTS)
            head = offset + 1, stream.replace(_FIRST, name), version, type(event).__name__, ev.FORMAT_VERSION, at
            yield *head, "bench", 1, event.GATED, event.CLOSES, body.replace(_FIRST, name)


async def fill(database, url, lives, start):
    """The first life goes through the real projections, and its rows are copied for the others."""
    connection = await asyncpg.connect(url, server_settings={"synchronous_commit": "off"})
    await connection.copy_records_to_table("events", records=_rows([0], start), columns=_COLUMNS)
    await ReadModels(database, PROJECTIONS).catch_up()
    await connection.copy_records_to_table("events", records=_rows(range(1, lives), start), columns=_COLUMNS)
    for number in range(lives * LIFE_TIME // cost_hours.HOUR + 2):  # these rows belong to no one life
        await cost_hours.add_up(database, cost_hours.hour_of(start) + number * cost_hours.HOUR)
    for table in sorted(set(TABLES) - set(cost_hours.PROJECTION.tables)):
        described = await connection.prepare(f"SELECT * FROM {table}")
        columns = ", ".join(_shifted(each.name, each.type.name) for each in described.get_attributes())
        await connection.execute(
            f"INSERT INTO {table} SELECT {columns} FROM generate_series(1, {lives - 1}) n, {table}"
        )
    await connection.execute(
        """SELECT setval(pg_get_serial_sequence('events', 'position'), max(position)) FROM events;
        UPDATE projections SET (position, at) = (SELECT position, at FROM events ORDER BY position DESC LIMIT 1)"""
    )
    await connection.execute("VACUUM ANALYZE")  # as autovacuum would have, long since
    await connection.close()


def _shifted(column, kind):
    if kind in ("text", "text[]"):
        return f"replace({column}::text, '{_FIRST}', 'life' || lpad(n::text, 7, '0'))::{kind}"
    shift = {"int8": f"n * {LIFE_EVENTS}", "timestamptz": f"n * interval '{LIFE_TIME.seconds}s'"}.get(kind)
    return f"{column} + {shift}" if shift else column
