"""The one way into the log."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

import structlog
from prometheus_client import Counter

from shared.events import types as ev
from shared.events.admission import Input, Proposal, Rejection, admit
from shared.events.database import StoreUnavailableError
from shared.events.fold import Fold
from shared.events.log import Writer
from shared.model.view import ClusterView

_MAX_ATTEMPTS = 20

logger = structlog.get_logger()
_PROPOSALS = Counter("joiner_gate_proposals_total", "Proposals at the commit gate", ["result"])
_UNRECORDED = Counter("joiner_events_unrecorded_total", "Events left out of the log while Postgres was unavailable")


class Gate:
    def __init__(self, fold: Fold, view: ClusterView, writer: Writer, now: Callable[[], datetime]) -> None:
        self._fold, self._view, self._writer, self._now = fold, view, writer, now
        self._writing = asyncio.Lock()
        self._waiting: dict[object, Sequence[ev.Event]] = {}

    async def commit(self, proposal: Proposal) -> Rejection | None:
        """Admits a proposal against the newest state, and appends it only if that state is still the newest."""
        async with self._writing:
            for _ in range(_MAX_ATTEMPTS):
                await self._fold.catch_up()
                rejection = admit(proposal, self._view, self._fold.state, self._now())
                if rejection or await self._append(proposal.events, proposal.inputs):
                    break
            else:
                rejection = Rejection("outdated", "other writers kept getting in first")
        _PROPOSALS.labels(rejection.code if rejection else "committed").inc()
        return rejection

    async def record(self, *events: ev.Event) -> None:
        """Appends facts and intents that need no admission. Those that the log has already are passed over.

        Concurrent calls share one append.
        """
        if any(event.GATED for event in events):
            raise ValueError("gated events must be committed as a proposal")
        if not events:
            return
        ticket = object()
        self._waiting[ticket] = events
        try:
            async with self._writing:
                if ticket in self._waiting:
                    await self._append_waiting()
        finally:
            self._waiting.pop(ticket, None)

    async def try_record(self, *events: ev.Event) -> None:
        """For work that must go on while Postgres is down, at the cost of its history."""
        try:
            if events and not self._fold.log.reachable:
                raise StoreUnavailableError("Postgres is unavailable")
            await self.record(*events)
        except StoreUnavailableError as error:
            _UNRECORDED.inc(len(events))
            logger.warning("events were not recorded", streams=[each.stream for each in events], error=str(error))

    async def _append_waiting(self) -> None:
        batch = dict(self._waiting)
        events = [event for events in batch.values() for event in events]
        if any(not event.OPENS and event.stream not in self._fold.state.streams for event in events):
            await self._fold.catch_up()  # the stream may be too new for our fold, rather than closed
        for _ in range(_MAX_ATTEMPTS):
            if await self._append(events):
                for ticket in batch:
                    self._waiting.pop(ticket, None)
                return
            await self._fold.catch_up()
        raise StoreUnavailableError("other writers kept getting in first")

    async def _append(self, events: Iterable[ev.Event], inputs: Sequence[Input] = ()) -> bool:
        news = self._fold.state.news_among(events)
        if not news:
            return True
        appended = await self._fold.log.append(self._writer, self._fold.cursor, news, inputs)
        if appended:
            await self._fold.catch_up()
        return appended
