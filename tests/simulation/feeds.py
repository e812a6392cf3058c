"""The watcher and the facts stream: views that lag, hear things twice, and are cut off for a while."""

import asyncio
from collections import defaultdict
from datetime import timedelta

import msgspec

from services.watcher.trimming import trimmed
from shared.model.view import ClusterView
from shared.runtime.facts import WATCHED
from shared.runtime.feature_gates import FeatureGates
from tests.simulation import clock
from tests.simulation.objects import uid_of

_KINDS = {kind.PLURAL: kind for kind in WATCHED}
_FRESH_SECONDS = 5


class Watcher:
    def __init__(self, server):
        self.view = ClusterView()  # never behind
        self.facts, self.feeds, self.gates = {}, [], FeatureGates()
        server.watchers.append(self._on_change)

    def _on_change(self, plural, old, new):
        if plural not in _KINDS:
            return
        fact = trimmed(_KINDS[plural], msgspec.Raw(msgspec.json.encode(new or old)), self.gates)
        key = type(fact), uid_of(new or old)
        if new:
            self.facts[key] = fact
        else:
            del self.facts[key]
        self.view.apply(*key, fact if new else None)
        for feed in self.feeds:
            feed.send(*key, fact if new else None)


class Feed:
    """Stands in for `ViewFeed`. Each kind keeps its order, but one may overtake another, as separate watches do."""

    def __init__(self, watcher, kinds, random, weather):
        self.view = ClusterView()
        self._watcher, self._kinds, self._random, self._weather = (
            watcher,
            {*kinds, self.view.class_kind},
            random,
            weather,
        )
        self._arrives_at = defaultdict(float)  # by kind: its last message
        self._generation, self._cut_off = 0, False
        self._replay()

    def send(self, kind, uid, fact):
        if kind not in self._kinds or self._cut_off:
            return
        for _ in range(1 + (self._random.random() < 0.1)):
            delay = self._random.uniform(0.002, 3 if self._weather.holds("slow") else 0.05)
            at = self._arrives_at[kind] = max(clock.seconds() + delay, self._arrives_at[kind] + 1e-5)
            asyncio.get_running_loop().call_at(at, self._deliver, self._generation, kind, uid, fact)

    def cut_off(self, duration):
        """The view passes for fresh for a little longer, and is swapped for a new one at the end."""
        if not self._cut_off:
            self._generation, self._cut_off = self._generation + 1, True
            self.view.fresh_until = clock.now() + timedelta(seconds=_FRESH_SECONDS)
            clock.later(duration, self._replay)

    def close(self):
        self._watcher.feeds.remove(self)
        self._generation, self._kinds = self._generation + 1, None

    def is_fresh(self):
        return self.view.is_fresh(clock.now())

    async def confirm(self):
        for _ in range(_FRESH_SECONDS):
            backlog = max(self._arrives_at.values(), default=0) - clock.seconds()
            await asyncio.sleep(max(self._random.uniform(0.1, 1), backlog + 1e-5))
            if not self._cut_off:
                return True
        return False

    def _deliver(self, generation, kind, uid, fact):
        if generation == self._generation:
            self.view.apply(kind, uid, fact)

    def _replay(self):
        if self._kinds is not None:
            self.view.replace({key: fact for key, fact in self._watcher.facts.items() if key[0] in self._kinds})
            self.view.fresh_until, self._cut_off = clock.now() + timedelta(days=3650), False
