"""A watcher whose cluster is a handful of pods that the test puts and drops."""

import asyncio

import msgspec

from services.watcher.mirror import Mirror
from services.watcher.publisher import Publisher
from services.watcher.standby import Standby
from shared.model.pod_spec import PodSpec
from shared.model.pods import PodRecord, shape_of
from shared.runtime.service import utc_now

SHAPE = shape_of("default", {}, PodSpec())


class Source:
    """`stand_by` makes it follow the leader, and `run` makes it lead."""

    def __init__(self, bus, *names, epoch=1, **options):
        self.mirror, self.pods, self.live = Mirror(), {}, True
        self.standby = Standby(bus, self.mirror, utc_now)
        self.publisher = Publisher(
            bus, self.mirror, epoch, lambda: self.live, lambda: asyncio.sleep(0), standby=self.standby, **options
        )
        self.stand_by, self.run = self.standby.follower.run, self.publisher.run
        for name in names:
            self.put(name)

    def put(self, name, **fields):
        self.pods[name] = PodRecord(name, SHAPE, name, **fields)
        self.mirror.put("pods", name, msgspec.json.encode(self.pods[name]))

    def drop(self, name):
        self.pods.pop(name, None)
        self.mirror.drop("pods", name)


def pods_in(feed):
    return {pod.name: pod for pod in feed.view.all(PodRecord)}


async def streams(bus):
    return [each.config.name for each in await bus.jetstream().streams_info()]
