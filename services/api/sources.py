"""All that the endpoints answer from."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from services.api.read_models import ReadModels
from shared.capacity.market import MarketReader
from shared.capacity.settings import PlannerSettings
from shared.events.database import Database
from shared.events.fleet import Machine, fleet
from shared.events.fold import Fold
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
