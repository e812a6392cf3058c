"""The log itself: in pages, and live."""

import asyncio
import contextlib
from collections.abc import AsyncIterable, AsyncIterator
from enum import StrEnum
from http import HTTPStatus
from typing import Annotated, get_args

from fastapi import APIRouter, Depends, Header, HTTPException, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, ConfigDict, Field

from services.api.history_schemas import Event
from services.api.queries import Moment, PagingByPosition
from services.api.schemas import Page, Problem
from services.api.sources import GivenSources
from services.api.tail import describe_event
from shared.events import types as ev
from shared.events.database import HistoryLostError, StoreUnavailableError
from shared.events.log import END

MOST_FOLLOWERS = 100
STREAM_SECONDS = 600  # then the client reconnects, and its rights are checked again
GRACE_SECONDS = 30  # after which one that has stopped reading is cut off

_TYPE_NAMES = sorted(each.__name__ for each in get_args(ev.Event))
EventType = StrEnum("EventType", {name: name for name in _TYPE_NAMES})  # type: ignore[misc]

router = APIRouter()


class EventQuery(PagingByPosition):
    type: EventType | None = None
    stream: str | None = Field(None, max_length=1000, pattern=r"^[!-~]+$", description="Such as `claim/NAME`.")
    since: Moment | None = None
    until: Moment | None = None


class StreamQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    after: int | None = Field(None, ge=0, lt=END, description="A position. By default, only new events are sent.")


@router.get("/events")
async def list_events(query: Annotated[EventQuery, Query()], sources: GivenSources) -> Page[Event]:
    """The log, newest first."""
    log = sources.fold.log
    found = await log.find(
        type_name=query.type,
        stream=query.stream,
        after=await log.position_at(query.since) - 1 if query.since else 0,
        before=min(int(query.cursor or END), await log.position_at(query.until) if query.until else END),
        newest_first=True,
        limit=query.limit + 1,
    )
    return Page(
        items=[describe_event(each) for each in found[: query.limit]],
        next_cursor=str(found[query.limit - 1].position) if len(found) > query.limit else None,
    )


async def _seat(sources: GivenSources) -> AsyncIterator[float]:
    """Held until the response has been sent. Gives the time at which the stream ends."""
    await sources.fold.catch_up()  # the client may come from a replica that was ahead of us
    tail = sources.tail
    if tail.followers >= MOST_FOLLOWERS:
        raise HTTPException(
            HTTPStatus.TOO_MANY_REQUESTS, f"{MOST_FOLLOWERS} streams are open already", {"Retry-After": "10"}
        )
    tail.followers += 1
    try:
        async with asyncio.timeout(STREAM_SECONDS + GRACE_SECONDS):
            yield asyncio.get_running_loop().time() + STREAM_SECONDS
    finally:
        tail.followers -= 1


@router.get("/events/stream", response_class=EventSourceResponse, responses={429: {"model": Problem}})
async def stream_events(
    query: Annotated[StreamQuery, Query()],
    sources: GivenSources,
    until: Annotated[float, Depends(_seat)],
    last_event_id: Annotated[int | None, Header(ge=0, lt=END, description="It outranks `after`.")] = None,
) -> AsyncIterable[ServerSentEvent]:
    """Each event as it is committed, as in `/events`. A message of the type `gap` says that some are missing."""
    with contextlib.suppress(StoreUnavailableError, HistoryLostError):  # the client's next try gets the 503
        async for message in sources.tail.follow(query.after if last_event_id is None else last_event_id, until):
            yield message
