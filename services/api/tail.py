"""The log's newest events, encoded once for all who follow it."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator
from itertools import takewhile

import msgspec
from fastapi.sse import ServerSentEvent

from services.api.history_schemas import Event
from shared.events import types as ev
from shared.events.fold import Fold

KEPT_EVENTS, _KEPT_CHARACTERS = 2000, 8 * 2**20
_READ_AT_ONCE = 100

_Frame = tuple[int, str]  # an event's position, and its JSON


def describe_event(recorded: ev.Recorded) -> Event:
    data = msgspec.to_builtins(recorded.event) if recorded.event else {"type": "Unreadable"}
    envelope = {name: getattr(recorded, name) for name in ("position", "stream", "version", "at", "writer")}
    return Event(type=data.pop("type"), data=data, **envelope)


class Tail:
    """Each follower pulls at its own pace, so nothing queues for a slow one. One that falls behind reads the log."""

    def __init__(self, fold: Fold) -> None:
        self.followers = 0
        self._fold = fold
        self._frames: deque[_Frame] = deque()
        self._characters = 0
        self._kept_after = fold.cursor.position
        self._news = asyncio.Event()
        self._reading = asyncio.Lock()  # stragglers share one connection
        fold.on_recorded(self._keep)

    def _keep(self, recorded: ev.Recorded) -> None:
        self._frames.append(frame := _frame(recorded))
        self._characters += len(frame[1])
        while len(self._frames) > KEPT_EVENTS or self._characters > _KEPT_CHARACTERS:
            self._kept_after, dropped = self._frames.popleft()
            self._characters -= len(dropped)
        self._news.set()
        self._news = asyncio.Event()

    async def follow(self, after: int | None, until: float) -> AsyncIterator[ServerSentEvent]:
        """Ends at `until`, by the event loop's clock."""
        head, told_of = self._fold.cursor.position, 0
        if after is not None and after > head:
            yield _gap(f"position {after} is not in the log, which was wiped or restored")
        after = head if after is None else min(after, head)
        yield ServerSentEvent(id=str(after), retry=1000)  # a client that hears no more still resumes from here
        while (seconds_left := until - asyncio.get_running_loop().time()) > 0:
            if after < self._kept_after:
                frames, reached, pruned = await self._read(after)
                if pruned > max(after, told_of):
                    told_of = pruned
                    yield _gap(f"some events between positions {after} and {pruned} were pruned")
            else:
                frames, reached = self._kept(after), self._fold.cursor.position
            news = self._news
            for position, text in frames:
                yield ServerSentEvent(id=str(position), raw_data=text)
            after = reached
            if after == self._fold.cursor.position:
                await _wait(news, seconds_left)

    def _kept(self, after: int) -> list[_Frame]:
        return list(takewhile(lambda frame: frame[0] > after, reversed(self._frames)))[::-1]

    async def _read(self, after: int) -> tuple[list[_Frame], int, int]:
        """A page, the position that it reaches, and how far the log had been pruned once it was read."""
        async with self._reading:
            end = self._kept_after
            page = await self._fold.log.find(after=after, before=end + 1, limit=_READ_AT_ONCE)
            pruned = await self._fold.log.pruned_position()
        return [_frame(each) for each in page], page[-1].position if page else end, pruned


def _frame(recorded: ev.Recorded) -> _Frame:
    return recorded.position, describe_event(recorded).model_dump_json()


def _gap(detail: str) -> ServerSentEvent:
    return ServerSentEvent(event="gap", data={"detail": detail})


async def _wait(news: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await news.wait()
