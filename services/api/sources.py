"""All that the endpoints answer from."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from services.api.read_models import ReadModels
from services.api.tail import Tail
from shared.capacity.costs import Meter
from shared.capacity.market import MarketReader
from shared.capacity.settings import PlannerSettings
from shared.events.database import Database
from shared.events.fleet import Machine, fleet
from shared.events.fold import Fold
from shared.model.catalog import Catalog
from shared.model.view import ClusterView
from shared.runtime.view_feed import ViewFeed


@dataclass(frozen=True)
class Sources:
    settings: PlannerSettings
    now: Callable[[], datetime]
    database: Database
    fold: Fold
    read_models: ReadModels
    feed: ViewFeed
    market: MarketReader

    @cached_property
    def meter(self) -> Meter:
        return Meter(self.feed.view)

    @cached_property
    def tail(self) -> Tail:
        return Tail(self.fold)

    async def catalog(self) -> Catalog | None:
        """The last one known, if the gateway is slow to answer."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(1 if self.market.latest else 5):
                await self.market.read()
        return self.market.latest.catalog if self.market.latest else None

    def fresh_view(self) -> ClusterView:
        if not self.feed.is_fresh():
            raise HTTPException(
                HTTPStatus.SERVICE_UNAVAILABLE, "the view of the cluster is stale: is the watcher running?"
            )
        return self.feed.view

    def fleet(self) -> list[Machine]:
        return fleet(self.fresh_view(), self.fold.state)


async def _sources(request: Request) -> Sources:
    sources: Sources = request.app.state.sources
    return sources


GivenSources = Annotated[Sources, Depends(_sources)]
