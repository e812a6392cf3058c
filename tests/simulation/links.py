"""The network between a process and everything else, and what goes wrong on it."""

import asyncio
import math
from collections import defaultdict

from tests.simulation import clock


class Weather:
    """Spells of trouble, by name."""

    def __init__(self):
        self._until = defaultdict(float)

    def start(self, spell, duration):
        self._until[spell] = max(self._until[spell], clock.seconds() + duration)

    def holds(self, spell):
        return clock.seconds() < self._until[spell]


class Link:
    def __init__(self, name, random, weather):
        self.name, self._random, self._weather = name, random, weather
        self.fuse = math.inf  # it crashes after this many more steps: each write has one before it and one after
        self.crashed = asyncio.Event()

    async def call(self, serve, *, writes, silence):
        """In lossy weather the request or its answer may be lost, and the caller cannot tell which."""
        await self.hop(writes, silence)
        answer = serve()
        await self.hop(writes, silence)
        return answer

    async def hop(self, writes, silence):
        await asyncio.sleep(self._random.uniform(0.001, 0.6 if self._weather.holds("slow") else 0.02))
        self.fuse -= writes
        if self.fuse <= 0:
            self.crashed.set()
        if self.crashed.is_set():
            raise asyncio.CancelledError
        if self._weather.holds("lossy") and self._random.random() < 0.1:
            raise silence
