"""Wires the watcher."""

import sys

from services.watcher.kind_watch import KindWatch, WatchTiming
from services.watcher.mirror import Mirror
from services.watcher.node_log import NodeLog
from services.watcher.publisher import Publisher
from services.watcher.standby import Standby
from shared.capacity.add_ons import ADD_ONS, feature_kinds
from shared.model.cluster import Node
from shared.model.providers import foreign_class_kinds
from shared.model.surge import SURGE_KINDS
from shared.planning.inputs import DEFAULT_SPREAD_KINDS
from shared.runtime.facts import WATCHED
from shared.runtime.service import Process, run_service, utc_now
from shared.runtime.settings import SchedulerConfig, Settings

_STREAM = "live watches and a facts stream"  # a readiness check


class WatcherSettings(Settings):
    node_debug_log: bool = False
    scheduler_config: SchedulerConfig = ()


async def start(process: Process[WatcherSettings]) -> None:
    kube, mirror = await process.connect_kube(read_only=True), Mirror()
    unneeded = (
        [] if process.settings.scheduler_config else [each for each in DEFAULT_SPREAD_KINDS if each not in SURGE_KINDS]
    )
    gates = process.settings.feature_gates
    unneeded = [each for each in (*unneeded, *ADD_ONS) if each not in feature_kinds(process.settings)]
    # An observer installs no CRDs. To a Joiner that acts, missing claims would make every instance an orphan.
    optional = process.settings.observe
    watches = {
        kind: KindWatch(kind, kube, mirror, WatchTiming(), optional=optional or kind in ADD_ONS, gates=gates)
        for kind in WATCHED
        if kind not in (*unneeded, *foreign_class_kinds(process.settings.cloud_provider))
    }
    if process.settings.node_debug_log:
        node_log = NodeLog(kube, utc_now, sys.stdout)
        watches[Node].on_change = node_log.on_change
        process.spawn(node_log.run())
    process.spawn(*(watch.run() for watch in watches.values()))  # a standby's mirror is warm
    for watch in watches.values():
        await watch.listed.wait()

    standby = Standby(process.bus, mirror, utc_now)  # not sooner, or the mirror would hold the whole stream as well
    process.spawn(standby.follower.run())
    process.readiness.checks[_STREAM] = lambda: standby.warm
    lease = await process.lead()
    publisher = Publisher(
        process.bus,
        mirror,
        lease.writer.epoch,
        lambda: all(watch.live for watch in watches.values()),
        lease.confirm,
        unwatched=tuple(kind.PLURAL for kind in unneeded),
        provider=process.settings.cloud_provider,
        standby=standby,
    )
    process.readiness.checks[_STREAM] = lambda: publisher.publishing
    process.spawn(publisher.run())


def main() -> None:
    run_service("watcher", WatcherSettings, start)
