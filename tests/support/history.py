"""A small priced cluster, and ways to look at a log's past."""

import msgspec
import sqlalchemy as sa

from services.api.projections import PROJECTIONS
from services.api.read_models import ReadModels
from shared.events import types as ev
from shared.model import names
from shared.model.catalog import Catalog, InstanceType, Offering
from shared.model.pods import PodRecord, PodShape
from tests.support import spine

GIB = 2**30
SIZE = {"cpu": 4000, "memory": 32 * GIB, "pods": 110}
PRICES = {"small": 0.4, "dear": 0.8}
LABELS = {"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux"}
CATALOG = Catalog(
    tuple(InstanceType(name, LABELS, SIZE, SIZE, (Offering("a", "on-demand", usd),)) for name, usd in PRICES.items())
)
TABLES = [table for each in PROJECTIONS for table in each.tables]


def priced_machine(name, instance_type="small", nodepool="default"):
    """A claim that Joiner did not launch, and its Node."""
    claim, node = spine.machine(name, nodepool)
    labels = claim.labels | {names.INSTANCE_TYPE: instance_type, names.ZONE: "a", names.CAPACITY_TYPE: "on-demand"}
    replace = msgspec.structs.replace
    status = replace(node.status, allocatable={"cpu": "4", "memory": "32Gi", "pods": "110"})
    return replace(claim, metadata=replace(claim.metadata, labels=labels)), replace(node, status=status)


def pod_on(node, namespace, name, cpus, **fields):
    """It takes `cpus` quarters of the node's CPU and of its memory."""
    shape = PodShape(namespace, {"cpu": int(1000 * cpus), "memory": int(8 * GIB * cpus), "pods": 1})
    return PodRecord(name, shape, f"{namespace}/{name}", node_name=node, **{"phase": "Running"} | fields)


def costs_of(usd_per_hour, namespace="shop", floor=None):
    spend = ev.Spend(1, usd_per_hour, usd_per_hour / 2, 0)
    return ev.Costs(spend, 0, floor, {"default": spend}, {namespace: usd_per_hour / 2})


async def read_model_rows(database):
    await ReadModels(database, PROJECTIONS).catch_up()
    select = "SELECT row::text FROM {} AS row ORDER BY 1"
    return {table: [row[0] for row in await database.execute(sa.text(select.format(table)))] for table in TABLES}


async def rows_built_afresh(database):
    await database.execute(sa.text(f"TRUNCATE projections, {', '.join(TABLES)}"))
    return await read_model_rows(database)


async def record_at(leader, database, moment, *events):
    """Appends, and then backdates the events and the writer's cursor."""
    before = leader.fold.cursor.position
    assert not await leader.propose(*events)
    await database.execute(sa.text("UPDATE events SET at = :at WHERE position > :p"), at=moment, p=before)
    leader.fold.cursor = type(leader.fold.cursor)(leader.fold.cursor.position, moment)
