"""The real simulated cloud and its server, on a small catalog, behind a bus that repeats requests."""

import asyncio
from dataclasses import dataclass, field
from types import SimpleNamespace

from services.cloud_gateway.fencing import Fence
from services.cloud_gateway.server import CloudServer
from services.cloud_gateway.simulated.cloud import SimulatedCloud
from services.cloud_gateway.simulated.machines import Machines
from services.cloud_gateway.simulated.store import MachineStore
from shared.model.catalog import Catalog
from tests.simulation import clock
from tests.simulation.api_server import LinkedKube
from tests.simulation.database import LinkedDatabase
from tests.simulation.links import Link, Weather
from tests.support.problems import machine

CATALOG = Catalog(
    tuple(
        machine(f"{family}{cpu}", cpu, cpu * gib, round(cpu * usd + 0.004, 4), spot=round(cpu * usd * 0.4 + 0.002, 4))
        for family, gib, usd in (("c", 2, 0.04), ("m", 4, 0.048))
        for cpu in (2, 4, 8)
    )
)


class WatchedStore(MachineStore):
    def __init__(self):
        super().__init__(":memory:", clock.now)
        self.on_launch = self.on_terminate = lambda machine: None

    def add(self, machine):
        self.on_launch(machine)
        super().add(machine)

    def update(self, machine, **changes):
        if "stops_at" in changes:
            self.on_terminate(machine)
        return super().update(machine, **changes)


@dataclass
class _Message:
    subject: str
    data: bytes
    reply: asyncio.Future = field(default_factory=asyncio.Future)

    async def respond(self, data):
        if not self.reply.done():
            self.reply.set_result(SimpleNamespace(data=data))


class Cloud:
    def __init__(self, server, view, postgres, random, weather):
        self.store, self._requests, self._random, self._weather = WatchedStore(), asyncio.Queue(), random, weather
        link = Link("", random, Weather())
        kube, database = LinkedKube(server, link), LinkedDatabase(postgres, link, weather)
        provider = SimulatedCloud(CATALOG, self.store, kube, view, clock.now)
        self._server = CloudServer(provider, Fence(database), lambda: asyncio.sleep(0))
        self._machines = Machines(self.store, kube, view, clock.now, external_kubelet=False)

    async def run(self):
        await asyncio.gather(self._server.serve(self), self._machines.run())

    async def subscribe(self, _):
        async def messages():
            while True:
                yield await self._requests.get()

        return SimpleNamespace(messages=messages())

    def bus_for(self, link):
        async def request(subject, data, timeout):
            writes = subject in ("cloud.launch", "cloud.terminate")
            await link.hop(writes, TimeoutError())
            if self._weather.holds("gateway outage"):
                raise TimeoutError
            self._requests.put_nowait(message := _Message(subject, data))
            if writes and self._random.random() < 0.2:
                clock.later(self._random.expovariate(1 / 30), self._requests.put_nowait, _Message(subject, data))
            reply = await message.reply
            await link.hop(writes, TimeoutError())
            return reply

        return SimpleNamespace(request=request)
