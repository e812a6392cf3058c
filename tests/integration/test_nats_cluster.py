"""The facts stream on three NATS servers."""

import asyncio
import contextlib
import os
from signal import SIGKILL, SIGSTOP

import msgspec
import pytest

from services.cli.stack import programs
from services.watcher.mirror import Mirror
from services.watcher.publisher import Publisher
from shared.model.cluster import Node
from shared.runtime import nats_client
from shared.runtime.bus import BUS_ERRORS, connect_bus
from shared.runtime.service import utc_now
from shared.runtime.view_feed import ViewFeed
from tests.conftest import server_parts
from tests.support.nats_cluster import NatsCluster
from tests.support.proxies import TcpProxy
from tests.support.spine import machine, running, until

CASES = [("kill", "holder")]
if os.environ.get("JOINER_FAULTS"):
    CASES += [("freeze", "holder"), ("kill", "leader"), ("freeze", "leader")]


@pytest.mark.parametrize(("fault", "victim"), CASES)
async def test_the_stream_moves_when_a_server_is_lost_for_good(fault, victim):
    mirror, node = Mirror(), machine("after")[1]
    with server_parts(programs.NATS) as parts:
        cluster = NatsCluster(*parts)
        cluster.launch()
        cluster.wait_until_ready()
        async with connect_bus(cluster.url, "watcher") as near, connect_bus(cluster.url, "reader") as far:
            publisher = Publisher(near, mirror, 1, lambda: True, lambda: asyncio.sleep(0))
            feed = ViewFeed(far, [Node], utc_now)
            async with running(publisher.run(), feed.run()):
                await until(feed.is_fresh)
                (holder,) = cluster.holders()
                assert near.connected_url.geturl() == cluster.urls[holder]
                lost = parts[0].processes[holder if victim == "holder" else cluster.leader_known_to(holder)]
                if fault == "kill":
                    parts[0].stop([lost], SIGKILL)
                else:
                    lost.send(SIGSTOP)
                mirror.put("nodes", node.uid, msgspec.json.encode(node))
                await until(lambda: feed.view.all(Node), timeout=90)
                assert await feed.confirm()


async def test_a_client_leaves_a_frozen_server_though_it_has_much_to_send(nats_url):
    async with TcpProxy(nats_url) as proxy:
        pings = {"ping_interval": 0.2, "max_outstanding_pings": 2}
        async with await nats_client.connect([proxy.url, nats_url], dont_randomize=True, **pings) as bus:
            proxy.freeze()

            async def flood():
                with contextlib.suppress(*BUS_ERRORS):
                    for _ in range(60):
                        await bus.publish("anything", bytes(500_000))

            async with running(flood()):
                await until(lambda: bus.is_connected and bus.connected_url.geturl() == nats_url)
