"""What the fleet costs now, and what it cost before."""

import math
from collections.abc import Iterator
from datetime import UTC, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from msgspec.structs import asdict
from pydantic import BaseModel, ConfigDict, Field

from services.api import cost_hours
from services.api import history_schemas as schemas
from services.api.cost_series import Series
from services.api.queries import Moment, bad_parameter
from services.api.sources import GivenSources
from services.api.spreadsheets import ALSO_CSV, csv_response
from shared.model.durations import parse_duration

MOST_POINTS, _USUAL_POINTS = 1000, 300
_USUAL_STEPS = (1, 10, 30, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86400)
_LONGEST_STEP = timedelta(days=366)
_LONGEST_FINE_RANGE = timedelta(hours=49)  # a longer one is read by the hour

router = APIRouter()


class CostQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal["json", "csv"] = "json"


class HistoryQuery(CostQuery):
    since: Moment | None = Field(None, description="A day before `until`, by default.")
    until: Moment | None = Field(None, description="Now, by default.")
    step: str | None = Field(None, max_length=32, description="Seconds, or a duration such as `5m` or `24h`.")
    by: schemas.CostGrouping = "pool"


@router.get("/cost", response_model=schemas.Cost, responses=ALSO_CSV)
async def get_cost(query: Annotated[CostQuery, Query()], sources: GivenSources) -> schemas.Cost | Response:
    """What the nodes cost now, by pool and by namespace, beside the least that their pods could cost."""
    catalog = await sources.catalog()
    costs = await sources.meter.costs(sources.fleet(), catalog)
    pools = sorted(costs.pools.items(), key=lambda each: (-each[1].usd_per_hour, each[0]))
    namespaces = sorted(costs.namespaces.items(), key=lambda each: (-each[1], each[0]))
    cost = schemas.Cost(
        at=sources.now(),
        unpriced_nodes=costs.unpriced_nodes,
        floor_usd_per_hour=costs.floor_usd_per_hour,
        pools=[schemas.PoolCost(name=name, **asdict(spend)) for name, spend in pools],
        namespaces=[schemas.NamespaceCost(name=name, usd_per_hour=usd) for name, usd in namespaces],
        **asdict(costs.total),
    )
    if query.format == "json":
        return cost
    groups = [("pool", each.name, each.usd_per_hour) for each in cost.pools]
    groups += [("namespace", each.name, each.usd_per_hour) for each in cost.namespaces]
    return csv_response("cost", ("kind", "name", "usd_per_hour"), [*_totals(cost), *groups])


@router.get("/cost/history", response_model=schemas.CostHistory, responses=ALSO_CSV)
async def get_cost_history(
    query: Annotated[HistoryQuery, Query()], sources: GivenSources
) -> schemas.CostHistory | Response:
    """Cost over time, in equal steps from `since`. A range of over 49 hours goes by whole hours of UTC."""
    until = (query.until or sources.now()).astimezone(UTC)
    since = (query.since or until - timedelta(days=1)).astimezone(UTC)
    if since >= until:
        raise bad_parameter("since", "it must be before `until`, which is now by default")
    if by_hours := until - since > _LONGEST_FINE_RANGE:
        since = cost_hours.hour_of(since)
        await sources.read_models.catch_up()
    step, end = _step(query.step, (until - since).total_seconds(), 3600 if by_hours else 1), min(until, sources.now())
    series = Series(since, end, timedelta(seconds=step))
    await cost_hours.feed(series, sources.database, since, end, by_hours=by_hours)
    points = series.points(query.by)
    if query.format == "json":
        usd = round(sum(each.usd for each in points), 6)
        return schemas.CostHistory(since=since, until=until, step_seconds=step, by=query.by, usd=usd, points=points)
    rows = (
        (point.at, point.seconds, kind, name, rate, None if rate is None else rate * point.seconds / 3600)
        for point in points
        for kind, name, rate in (*_totals(point), *((query.by, *each) for each in point.groups.items()))
    )
    return csv_response("cost-history", ("at", "seconds", "kind", "name", "usd_per_hour", "usd"), rows)


def _totals(cost: schemas.Cost | schemas.CostPoint) -> Iterator[tuple[str, str, float | None]]:
    yield "total", "", cost.usd_per_hour
    yield "floor", "", cost.floor_usd_per_hour
    yield "idle", "", cost.idle_usd_per_hour
    yield "daemons", "", cost.daemon_usd_per_hour


def _step(given: str | None, span_seconds: float, unit_seconds: int) -> int:
    if given is None:
        least = max(span_seconds / _USUAL_POINTS, unit_seconds)
        return next((each for each in _USUAL_STEPS if each >= least), math.ceil(least / 86400) * 86400)
    try:
        step = parse_duration(f"{given}s" if given.isdecimal() else given)
    except ValueError as error:
        raise bad_parameter("step", str(error)) from error
    if step.microseconds or not timedelta(0) < step <= _LONGEST_STEP:
        raise bad_parameter("step", "it must be whole seconds, from one second to a year")
    if step.total_seconds() % unit_seconds:
        raise bad_parameter("step", "it must be whole hours, as the range is longer than 49 hours")
    if step.total_seconds() < (least := math.ceil(span_seconds / MOST_POINTS / unit_seconds) * unit_seconds):
        raise bad_parameter("step", f"it gives more than {MOST_POINTS} points; this range needs {least}s or more")
    return int(step.total_seconds())
