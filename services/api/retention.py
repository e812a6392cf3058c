"""Prunes the streams that were closed long ago, with their rows in the read models and their inputs."""

import asyncio
from datetime import timedelta

import sqlalchemy as sa
import structlog
from prometheus_client import Counter

from services.api.cost_hours import HOUR, hour_of, samples
from services.api.read_models import ReadModels
from shared.events import types as ev
from shared.events.database import Database
from shared.events.fold import Fold
from shared.runtime.work_queue import periodic

BATCH_STREAMS = 100  # appends wait for a batch
_SWEEP_SECONDS, _PAUSE_SECONDS = 600, 0.05

_LAST_EXPIRED = sa.text(
    "SELECT position FROM events WHERE at < now() - CAST(:age AS interval) ORDER BY at DESC LIMIT 1"
)
_CLOSINGS = sa.text(
    """SELECT position, stream FROM events WHERE closes AND position > :after AND position < :before
    AND at < now() - CAST(:age AS interval) ORDER BY position LIMIT :limit"""
)
_PRUNE = sa.text("SELECT prune_streams(:streams, :before, :tables)")

logger = structlog.get_logger()
_PRUNED = Counter("joiner_streams_pruned_total", "Closed streams that were pruned from the log")


class Retention:
    """Every replica may run it."""

    def __init__(self, database: Database, fold: Fold, read_models: ReadModels, age: timedelta) -> None:
        self._database, self._fold, self._read_models, self._age = database, fold, read_models, age

    async def run(self) -> None:
        async def sweep() -> float:
            if pruned := await self.prune():
                logger.info("pruned closed streams", streams=pruned)
            return _SWEEP_SECONDS

        await periodic("retention", sweep).run()

    async def prune(self) -> int:
        """Returns how many streams went."""
        expired = await self._database.execute(_LAST_EXPIRED, age=self._age)
        if not expired:
            return 0
        # That event stays. So a reader that has caught up at any time since then still finds its cursor.
        before, after, pruned = expired[0].position, 0, 0
        await self._read_models.catch_up()
        kept = await self._still_needed(before)
        while closings := await self._database.execute(
            _CLOSINGS, after=after, before=before, age=self._age, limit=BATCH_STREAMS
        ):
            after = closings[-1].position
            if streams := sorted({each.stream for each in closings} - kept):
                tables = self._read_models.tables
                [(count,)] = await self._database.execute(_PRUNE, streams=streams, before=before, tables=tables)
                if count is None:  # a rebuild, or another replica, is at work
                    break
                pruned += count
                _PRUNED.inc(count)
                await asyncio.sleep(_PAUSE_SECONDS)
        return pruned

    async def _still_needed(self, before: int) -> set[str]:
        """The decisions behind live nodes and waiting pods, and the cost sample that held when the kept time began."""
        await self._fold.catch_up()
        state = self._fold.state
        decisions = {each.decision for each in state.claims.values()} | {each.decision for each in state.notes.values()}
        log, kept = self._fold.log, {ev.DecisionEvent(each).stream for each in decisions}
        for sample in await log.find(type_name=ev.CostSampled.__name__, before=before + 1, newest_first=True, limit=1):
            hour = hour_of(sample.at)  # all of it, or its row could not be rebuilt
            kept |= {sample.stream, *[each.stream async for each in samples(log, hour, hour + HOUR)]}
        return kept
