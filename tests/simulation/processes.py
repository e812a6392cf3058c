"""Runs each service's own `start`, and runs it anew, with no memory, after each crash."""

import asyncio
import contextlib

from services.disruption import main as disruption
from services.nodeclaim_lifecycle import main as lifecycle
from services.provisioner import main as provisioner
from services.termination import main as termination
from shared.events.database import StoreUnavailableError
from shared.events.fold import Fold
from shared.events.gate import Gate
from shared.runtime.cloud import CloudClient
from shared.runtime.context import Context
from shared.runtime.effects import LiveEffects
from shared.runtime.kube_events import EventRecorder
from shared.runtime.leadership import Lease
from tests.simulation import clock
from tests.simulation.api_server import LinkedKube
from tests.simulation.database import LinkedDatabase, TailedLog
from tests.simulation.feeds import Feed
from tests.simulation.links import Link

SERVICES = {
    "provisioner": (provisioner.start, provisioner.ProvisionerSettings),
    "nodeclaim-lifecycle": (lifecycle.start, lifecycle.LifecycleSettings),
    "disruption": (disruption.start, disruption.DisruptionSettings),
    "termination": (termination.start, termination.TerminationSettings),
}


class Process:
    """What a service's `start` uses of the runtime's `Process`."""

    def __init__(self, name, world):
        self.name, self._world = name, world
        self._start, settings_type = SERVICES[name]
        self.settings = settings_type.model_construct()  # the defaults, whatever the environment says
        self.link = self.feed = self.database = self._tasks = None

    async def keep_running(self):
        world = self._world
        while True:
            self.link, self._tasks = Link(self.name, world.random, world.weather), []
            self.spawn(self._boot())
            try:
                await self.link.crashed.wait()
            finally:
                for task in self._tasks:
                    task.cancel()
                if self.feed:
                    self.feed.close()
                    self.feed = None
            world.note("crash", self.name)
            await asyncio.sleep(world.random.choice((2, 10, 15, 60, 400)))

    def spawn(self, *jobs):
        self._tasks += map(self._world.spawn, jobs)

    async def lead_with_view(self, kinds):
        world = self._world
        self.database = LinkedDatabase(world.postgres, self.link, world.weather)
        lease, fold = Lease(self.database, self.name, self.settings.lease_duration), Fold(TailedLog(self.database))
        await lease.acquire()
        await fold.load()
        feed = self.feed = Feed(world.watcher, kinds, world.random, world.weather)
        world.watcher.feeds.append(feed)
        kube, cloud = LinkedKube(world.server, self.link), CloudClient(world.cloud.bus_for(self.link), lease.writer)
        recorder, gate = EventRecorder(kube, clock.now), Gate(fold, feed.view, lease.writer, clock.now)
        self.spawn(fold.follow(), recorder.run())
        return Context(clock.now, feed, fold, gate, kube, cloud, LiveEffects(kube, cloud, lease, recorder)), lease

    async def _boot(self):
        with contextlib.suppress(StoreUnavailableError):
            await self._start(self)
            return
        self.link.crashed.set()
