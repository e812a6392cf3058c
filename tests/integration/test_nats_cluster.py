"""The facts stream on three NATS servers."""

import contextlib
import os
from signal import SIGKILL, SIGSTOP

import pytest

from services.cli.stack import programs
from shared.model.pods import PodRecord
from shared.runtime import nats_client
from shared.runtime.bus import BUS_ERRORS, connect_bus
from shared.runtime.service import utc_now
from shared.runtime.view_feed import ViewFeed
from tests.conftest import server_parts
from tests.support.facts import Source, pods_in, streams
from tests.support.nats_cluster import NatsCluster
from tests.support.proxies import TcpProxy
from tests.support.spine import running, until

CASES = [("kill", "holder")]
if os.environ.get("JOINER_FAULTS"):
    CASES += [("kill with the watcher", "holder"), ("freeze", "holder"), ("kill", "leader"), ("freeze", "leader")]


@pytest.mark.parametrize(("fault", "victim"), CASES)
async def test_the_stream_is_carried_on_from_another_server_and_moves_when_one_is_lost_for_good(fault, victim):
    with server_parts(programs.NATS) as parts:
        cluster = NatsCluster(*parts)
        cluster.launch()
        cluster.wait_until_ready()
        async with connect_bus(cluster.url, "watcher") as near, connect_bus(cluster.url, "reader") as far:
            others = [url for url in cluster.urls.values() if url != near.connected_url.geturl()]
            async with connect_bus(",".join(others), "standby") as beside:
                first, second = Source(near, "kept", "gone"), Source(beside, "kept", "new", epoch=2)
                third, feed = Source(beside, "last", epoch=3), ViewFeed(far, [PodRecord], utc_now)
                async with running(feed.run(), second.stand_by(), third.stand_by()):
                    async with running(first.run()):
                        await until(lambda: feed.is_fresh() and second.standby.warm)
                    (holder,), founded = cluster.holders(), await streams(near)
                    assert near.connected_url.geturl() == cluster.urls[holder]
                    async with running(second.run()) as (leading,):
                        assert await feed.confirm()
                        assert (pods_in(feed), await streams(near)) == (second.pods, founded)
                        assert cluster.holders() == [holder]
                        lost = parts[0].processes[holder if victim == "holder" else cluster.leader_known_to(holder)]
                        if fault == "freeze":
                            lost.send(SIGSTOP)
                        else:
                            parts[0].stop([lost], SIGKILL)
                        if fault == "kill with the watcher":
                            leading.cancel()
                        leader = third if fault == "kill with the watcher" else second
                        leader.put("after")
                        async with running(*([third.run()] if leader is third else [])):
                            await until(lambda: pods_in(feed) == leader.pods, timeout=90)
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
