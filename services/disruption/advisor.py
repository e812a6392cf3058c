"""Observe mode's one job: say what Joiner would do, whenever that changes."""

import asyncio
import uuid
from datetime import datetime, timedelta

import structlog

from services.disruption.dry_run import DryRun
from services.disruption.dry_world import DryWorld
from services.disruption.settings import DisruptionSettings
from shared.capacity.market import Market, MarketReader
from shared.capacity.sandbox import capture
from shared.events import types as ev
from shared.events.advice import standing_advice
from shared.events.state import State
from shared.runtime.context import Context
from shared.runtime.work_queue import periodic

_REST_FACTOR = 3
_GRACE = timedelta(minutes=2)  # for a restart, or a view that is briefly stale

logger = structlog.get_logger()


class Advisor:
    def __init__(self, context: Context, settings: DisruptionSettings, market: MarketReader) -> None:
        self._context, self._settings, self._market = context, settings, market
        self._rest_until = context.now()

    async def run(self) -> None:
        await periodic("advice", self.one_pass).run()

    async def one_pass(self) -> float:
        context, started = self._context, self._context.now()
        if wait := context.seconds_until(self._rest_until):
            return wait
        if not ((market := await self._market.read()) and context.feed.is_fresh()):
            return 1
        try:
            await self._advise(market, started)
        finally:  # a run that fails has cost as much, and must not be tried again at once
            took = context.now() - started
            self._rest_until = context.now() + max(self._settings.advice_interval, took * _REST_FACTOR)
        await context.fold.log.vouch(ev.AdviceGiven, self._rest_until + 2 * took + _GRACE)
        return context.seconds_until(self._rest_until)

    async def _advise(self, market: Market, started: datetime) -> None:
        context, settings = self._context, self._settings
        # What our own log may say of claims is from a time when we ran them.
        build = capture(context.view, State(), settings, market, started)
        advice = await DryRun(await asyncio.to_thread(lambda: DryWorld(build())), context, settings).advise()
        standing = await standing_advice(context.fold)
        if not (standing and standing[0].advice == advice):
            withdrawn = [ev.AdviceWithdrawn(standing[0].id)] if standing else []
            await context.gate.record(*withdrawn, ev.AdviceGiven(str(uuid.uuid4()), advice))
            logger.info("advised", usd_per_hour=advice.usd_per_hour_now, settled=advice.usd_per_hour_settled)
