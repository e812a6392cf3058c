"""A standby watcher carries on its leader's stream, on a real NATS."""

import asyncio
import contextlib

import msgspec
import pytest
from msgspec.structs import replace
from nats.js.api import Header
from nats.js.errors import BadRequestError
from prometheus_client import REGISTRY

from services.watcher import publisher, standby
from shared.model.cluster import Node
from shared.model.pods import PodRecord
from shared.runtime.bus import connect_bus
from shared.runtime.facts import Generation, Marker
from shared.runtime.service import utc_now
from shared.runtime.view_feed import ViewFeed
from tests.support.facts import SHAPE, Source, pods_in, streams
from tests.support.spine import machine, running, until

FIRST, SECOND = Generation(1, 1), Generation(2, 1)


@pytest.fixture
async def bus(nats_url, monkeypatch):
    monkeypatch.setattr(publisher, "MARKER_SECONDS", 0.1)
    monkeypatch.setattr(standby, "_STALL_SECONDS", 0.5)
    async with connect_bus(nats_url, "test") as bus:
        yield bus


@contextlib.asynccontextmanager
async def after(old, new):
    """`old` has led and died, and `new` has stood by."""
    async with running(new.stand_by()):
        async with running(old.run()):
            await until(lambda: new.standby.warm)
        yield


def count(name):
    return REGISTRY.get_sample_value(f"joiner_{name}_total")


async def tell(bus, generation, name, **fields):
    await bus.publish(generation.subject("pods", name), msgspec.json.encode(PodRecord(name, SHAPE, name, **fields)))


async def mark(bus, marker):
    await bus.jetstream().publish(marker.generation.marker_subject, msgspec.json.encode(marker))


async def test_each_takeover_publishes_only_what_differs_and_no_view_is_rebuilt(bus):
    first = Source(bus, "kept", "changed", "gone", "back")
    second = Source(bus, "kept", "changed", "new", epoch=2)
    third = Source(bus, "kept", "new", "back", epoch=3)
    second.put("changed", node_name="n")
    node = machine("n")[1]
    node = replace(node, metadata=replace(node.metadata, resource_version="1"))
    for heartbeats, each in enumerate((first, second, third), 1):
        listed = replace(node, metadata=replace(node.metadata, resource_version=str(heartbeats)))
        each.mirror.put("nodes", node.uid, msgspec.json.encode(listed))
    pods, nodes = ViewFeed(bus, [PodRecord], utc_now), ViewFeed(bus, [Node], utc_now)
    async with running(pods.run(), nodes.run(), third.stand_by()), after(first, second):
        await until(lambda: pods.is_fresh() and nodes.is_fresh())
        for leader, differences in ((second, 4), (third, 2)):
            rebuilds, published = count("view_rebuilds"), count("watcher_facts")
            async with running(leader.run()):
                assert await pods.confirm() and await nodes.confirm()
                assert pods_in(pods) == leader.pods
                assert (count("view_rebuilds"), count("watcher_facts")) == (rebuilds, published + differences)
                late_pods, late_nodes = ViewFeed(bus, [PodRecord], utc_now), ViewFeed(bus, [Node], utc_now)
                async with running(late_pods.run(), late_nodes.run()):
                    await until(late_pods.is_fresh)
                    await until(late_nodes.is_fresh)
                assert (pods_in(late_pods), list(late_nodes.view.all(Node))) == (leader.pods, [node])
    assert await streams(bus) == [FIRST.stream]


async def test_a_deposed_leader_that_goes_on_changes_no_view(bus, monkeypatch):
    monkeypatch.setattr(publisher, "_TIMEOUT_SECONDS", 1.5)  # its marker goes unanswered
    old, new, feed = Source(bus, "a"), Source(bus, "a", epoch=2), ViewFeed(bus, [PodRecord], utc_now)
    async with running(feed.run(), new.stand_by(), old.stand_by(), old.run()):
        await until(lambda: new.standby.warm and feed.is_fresh())
        changes, rebuilds = feed.view.changes, count("view_rebuilds")
        async with running(new.run()):
            await until(lambda: new.publisher.publishing)
            generations = count("watcher_generations")
            old.drop("a")
            await tell(bus, FIRST, "late")
            await bus.publish(FIRST.marker_subject, msgspec.json.encode(Marker(FIRST, FIRST, 1000)))
            await until(lambda: count("watcher_generations") > generations)
            assert await feed.confirm() and await feed.confirm()
            assert await streams(bus) == [FIRST.stream, "FACTS_1_2"]
    assert (pods_in(feed), feed.view.changes, count("view_rebuilds")) == (new.pods, changes, rebuilds)


async def test_a_standby_publishes_nothing_until_its_watches_are_live(bus):
    old, new, feed = Source(bus, "a", "b"), Source(bus, "a", epoch=2), ViewFeed(bus, [PodRecord], utc_now)
    new.live = False
    async with running(feed.run()), after(old, new), running(new.run()):
        await until(feed.is_fresh)
        await asyncio.sleep(0.3)
        assert pods_in(feed) == old.pods
        new.live = True
        await until(lambda: pods_in(feed) == new.pods)
    assert await streams(bus) == [FIRST.stream]


@pytest.mark.parametrize("trouble", ["wiped", "emptied", "behind", "other settings", "waste"])
async def test_a_stream_that_cannot_be_carried_on_is_replaced(bus, trouble):
    options = {"other settings": {"unwatched": ("services",)}, "waste": {"waste_allowance": 0}}.get(trouble, {})
    old, new = Source(bus, "kept", "gone"), Source(bus, "kept", "new", epoch=2, **options)
    feed, jetstream = ViewFeed(bus, [PodRecord], utc_now), bus.jetstream()
    async with running(feed.run()), after(old, new):
        if trouble in ("wiped", "emptied"):
            await jetstream.delete_stream(FIRST.stream)
        if trouble == "emptied":
            await jetstream.add_stream(name=FIRST.stream, subjects=FIRST.subjects(), storage="memory")
        if trouble == "behind":
            for each in await jetstream.consumers_info(FIRST.stream):
                await jetstream.delete_consumer(FIRST.stream, each.name)
            await tell(bus, FIRST, "unheard")
        async with running(new.run()):
            await until(lambda: pods_in(feed) == new.pods)
            assert await feed.confirm()
    assert await streams(bus) == [SECOND.stream]


async def test_a_stream_that_was_emptied_before_the_standby_read_it_is_replaced(bus):
    old, new = Source(bus, "kept", "gone"), Source(bus, "kept", "new", epoch=2)
    feed, jetstream = ViewFeed(bus, [PodRecord], utc_now), bus.jetstream()
    async with running(feed.run()):
        async with running(old.run()):
            await until(lambda: pods_in(feed) == old.pods)
        await jetstream.delete_stream(FIRST.stream)
        await jetstream.add_stream(name=FIRST.stream, subjects=FIRST.subjects(), storage="memory")
        await tell(bus, FIRST, "new")
        last_words = msgspec.json.encode(Marker(FIRST, FIRST, 4, {"pods": 3}))
        async with running(new.stand_by()):
            while not new.standby.follower.sequence_in(FIRST.stream):
                with pytest.raises(BadRequestError):
                    await jetstream.publish(
                        FIRST.marker_subject, last_words, headers={Header.EXPECTED_LAST_SEQUENCE.value: "6"}
                    )
            async with running(new.run()):
                await until(lambda: pods_in(feed) == new.pods)
    assert await streams(bus) == [SECOND.stream]


async def test_a_leader_that_wakes_late_leaves_its_successors_stream_alone(bus):
    successor, late = Source(bus, "a", epoch=3), Source(bus, "stale", epoch=2)
    async with after(successor, late), running(late.run()):
        await until(lambda: late.publisher.publishing)
    assert (await bus.jetstream().stream_info("FACTS_3_1")).config.subjects == Generation(3, 1).subjects()


async def test_waste_stays_bounded_over_many_takeovers(bus):
    sources = [Source(bus, *"abcdef", epoch=epoch, waste_allowance=0) for epoch in range(1, 9)]
    names = set()
    async with running(*(each.stand_by() for each in sources)):
        for turn, source in enumerate(sources):
            source.put("a", node_name=str(turn))
            async with running(source.run()):
                await until(lambda source=source: source.publisher.publishing)
                await asyncio.sleep(0.05)
            (stream,) = await bus.jetstream().streams_info()
            names.add(stream.config.name)
            assert stream.state.messages <= 2 * len(source.pods) + 1
    assert 1 < len(names) < len(sources) / 2


async def test_a_replay_trusts_neither_an_earlier_leaders_marker_nor_its_stand_ins(bus):
    feed, jetstream = ViewFeed(bus, [PodRecord], utc_now), bus.jetstream()
    await jetstream.add_stream(name=FIRST.stream, subjects=FIRST.subjects())
    await tell(bus, FIRST, "a")
    await mark(bus, Marker(FIRST, FIRST, 1, {"pods": 1}))
    await jetstream.update_stream(name=FIRST.stream, subjects=SECOND.subjects())
    async with running(feed.run()):
        await asyncio.sleep(0.05)
        # The second leader's version of the pod has moved behind this marker.
        await mark(bus, Marker(SECOND, FIRST, 2, {"pods": 1}, rewritten={"pods": 1}))
        await asyncio.sleep(0.3)
        assert not feed.is_fresh() and not pods_in(feed)
        await tell(bus, SECOND, "a", node_name="n")
        await mark(bus, Marker(SECOND, FIRST, 3, {"pods": 1}, rewritten={"pods": 1}))
        await until(feed.is_fresh)
    assert pods_in(feed)["a"].node_name == "n"
