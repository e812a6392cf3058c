"""POST /plan: tries manifests against the live cluster, without acting."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus

from fastapi import APIRouter, HTTPException, Request
from pydantic import Field
from starlette.requests import ClientDisconnect

from services.api.schemas import Problem, Purchase, Schema
from services.api.sources import GivenSources
from services.api.what_if import what_if
from shared.capacity.sandbox import capture
from shared.manifests.documents import InputError
from shared.manifests.wording import printable

MOST_BODY_BYTES = 2 * 2**20
MOST_AT_ONCE = 4  # one is solved, while the others are read or wait
_BODY_SECONDS = 20
_LONGEST_DETAIL = 2000
_TOO_LARGE = f"the body is larger than the limit of {MOST_BODY_BYTES // 2**20} MiB"
_BODY = {
    "required": True,
    "description": "Kubernetes manifests as YAML or JSON: documents, a List or an array. At most 2 MiB.",
    "content": {
        "application/json": {"schema": {"anyOf": [{"type": "object"}, {"type": "array", "items": {"type": "object"}}]}},
        "application/yaml": {"schema": {"type": "string"}},
    },
}

router = APIRouter()


class PlannedNode(Purchase):
    nodepool: str
    pods: list[str]
    requests: dict[str, int] = Field(description="Of its pods and daemons. CPU is in thousandths, memory in bytes.")
    allocatable: dict[str, int]


class SeatedPods(Schema):
    name: str
    pods: list[str]


class RefusedPod(Schema):
    pod: str
    reason: str
    codes: list[str]


class LeavingNode(Schema):
    claim: str
    node: str | None
    nodepool: str
    usd_per_hour: float | None
    message: str


class LivePlan(Schema):
    nodes: list[PlannedNode] = Field(description="To launch, the replacements of drifted nodes included.")
    existing_nodes: list[SeatedPods] = Field(description="Pods that would find room on nodes that are there.")
    unschedulable: list[RefusedPod]
    drifted: list[LeavingNode] = Field(description="Nodes that the edit would cause to be replaced.")
    emptied: list[LeavingNode] = Field(description="Nodes that it would leave empty, to be removed.")
    usd_per_hour: float = Field(description="Of the new nodes.")
    floor_usd_per_hour: float
    usd_per_hour_now: float = Field(description="Of the cluster as it is.")
    usd_per_hour_change: float = Field(description="What the manifests add or save, before any consolidation.")
    solve_seconds: float
    notes: list[str]


class Desk:
    """Each solve holds a copy of the cluster and the interpreter's lock, so they take turns."""

    def __init__(self) -> None:
        self.solving = asyncio.Lock()
        self._places = asyncio.Semaphore(MOST_AT_ONCE)

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        if self._places.locked():
            raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, "too many plans are under way", {"Retry-After": "2"})
        async with self._places:
            yield


@router.post(
    "/plan",
    openapi_extra={"requestBody": _BODY},
    responses={status: {"model": Problem} for status in (408, 413, 422, 429)},
)
async def try_manifests(request: Request, sources: GivenSources) -> LivePlan:
    """What these manifests would launch, replace and cost. An object that exists already counts as an edit."""
    desk: Desk = request.app.state.plan_desk
    async with desk.place():
        body = await _read_body(request)
        async with desk.solving:
            if not (market := await sources.market.read()):
                raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "there is no catalog: is cloud-gateway running?")
            build = capture(sources.fresh_view(), sources.fold.state, sources.settings, market, sources.now())
            try:
                return await asyncio.to_thread(lambda: LivePlan.model_validate(what_if(body, build)))
            except InputError as error:
                raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, printable(str(error)[:_LONGEST_DETAIL])) from None


async def _read_body(request: Request) -> bytes:
    """FastAPI would read all of a body before it checks the token, and quote it in an error."""
    declared, body = request.headers.get("Content-Length", ""), bytearray()
    if declared.isdecimal() and float(declared) > MOST_BODY_BYTES:
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MOST_BODY_BYTES:
                    raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, f"the body did not arrive in {_BODY_SECONDS} s") from None
    return bytes(body)
