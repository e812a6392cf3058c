"""Puts the endpoints together."""

from http import HTTPStatus
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import JSONResponse

from services.api import decisions, fleet_views, schemas
from services.api.access import Guard
from services.api.sources import Sources
from shared.events.database import HistoryLostError, StoreUnavailableError

_ROUTERS = (
    decisions.router,
    fleet_views.router,
)


def create_app(sources: Sources, guard: Guard) -> FastAPI:
    guarded = APIRouter(
        prefix="/api/v1",
        dependencies=[Depends(guard)],
        responses={401: {"model": schemas.Problem}, 503: {"model": schemas.Problem}},
    )
    for router in _ROUTERS:
        guarded.include_router(router)

    async def unavailable(_: Request, __: Exception) -> JSONResponse:
        return JSONResponse({"detail": "the event log is unavailable"}, HTTPStatus.SERVICE_UNAVAILABLE)

    # The interactive pages are off, since they load their scripts from a CDN.
    app = FastAPI(title="Joiner", version=version("joiner"), docs_url=None, redoc_url=None)
    app.state.sources = sources
    app.include_router(guarded)
    for error in (StoreUnavailableError, HistoryLostError):
        app.add_exception_handler(error, unavailable)
    return app
