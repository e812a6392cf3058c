"""Finds the current facts stream by its markers, and reads it in order. Views and the standby watcher both do."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol, TypeVar

import msgspec
import structlog
from nats.aio.msg import Msg
from nats.js.api import DeliverPolicy
from prometheus_client import Counter

from shared.runtime.bus import BUS_ERRORS, Bus
from shared.runtime.facts import ANY_CORE, ANY_MARKER, MARKER_SECONDS, MARKER_SUFFIX, Marker

T = TypeVar("T")

FRESH_TICKS = 5  # a view is stale once it has missed, or lags by, this many markers
FRESH_FOR = timedelta(seconds=FRESH_TICKS * MARKER_SECONDS)

logger = structlog.get_logger()
_UNREADABLE = Counter("joiner_view_unreadable_facts_total", "Messages on the facts stream that were set aside")
_decode_marker = msgspec.json.Decoder(Marker).decode


def decoded(decode: Callable[[bytes], T], message: Msg) -> T | None:
    try:
        return decode(message.data)
    except (msgspec.DecodeError, RecursionError) as error:
        _UNREADABLE.inc()
        logger.error("setting aside an unreadable fact", subject=message.subject, error=str(error))
        return None


class Reader(Protocol):
    def on_start(self, announced: Marker) -> None:
        """What follows is the announced stream, from its beginning."""

    def on_fact(self, plural: str, uid: str, message: Msg) -> None: ...

    def on_marker(self, marker: Marker, ticks_behind: int) -> None: ...


@dataclass
class _Reading:
    first: Marker  # the announcement that began it
    progress_tick: int  # what had been announced when the last message came
    last: Msg | None = None


class FactsFollower:
    def __init__(self, bus: Bus, reader: Reader, now: Callable[[], datetime], *, with_pods: bool) -> None:
        self._bus, self._reader, self._now = bus, reader, now
        self._filter = ">" if with_pods else ANY_CORE
        self.announced: Marker | None = None
        self._announced_at = now()
        self._announcement = asyncio.Event()
        self._reading: _Reading | None = None
        self._stopped = False

    def sequence_in(self, stream: str) -> int:
        """That of the last message that the reader has had, or 0 unless this is the stream that it reads."""
        reading = self._reading
        if not (reading and reading.last and reading.first.stream == stream):
            return 0
        return reading.last.metadata.sequence.stream

    def stop(self) -> None:
        """The reader hears nothing more, from this moment. `announced` is still kept up."""
        self._stopped, self._reading = True, None
        self._announcement.set()

    async def run(self) -> None:
        await self._bus.subscribe(ANY_MARKER, cb=self._on_announcement)
        while True:
            await self._announcement.wait()
            self._announcement.clear()
            if self._stopped:
                return
            try:
                if self.announced:
                    await self._read(self.announced)
            except BUS_ERRORS as error:
                logger.warning("cannot read the facts stream", error=str(error))

    async def _read(self, first: Marker) -> None:
        """Follows one stream from its start, until another is announced or this one stalls."""
        reading = self._reading = _Reading(first, first.tick)

        async def on_message(message: Msg) -> None:
            if self._reading is reading:
                self._on_message(reading, message)

        self._reader.on_start(first)
        subscription = await self._bus.jetstream().subscribe(
            self._filter, stream=first.stream, cb=on_message, ordered_consumer=True, deliver_policy=DeliverPolicy.ALL
        )
        try:
            while (
                not self._stopped
                and (latest := self.announced)
                and latest.stream == first.stream
                and latest.tick - reading.progress_tick <= 2 * FRESH_TICKS
            ):
                await self._announcement.wait()
                self._announcement.clear()
            self._announcement.set()
        finally:
            self._reading = None
            with contextlib.suppress(*BUS_ERRORS):
                await subscription.unsubscribe()

    async def _on_announcement(self, message: Msg) -> None:
        if marker := decoded(_decode_marker, message):
            current = self.announced
            # An older generation is a deposed watcher's last words, unless nobody else speaks.
            if not current or marker.generation >= current.generation or self._now() > self._announced_at + FRESH_FOR:
                self.announced, self._announced_at = marker, self._now()
                self._announcement.set()

    def _on_message(self, reading: _Reading, message: Msg) -> None:
        announced = self.announced or reading.first
        reading.progress_tick, reading.last = announced.tick, message
        if not message.subject.endswith(MARKER_SUFFIX):
            _, plural, uid = message.subject.rsplit(".", 2)
            self._reader.on_fact(plural, uid, message)
            return
        marker = decoded(_decode_marker, message)
        # Each earlier leader's last marker stays in the stream, and vouches for nothing now.
        if marker and marker.generation == announced.generation and marker.reaches(reading.first):
            self._reader.on_marker(marker, max(0, announced.tick - marker.tick))
