"""From the watcher's mirror, through a real NATS, into a view."""

import asyncio
import random
from datetime import timedelta
from types import SimpleNamespace

import msgspec
import pytest
import structlog
from nats.aio.msg import Msg
from nats.js import JetStreamContext

from services.watcher import publisher
from services.watcher.streams import open_stream
from shared.model.cluster import Node
from shared.model.pods import PodRecord
from shared.runtime.bus import BUS_ERRORS, connect_bus
from shared.runtime.facts import Generation, Marker
from shared.runtime.nats_client import Message
from shared.runtime.service import utc_now
from shared.runtime.view_feed import ViewFeed
from tests.support.facts import SHAPE, Source, pods_in, streams
from tests.support.proxies import TcpProxy
from tests.support.spine import machine, running, until


@pytest.fixture
async def bus(nats_url):
    async with connect_bus(nats_url, "test") as bus:
        yield bus


async def test_freshness_needs_live_watches(bus):
    source, skew = Source(bus, "a"), timedelta()
    feed = ViewFeed(bus, [PodRecord], lambda: utc_now() + skew)
    assert not feed.is_fresh()
    async with running(feed.run(), source.run()):
        await until(feed.is_fresh)
        source.put("b")
        assert await feed.confirm()
        assert pods_in(feed) == source.pods
        source.live = False
        assert not await feed.confirm()
        skew = timedelta(seconds=1)
        assert not feed.is_fresh()
        assert pods_in(feed) == source.pods
        source.live = True
        await until(feed.is_fresh)


async def test_a_new_leader_outranks_the_old_and_listeners_hear_only_differences(bus):
    old, new, feed = (
        Source(bus, "kept", "gone"),
        Source(bus, "kept", "new", epoch=2),
        ViewFeed(bus, [PodRecord], utc_now),
    )
    async with running(feed.run()):
        async with running(old.run()):
            await until(feed.is_fresh)
        heard = []
        feed.view.on_change(PodRecord, lambda was, now: heard.append((was and was.name, now and now.name)))
        async with running(new.run()):
            await until(lambda: "new" in pods_in(feed))
            assert await streams(bus) == ["FACTS_2_1"]
            async with running(old.run()):
                assert await feed.confirm() and await feed.confirm()
    assert heard == [("gone", None), (None, "new")]


@pytest.mark.parametrize("fault", ["wipe", "lost message", "tombstones"])
async def test_a_new_generation_repairs_the_stream(bus, monkeypatch, fault):
    source, feed = Source(bus, *"abcde", waste_allowance=2), ViewFeed(bus, [PodRecord], utc_now)
    async with running(feed.run(), source.run()):
        await until(feed.is_fresh)
        if fault == "wipe":
            await bus.jetstream().delete_stream("FACTS_1_1")
        elif fault == "lost message":
            publish = bus.publish

            async def lossy(subject, *args, **options):
                if subject != Generation(1, 1).subject("pods", "a"):
                    await publish(subject, *args, **options)

            monkeypatch.setattr(bus, "publish", lossy)
        for name in "abcd" if fault == "tombstones" else "a":
            source.drop(name)
        await until(lambda: pods_in(feed) == source.pods)
        assert await feed.confirm()
        assert await streams(bus) == ["FACTS_1_2"]


@pytest.mark.parametrize("reply", ["$JS.ACK.s.c.1.22.3.4000.5", "$JS.ACK._.account.s.c.1.22.3.4000.5.random"])
def test_a_message_has_the_sequence_that_the_library_would_read(reply):
    for kind in (Msg, Message):
        sequence = kind(None, reply=reply).metadata.sequence
        assert (sequence.stream, sequence.consumer) == (22, 3)


async def test_a_large_stream_gets_more_patience_from_a_busy_nats(bus, monkeypatch):
    monkeypatch.setattr(publisher, "_SLOWEST_FACTS_PER_SECOND", 1)
    publish, waited = JetStreamContext.publish, []

    async def slow(self, subject, body, timeout, **options):
        waited.append(timeout)
        if timeout < 15:
            raise TimeoutError
        return await publish(self, subject, body, timeout, **options)

    monkeypatch.setattr(JetStreamContext, "publish", slow)
    feed = ViewFeed(bus, [PodRecord], utc_now)
    async with running(feed.run(), Source(bus, *map(str, range(16))).run()):
        await until(feed.is_fresh)
    assert waited[:2] == [5, 16]


async def test_no_stream_is_opened_while_nats_cannot_name_the_old_ones(bus, monkeypatch):
    async def refuse(*_, **__):
        return SimpleNamespace(data=b'{"error": {"code": 503, "err_code": 10008, "description": "no leader yet"}}')

    request = bus.request
    monkeypatch.setattr(bus, "request", lambda to, *a, **k: (refuse if to.endswith("NAMES") else request)(to, *a, **k))
    with pytest.raises(BUS_ERRORS, match="no leader yet"):
        await open_stream(bus, Generation(1, 1))
    assert await streams(bus) == []


async def test_a_consumer_that_starts_mid_churn_is_never_fresh_with_a_part(bus, nats_url):
    lasting, dice = [f"lasting-{n}" for n in range(3000)], random.Random(1)
    source = Source(bus, *lasting)

    async def churn():
        while True:
            for _ in range(50):
                source.put(dice.choice(lasting), node_name=str(dice.random()))
            dice.choice([source.put, source.drop])(f"brief-{dice.randrange(50)}")
            await asyncio.sleep(0.005)

    async with connect_bus(nats_url, "reader") as other, running(source.run()):
        feed = ViewFeed(other, [PodRecord], utc_now)
        async with running(churn()) as (churning,):
            await asyncio.sleep(0.3)
            async with running(feed.run()):
                await asyncio.wait_for(feed.wait_until_fresh(), 30)
                assert pods_in(feed).keys() >= set(lasting)
                churning.cancel()
                await until(lambda: pods_in(feed) == source.pods)


async def test_a_replay_is_held_back_until_it_has_all_that_the_marker_counts(bus):
    generation, feed = Generation(1, 1), ViewFeed(bus, [PodRecord], utc_now)
    await bus.jetstream().add_stream(name=generation.stream, subjects=generation.subjects())
    async with running(feed.run()):
        for tick, name in enumerate("ab", 1):
            await asyncio.sleep(0.3)
            assert not feed.is_fresh() and not pods_in(feed)
            await bus.publish(generation.subject("pods", name), msgspec.json.encode(PodRecord(name, SHAPE, name)))
            await bus.publish(
                generation.marker_subject, msgspec.json.encode(Marker(generation, generation, tick, {"pods": 2}))
            )
        await until(feed.is_fresh)
    assert pods_in(feed).keys() == {"a", "b"}


async def test_bad_facts_are_set_aside_and_a_view_holds_only_its_kinds(bus):
    source, node = Source(bus, "good"), machine("n")[1]
    source.put("huge", owner_name="x" * 2**20)
    source.mirror.put("pods", "unreadable", b'{"name": 7}')
    source.mirror.put("pods", "deep", b'{"x": ' + b"[" * 50_000 + b"]" * 50_000 + b"}")
    source.mirror.put("nodes", node.uid, msgspec.json.encode(node))
    pods, nodes = ViewFeed(bus, [PodRecord], utc_now), ViewFeed(bus, [Node], utc_now)
    with structlog.testing.capture_logs() as said:
        async with running(pods.run(), nodes.run(), source.run()):
            await until(lambda: pods.is_fresh() and nodes.is_fresh())
    reported = [each.get("uid") or each["subject"] for each in said if each["event"].startswith("setting aside")]
    assert [each.rpartition(".")[2] for each in reported] == ["huge", "unreadable", "deep"]
    assert (list(pods_in(pods)), list(pods.view.all(Node))) == (["good"], [])
    assert (list(pods_in(nodes)), list(nodes.view.all(Node))) == ([], [node])


async def test_the_objects_in_a_view_share_their_strings(bus):
    source, feed = Source(bus), ViewFeed(bus, [Node], utc_now)
    status = {"conditions": [{"type": "Ready", "status": "True"}]}
    nodes = [
        msgspec.convert({"metadata": {"name": name, "uid": name, "labels": {"zone": "north"}}, "status": status}, Node)
        for name in "ab"
    ]
    for node in nodes:
        source.mirror.put("nodes", node.uid, msgspec.json.encode(node))
    async with running(feed.run(), source.run()):
        await until(feed.is_fresh)
    one, other = feed.view.all(Node)
    assert [one, other] == nodes
    assert one.labels["zone"] is other.labels["zone"]
    assert one.status.conditions[0].type is other.status.conditions[0].type


@pytest.mark.parametrize("cut_off", ["watcher", "consumer"])
async def test_changes_made_during_a_broken_connection_arrive(bus, nats_url, cut_off):
    async with TcpProxy(nats_url) as proxy, connect_bus(proxy.url, cut_off) as distant:
        source = Source(distant if cut_off == "watcher" else bus, "kept", "gone")
        feed = ViewFeed(distant if cut_off == "consumer" else bus, [PodRecord], utc_now)
        async with running(feed.run(), source.run()):
            await until(feed.is_fresh)
            proxy.freeze()
            source.drop("gone")
            source.put("new")
            await asyncio.sleep(0.2)
            proxy.cut()
            proxy.mend()
            await until(lambda: pods_in(feed) == source.pods)
            assert await feed.confirm()


async def test_a_view_is_never_fresh_under_a_watcher_of_another_provider(bus):
    ours, other = ViewFeed(bus, [PodRecord], utc_now, "aws"), ViewFeed(bus, [PodRecord], utc_now)
    async with running(ours.run(), other.run(), Source(bus, "a", provider="aws").run()):
        await until(ours.is_fresh)
        assert await ours.confirm()
        assert not other.is_fresh() and not pods_in(other)
