"""Reads the cost samples, and keeps the read model that adds up each hour's, so that a long range is cheap."""

from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime, timedelta

import msgspec
import sqlalchemy as sa

from services.api.cost_series import Series, Stretch
from services.api.read_models import Projection
from shared.events import types as ev
from shared.events.database import Database
from shared.events.log import EventLog

HOUR = timedelta(hours=1)
_AT_ONCE = 100  # in pages, so that a long range holds up neither Postgres nor other requests
_SAMPLE = ev.CostSampled.__name__
_UPSERT = sa.text(
    """INSERT INTO cost_hours VALUES (:hour, :stream, :position, :stretch) ON CONFLICT (hour) DO UPDATE
    SET (stream, position, stretch) = (excluded.stream, excluded.position, excluded.stretch)
    WHERE cost_hours.position < excluded.position"""
)
_HOURS = sa.text("SELECT hour, stretch FROM cost_hours WHERE hour >= :since AND hour < :until ORDER BY hour LIMIT :n")

_decoder = msgspec.json.Decoder(Stretch)


def hour_of(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)


async def samples(log: EventLog, since: datetime, until: datetime) -> AsyncIterator[ev.Recorded]:
    after, end = await log.position_at(since) - 1, await log.position_at(until)
    while page := await log.find(type_name=_SAMPLE, after=after, before=end, limit=_AT_ONCE):
        for each in page:
            yield each
        after = page[-1].position


async def feed(series: Series, database: Database, since: datetime, until: datetime, *, by_hours: bool) -> None:
    """`by_hours` is for a series whose steps are whole hours of the clock."""
    log = EventLog(database)
    # Asked first, since a recorder that returns after a break records the break before it vouches again.
    vouched_until = await log.vouched_until(ev.CostSampled)
    for each in await log.find(type_name=_SAMPLE, before=await log.position_at(since), newest_first=True, limit=1):
        _add(series, each)
    if by_hours:
        while rows := await database.execute(_HOURS, since=since, until=hour_of(until), n=_AT_ONCE):
            for row in rows:
                series.add(_decoder.decode(row.stretch))
            since = rows[-1].hour + HOUR
    async for each in samples(log, since, until):
        _add(series, each)
    for each in await log.find(type_name=_SAMPLE, after=await log.position_at(until) - 1, limit=1):
        _add(series, each)  # it may tell of a break that began within the range
    series.hold_until(vouched_until or until)


def _add(series: Series, sample: ev.Recorded) -> None:
    if isinstance(sample.event, ev.CostSampled):
        series.add(Stretch(sample.at, sample.at, sample.event.costs, sample.event.unwatched_since))


async def add_up(database: Database, hour: datetime) -> None:
    """From all of its samples, so the order of the writes does not matter."""
    found = [
        (each, each.event)
        async for each in samples(EventLog(database), hour, hour + HOUR)
        if isinstance(each.event, ev.CostSampled) and hour_of(each.at) == hour  # a clock may be set back
    ]
    if found:
        series, (first, opening), (last, closing) = Series(hour, hour + HOUR, HOUR), found[0], found[-1]
        for each, _ in found:
            _add(series, each)
        stretch = msgspec.json.encode(
            Stretch(first.at, last.at, closing.costs, opening.unwatched_since, series.steps[0])
        )
        await database.execute(_UPSERT, hour=hour, stream=last.stream, position=last.position, stretch=stretch)


async def _project(database: Database, page: Sequence[ev.Recorded]) -> None:
    for hour in sorted({hour_of(each.at) for each in page if isinstance(each.event, ev.CostSampled)}):
        await add_up(database, hour)


PROJECTION = Projection(("cost_hours",), _project)
