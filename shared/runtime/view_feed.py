"""Keeps a `ClusterView` up to date from the facts stream."""

import asyncio
import collections
import contextlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import msgspec
import structlog
from nats.aio.msg import Msg
from prometheus_client import Counter, Gauge

from shared.model.pods import PodRecord
from shared.model.providers import CloudProvider
from shared.model.takeover import KarpenterLease
from shared.model.view import ClusterView, Fact
from shared.runtime.bus import BUS_ERRORS, Bus
from shared.runtime.facts import FACT_TYPES, MARKER_SECONDS, Marker
from shared.runtime.facts_follower import FRESH_FOR, FRESH_TICKS, FactsFollower, decoded
from shared.runtime.karpenter_watch import KarpenterWatch
from shared.runtime.sharing import share_strings

logger = structlog.get_logger()
_FRESH = Gauge("joiner_view_fresh", "1 while this service's view of the cluster is fresh")
_LAG = Gauge("joiner_view_lag_seconds", "The age of the newest marker that the view has reached")
_REBUILDS = Counter("joiner_view_rebuilds_total", "Times that the view was read anew from the facts stream")
_OBJECTS = Gauge("joiner_view_objects", "Objects in this service's view", ["kind"])


@dataclass
class _Replay:
    """A picture that is built beside the view."""

    founders_prefix: str
    facts: dict[tuple[type[Fact], str], Fact] = field(default_factory=dict)
    unreadable: set[tuple[type[Fact], str]] = field(default_factory=set)
    rewritten: set[str] = field(default_factory=set)  # the subjects of later generations

    def is_complete(self, marker: Marker, kinds: Mapping[str, type[Fact]]) -> bool:
        """An object that changes during the replay moves behind the marker, so only the counts prove it.

        In an inherited stream, an earlier leader's version may stand in for it meanwhile. Hence the second count.
        """
        held = collections.Counter(kind for kind, _ in self.facts)
        held.update(kind for kind, uid in self.unreadable if (kind, uid) not in self.facts)
        rewritten = collections.Counter(subject.rpartition(".")[0] + "." for subject in self.rewritten)
        return all(
            held[kind] >= marker.counts.get(plural, 0)
            and rewritten[marker.generation.subject(plural, "")] >= marker.rewritten.get(plural, 0)
            for plural, kind in kinds.items()
        )


class ViewFeed:
    def __init__(
        self,
        bus: Bus,
        kinds: Collection[type[Fact]],
        now: Callable[[], datetime],
        provider: CloudProvider = "simulated",
    ) -> None:
        """The provider's node classes and Karpenter's lease are always followed."""
        self.view = ClusterView(provider)
        kinds = {*kinds, self.view.class_kind, KarpenterLease}
        self.karpenter = KarpenterWatch(self.view)
        self._bus, self._now = bus, now
        self._kinds = {plural: kind for plural, kind in FACT_TYPES.items() if kind in kinds}
        self._decoders = {plural: msgspec.json.Decoder(kind).decode for plural, kind in self._kinds.items()}
        self._follower = FactsFollower(bus, self, now, with_pods=PodRecord in kinds)
        self._replay: _Replay | None = None  # until it is swapped in
        self._applied: Marker | None = None
        self._refused = False
        self._marker_applied = asyncio.Event()
        self._current_at = now()
        _FRESH.set_function(self.is_fresh)
        _LAG.set_function(lambda: (now() - self._current_at).total_seconds())
        for plural, kind in self._kinds.items():
            _OBJECTS.labels(plural).set_function(self.view.all(kind).__len__)

    def is_fresh(self) -> bool:
        return self.view.is_fresh(self._now())

    async def wait_until_fresh(self) -> None:
        while not self.is_fresh():
            await self._next_marker()

    async def confirm(self) -> bool:
        """Whether the watcher vouches for the view after this call began. It takes up to a second."""
        with contextlib.suppress(*BUS_ERRORS):
            async with asyncio.timeout(FRESH_FOR.total_seconds()):
                await self._bus.flush()  # markers that queued up while we were frozen prove nothing
                before = self._follower.announced
                while (latest := self._follower.announced) is before or not self._has_applied(latest):
                    await self._next_marker()
                return True
        return False

    async def run(self) -> None:
        await self._follower.run()

    def on_start(self, announced: Marker) -> None:
        _REBUILDS.inc()
        self._replay = _Replay(f"{announced.founder.prefix}.")
        self._applied, self._refused = None, False

    def on_fact(self, plural: str, uid: str, message: Msg) -> None:
        if not (kind := self._kinds.get(plural)):
            return
        replay = self._replay
        if replay and not message.subject.startswith(replay.founders_prefix):
            replay.rewritten.add(message.subject)
        fact = decoded(self._decoders[plural], message) if message.data else None
        if message.data and not fact:
            if replay:
                replay.unreadable.add((kind, uid))
        elif not replay:
            self.view.apply(kind, uid, fact and self._smallest(kind, uid, fact))
        elif fact:
            replay.facts[kind, uid] = self._smallest(kind, uid, fact)
        else:
            replay.facts.pop((kind, uid), None)
            replay.unreadable.discard((kind, uid))

    def on_marker(self, marker: Marker, ticks_behind: int) -> None:
        if marker.provider != self.view.provider:  # the view stays stale, so nothing is decided from it
            if not self._refused:
                logger.error("the watcher has another CLOUD_PROVIDER", ours=self.view.provider, its=marker.provider)
            self._refused = True
            return
        if self._replay:
            if not self._replay.is_complete(marker, self._kinds):
                return
            if missing := [plural for plural in marker.unwatched if plural in self._kinds]:
                logger.error("the watcher leaves out kinds that we need: give it our settings", kinds=missing)
            self.view.replace(self._replay.facts)
            self._replay = None
        self._applied = marker
        self._current_at = self._now() - timedelta(seconds=ticks_behind * MARKER_SECONDS)
        if ticks_behind < FRESH_TICKS:
            self.view.fresh_until = self._now() + FRESH_FOR
            self._marker_applied.set()
            self._marker_applied = asyncio.Event()

    def _smallest(self, kind: type[Fact], uid: str, fresh: Fact) -> Fact:
        fact = self.view.shared(kind, uid, fresh)
        if fact is fresh and kind is not PodRecord:  # pods share their shapes already
            share_strings(fact)
        return fact

    def _has_applied(self, marker: Marker | None) -> bool:
        return bool(marker and self._applied and self._applied.reaches(marker))

    async def _next_marker(self) -> None:
        await self._marker_applied.wait()
