"""The REST app, called in this process."""

import asyncio
from functools import partial
from types import SimpleNamespace

import httpx

from services.api.access import token_guard
from services.api.app import create_app
from services.api.main import ApiSettings
from services.api.projections import PROJECTIONS
from services.api.read_models import ReadModels
from services.api.sources import Sources
from shared.capacity.market import Market
from shared.events.admission import Input
from shared.runtime.karpenter_watch import KarpenterWatch

TOKEN = "a-token-with-ünïcode"


def sources_of(database, fold, view, now, catalog=None):
    feed = SimpleNamespace(view=view, is_fresh=lambda: view.is_fresh(now()), karpenter=KarpenterWatch(view))
    latest = catalog and Market("", catalog, Input.of(catalog), ())
    market = SimpleNamespace(latest=latest, read=partial(asyncio.sleep, 0, latest))
    return Sources(ApiSettings.model_construct(), now, database, fold, ReadModels(database, PROJECTIONS), feed, market)


def client_of(sources, guard=None):
    transport = httpx.ASGITransport(create_app(sources, guard or token_guard(TOKEN)))
    headers = {"Authorization": f"Bearer {TOKEN}".encode()}
    return httpx.AsyncClient(transport=transport, base_url="http://api/api/v1", headers=headers)
