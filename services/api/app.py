"""The REST endpoints."""

import secrets
from collections.abc import Callable, Iterable
from http import HTTPStatus
from importlib.metadata import version
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Path, Query, Request
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from services.api import schemas
from services.api.decisions import DecisionFilter, Decisions
from services.api.fleet_views import describe_claim, describe_pool, phase_of
from shared.events.database import HistoryLostError, StoreUnavailableError
from shared.events.fleet import Machine, by_pool, fleet
from shared.events.setbacks import standing_of
from shared.events.state import State
from shared.model import conditions
from shared.model.karpenter import NodePool
from shared.runtime.service import utc_now
from shared.runtime.view_feed import ViewFeed

Named = TypeVar("Named", Machine, NodePool)
T = TypeVar("T")

_NAME: dict[str, Any] = {"max_length": 320, "pattern": r"^[A-Za-z0-9._/-]+$"}
Name = Annotated[str, Field(**_NAME)]
Moment = Annotated[AwareDatetime, Field(ge="1970-01-01T00:00:00Z", lt="9999-01-01T00:00:00Z")]


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a mistyped filter must not pass for no filter

    limit: int = Field(100, ge=1, le=1000)
    cursor: Name | None = Field(None, description="`next_cursor` of the page before.")


class DecisionQuery(Paging):
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,18}$", description="`next_cursor` of the page before.")
    kind: schemas.DecisionKind | None = None
    status: schemas.DecisionStatus | None = None
    nodepool: Name | None = None
    nodeclaim: Name | None = None
    pod: Name | None = Field(None, description="`namespace/name` of a pod that was given a new node, refused or moved.")
    since: Moment | None = None
    until: Moment | None = None


class ClaimQuery(Paging):
    nodepool: Name | None = None
    phase: schemas.ClaimPhase | None = None


class PoolQuery(Paging):
    ready: bool | None = None


def create_app(token: str, decisions: Decisions, feed: ViewFeed, state: State) -> FastAPI:
    async def authenticate(given: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> None:
        sent = given.credentials.encode("latin-1")  # the bytes of the header, as they came
        if not secrets.compare_digest(sent, token.encode()):
            raise HTTPException(HTTPStatus.UNAUTHORIZED, "the token is wrong", {"WWW-Authenticate": "Bearer"})

    def current_fleet() -> list[Machine]:
        if not feed.is_fresh():
            raise HTTPException(
                HTTPStatus.SERVICE_UNAVAILABLE, "the view of the cluster is stale: is the watcher running?"
            )
        return fleet(feed.view, state)

    router = APIRouter(
        prefix="/api/v1",
        dependencies=[Depends(authenticate)],
        responses={401: {"model": schemas.Problem}, 503: {"model": schemas.Problem}},
    )

    @router.get("/decisions")
    async def list_decisions(query: Annotated[DecisionQuery, Query()]) -> schemas.Page[schemas.DecisionSummary]:
        """What Joiner has decided, newest first."""
        wanted = DecisionFilter(**query.model_dump(exclude={"limit", "cursor"}))
        return await decisions.page(wanted, int(query.cursor) if query.cursor else None, query.limit)

    @router.get("/decisions/{decision_id}", responses={404: {"model": schemas.Problem}})
    async def get_decision(decision_id: Annotated[str, Path(**_NAME)]) -> schemas.Decision:
        """One decision: what it chose for which pods, what it refused and why, and what came of it."""
        if decision := await decisions.get(decision_id):
            return decision
        raise HTTPException(HTTPStatus.NOT_FOUND, "there is no such decision")

    @router.get("/nodeclaims")
    async def list_nodeclaims(query: Annotated[ClaimQuery, Query()]) -> schemas.Page[schemas.NodeClaim]:
        """The claims that exist or are planned, by name."""
        matching = (
            each
            for each in current_fleet()
            if query.nodepool in (None, each.claim.pool_name) and query.phase in (None, phase_of(each))
        )
        return _page_by_name(matching, query, describe_claim)

    @router.get("/nodepools")
    async def list_nodepools(query: Annotated[PoolQuery, Query()]) -> schemas.Page[schemas.NodePool]:
        """The pools that Joiner manages, by name."""
        members = by_pool(current_fleet())
        matching = (
            pool
            for pool in feed.view.all(NodePool)
            if pool.node_class_ref.ours and query.ready in (None, pool.status.is_true(conditions.READY))
        )

        def describe(pool: NodePool) -> schemas.NodePool:
            now = utc_now()
            return describe_pool(pool, members[pool.name], standing_of(pool, feed.view, state, now), feed.view, now)

        return _page_by_name(matching, query, describe)

    async def unavailable(_: Request, __: Exception) -> JSONResponse:
        return JSONResponse({"detail": "the event log is unavailable"}, HTTPStatus.SERVICE_UNAVAILABLE)

    # The interactive pages are off, since they load their scripts from a CDN.
    app = FastAPI(title="Joiner", version=version("joiner"), docs_url=None, redoc_url=None)
    app.include_router(router)
    for error in (StoreUnavailableError, HistoryLostError):
        app.add_exception_handler(error, unavailable)
    return app


def _page_by_name(items: Iterable[Named], paging: Paging, describe: Callable[[Named], T]) -> schemas.Page[T]:
    rest = sorted((each for each in items if each.name > (paging.cursor or "")), key=lambda each: each.name)
    return schemas.Page(
        items=[describe(each) for each in rest[: paging.limit]],
        next_cursor=rest[paging.limit - 1].name if len(rest) > paging.limit else None,
    )
