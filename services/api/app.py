"""Puts the endpoints together."""

from http import HTTPStatus
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import JSONResponse

from services.api import (
    advice,
    blocked_savings,
    costs,
    decisions,
    events,
    fleet_views,
    nodes,
    past_nodes,
    plans,
    replay,
    schemas,
    takeover,
    why_nodes,
    why_pods,
)
from services.api.access import Guard
from services.api.dashboard import add_dashboard
from services.api.sources import Sources
from shared.events.database import HistoryLostError, StoreUnavailableError

_ROUTERS = (
    advice.router,
    decisions.router,
    fleet_views.router,
    plans.router,
    nodes.router,
    costs.router,
    past_nodes.router,
    events.router,
    blocked_savings.router,
    replay.router,
    takeover.router,
    why_nodes.router,
    why_pods.router,
)


def create_app(sources: Sources, guard: Guard) -> FastAPI:
    guarded = APIRouter(
        prefix="/api/v1",
        dependencies=[Depends(guard)],
        responses={status: {"model": schemas.Problem} for status in (401, 403, 503)},
    )
    for router in _ROUTERS:
        guarded.include_router(router)

    async def unavailable(_: Request, __: Exception) -> JSONResponse:
        return JSONResponse({"detail": "the event log is unavailable"}, HTTPStatus.SERVICE_UNAVAILABLE)

    # The interactive pages are off, since they load their scripts from a CDN.
    app = FastAPI(title="Joiner", version=version("joiner"), docs_url=None, redoc_url=None)
    app.state.sources, app.state.plan_desk = sources, plans.Desk()
    app.include_router(guarded)
    add_dashboard(app)
    for error in (StoreUnavailableError, HistoryLostError):
        app.add_exception_handler(error, unavailable)
    return app
