"""Nodes, cost now and over time, and past nodes: over REST, on a real log."""

import asyncio
import csv
import random
from datetime import timedelta
from itertools import pairwise
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from services.api.cost_series import Series, Stretch
from services.nodeclaim_lifecycle import costs as recording
from services.nodeclaim_lifecycle.onlooker import Onlooker
from shared.events import types as ev
from shared.events.database import Database
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.pods import PodRecord
from shared.runtime.context import Context
from shared.runtime.service import utc_now
from tests.support.api import client_of, sources_of
from tests.support.history import (
    CATALOG,
    costs_of,
    pod_on,
    priced_machine,
    read_model_rows,
    record_at,
    rows_built_afresh,
)
from tests.support.spine import NOW, PURCHASE, Leader, edited, fresh_view, planned, pool, running, until

HOUR = timedelta(hours=1)


@pytest.fixture
async def api(database_url):
    database = Database(database_url)
    await database.migrate()
    view = fresh_view(
        *(pool(), pool("batch")),
        *(*priced_machine("m1"), *priced_machine("m2", "dear", "batch"), *priced_machine("m3", "unlisted")),
        *(pod_on("m1", "shop", "web", 2), pod_on("m1", "kube-system", "agent", 1, owner_kind="DaemonSet")),
        *(pod_on("m2", "shop", "db", 0.5), pod_on("m2", "1e5", "job", 1.5)),
        *(pod_on("m2", "shop", "done", 2, phase="Succeeded"), pod_on("", "shop", "waiting", 1)),
    )
    leader = await Leader.of(database, "test", view)
    async with client_of(sources_of(database, leader.fold, view, lambda: NOW, CATALOG)) as client:
        client.database, client.leader, client.view = database, leader, view
        yield client
    await database.close()


async def got(api, path, **query):
    return (await api.get(path, params=query)).raise_for_status().json()


async def claims(api, path, **query):
    page = await got(api, path, **query | {"limit": 1})
    rest = await claims(api, path, **query | {"cursor": page["next_cursor"]}) if page["next_cursor"] else []
    return [each["claim"] for each in page["items"]] + rest


async def test_nodes_are_filtered_sorted_and_paged(api):
    await api.leader.propose(planned("new"))
    for query, expected in [
        ({}, "m1 m2 m3 new"),
        ({"sort": "usd_per_hour", "order": "desc"}, "m2 m1 new m3"),
        ({"sort": "cpu_fill"}, "m3 new m2 m1"),
        ({"sort": "nodepool"}, "m2 m1 m3 new"),
        ({"nodepool": "default", "phase": "ready"}, "m1 m3"),
        ({"search": "DEA"}, "m2"),
        ({"zone": "b"}, ""),
    ]:
        assert await claims(api, "nodes", **query) == expected.split(), query
    page = await got(api, "nodes", limit=1)
    first = page["items"][0]
    assert (page["total"], first["pods"], first["memory_fill"], first["usd_per_hour"]) == (4, 2, 0.75, 0.4)
    assert [each["usd_per_hour"] for each in (await got(api, "nodepools"))["items"]] == [0.8, 0.4]


async def test_cost_is_split_and_follows_the_pods(api):
    cost = await got(api, "cost")
    assert (cost["nodes"], cost["unpriced_nodes"], cost["usd_per_hour"]) == (3, 1, 1.2)
    assert (cost["idle_usd_per_hour"], cost["daemon_usd_per_hour"], cost["floor_usd_per_hour"]) == (0.5, 0.1, 0.4)
    assert [(each["name"], each["usd_per_hour"]) for each in cost["pools"]] == [("batch", 0.8), ("default", 0.4)]
    assert {each["name"]: each["usd_per_hour"] for each in cost["namespaces"]} == {"shop": 0.3, "1e5": 0.3}
    rows = list(csv.reader((await api.get("cost?format=csv")).text.splitlines()))
    assert ["total", "", "1.200000"] in rows and ["namespace", "'1e5", "0.300000"] in rows

    api.view.apply(PodRecord, "1e5/job", None)
    cost = await got(api, "cost")
    assert (cost["idle_usd_per_hour"], cost["floor_usd_per_hour"], len(cost["namespaces"])) == (0.8, 0.25, 1)


async def test_cost_over_time_is_weighted_by_time(api, monkeypatch):
    monkeypatch.setattr("services.api.cost_hours._AT_ONCE", 1)
    for hours, costs in ((5, costs_of(2)), (2.75, costs_of(6, "=cmd()", floor=1)), (2, costs_of(1))):
        await record_at(api.leader, api.database, NOW - hours * HOUR, ev.CostSampled(str(hours), costs))
    query = {"since": (NOW - 3 * HOUR).isoformat(), "until": (NOW + 2 * HOUR).isoformat(), "step": "1h"}

    history = await got(api, "cost/history", by="namespace", **query)
    assert [(each["usd_per_hour"], each["floor_usd_per_hour"]) for each in history["points"]] == [
        *((5, 1), (1, None), (1, None))  # none for the future
    ]
    assert (history["usd"], history["points"][0]["groups"]) == (7, {"shop": 0.25, "=cmd()": 2.25})
    day = await got(api, "cost/history")
    assert (day["step_seconds"], len(day["points"]), day["usd"]) == (300, 60, pytest.approx(11, abs=1e-3))
    text = (await api.get("cost/history", params=query | {"by": "namespace", "format": "csv"})).text
    assert ["namespace", "'=cmd()", "2.250000", "2.250000"] in [row[2:] for row in csv.reader(text.splitlines())]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-20, 120), st.integers(0, 9)), max_size=8), st.integers(1, 150))
def test_the_steps_add_up_to_what_each_second_cost(samples, step):
    samples.sort(key=lambda each: each[0])
    second = timedelta(seconds=1)
    series = Series(NOW, NOW + 100 * second, step * second)
    for at, usd_per_second in samples:
        series.add(Stretch(NOW + at * second, NOW + at * second, costs_of(3600 * usd_per_second)))
    series.hold_until(NOW + 100 * second)
    held = [next((usd for at, usd in reversed(samples) if at <= moment), 0) for moment in range(100)]
    assert sum(each.usd for each in series.points("pool")) == pytest.approx(sum(held))


async def test_which_nodes_ran_at_a_past_time(api):
    for hour, events in enumerate(
        [
            (planned("a"), planned("never"), ev.ClaimAdopted("old", "1", "batch", ("dear", "a", "on-demand"))),
            (ev.ClaimLaunched("a", "i-1", PURCHASE), ev.ClaimRegistered("a", "node-a")),
            (ev.ClaimClosed("a", "deleted"), ev.ClaimClosed("never", "never_created")),
            (ev.ClaimAdopted("a", "2", "batch"), ev.ClaimRegistered("a", "namesake"), ev.ClaimClosed("old", "deleted")),
        ]
    ):
        await record_at(api.leader, api.database, NOW + hour * HOUR, *events)
        await got(api, "history/nodes", at=NOW.isoformat())
    times = [(NOW + hour * HOUR).isoformat() for hour in (-1, 0, 1.5, 2, 9)]
    assert [await claims(api, "history/nodes", at=at) for at in times] == [[], ["old"], ["a", "old"], ["old"], ["a"]]
    [first] = (await got(api, "history/nodes", at=times[2], nodepool="default"))["items"]
    assert (first["node"], first["usd_per_hour"], first["ended_at"]) == ("node-a", 0.25, "2030-01-01T02:00:00Z")
    assert [each["usd_per_hour"] for each in (await got(api, "history/nodes", at=times[1]))["items"]] == [0.8]


async def test_observed_nodes_are_recorded_as_they_come_and_go(api):
    leader, feed = api.leader, SimpleNamespace(view=api.view)
    kube = SimpleNamespace(get=lambda *_: asyncio.sleep(0))
    async with running(Onlooker(Context(utc_now, feed, leader.fold, leader.gate, kube, None, None)).run()):
        await until(lambda: len(leader.fold.state.claims) == 3)
        before = utc_now().isoformat()
        api.view.apply(NodeClaim, api.view.get(NodeClaim, "m2").uid, None)
        await until(lambda: len(leader.fold.state.claims) == 2)
    then = (await got(api, "history/nodes", at=before))["items"]
    assert {each["claim"]: each["usd_per_hour"] for each in then} == {"m1": 0.4, "m2": 0.8, "m3": None}
    assert await claims(api, "history/nodes", at=utc_now().isoformat()) == ["m1", "m3"]


async def test_a_long_range_is_read_by_the_hour_and_gives_the_same_figures(api):
    draw, start = random.Random(1), NOW - 8 * HOUR
    for number, minutes in enumerate(sorted(draw.sample(range(-90, 470), 30))):
        at = start + minutes * HOUR / 60
        costs = costs_of(draw.randint(1, 9), draw.choice("ab"), draw.choice([None, 1, 2]))
        await record_at(
            api.leader, api.database, at, ev.CostSampled(str(number), costs, draw.choice([None, at - HOUR / 9]))
        )

    async def points(hours):
        query = {"since": (NOW - hours * HOUR).isoformat(), "until": (NOW - HOUR / 2).isoformat(), "by": "namespace"}
        return (await got(api, "cost/history", step="3h", **query))["points"]

    fine = await points(12)
    assert len(fine) == 4 and await points(2159.5) == fine
    assert await read_model_rows(api.database) == await rows_built_afresh(api.database)
    summed = sa.text("DELETE FROM events WHERE at < :hour")
    await api.database.execute(summed, hour=NOW - HOUR)
    assert await points(2160) == fine  # without the samples
    assert (await api.get("cost/history?since=2029-12-20T00:00:00Z&step=90m")).status_code == 422


async def test_no_cost_is_made_up_for_the_time_that_nobody_watched(api):
    leader, samples = api.leader, []
    await record_at(leader, api.database, NOW - 9 * HOUR, ev.CostSampled("first", costs_of(2)))
    await leader.log.vouch(ev.CostSampled, NOW - 8 * HOUR)
    assert (await got(api, "cost/history"))["usd"] == pytest.approx(2, abs=1e-3)

    leader.fold.on_recorded(samples.append)
    market = SimpleNamespace(catalog=CATALOG, catalog_digest="1", sold_out=())
    feed = SimpleNamespace(view=api.view, is_fresh=lambda: True)
    cloud = SimpleNamespace(market=lambda _: asyncio.sleep(0, market))
    for _ in range(2):
        context = Context(lambda: NOW, feed, leader.fold, leader.gate, None, cloud, None)
        await recording.CostRecorder(context, timedelta(minutes=1))._sample()
    assert [each.event.unwatched_since for each in samples] == [NOW - 8 * HOUR]
    await api.database.execute(sa.text("UPDATE events SET at = :at WHERE stream <> 'cost/first'"), at=NOW - HOUR)
    assert (await got(api, "cost/history", step="1h"))["usd"] == 2 + 1.2
    assert (await got(api, "cost/history", step="1h", until=(NOW - 3 * HOUR).isoformat()))["usd"] == 2


async def test_bad_input_names_its_parameter(api):
    for url in [
        *("nodes?cursor=x", "nodes?cursor=W10=", "nodes?cursor=%E2%98%83", "nodes?sort=x", "cost?format=x"),
        *(f"cost/history?step={step}" for step in ("0", "1s", "soon", "1.5s", "9" * 30, "%D9%A3")),
        *("cost/history?since=2031-01-01T00:00:00Z", "cost/history?by=x", "history/nodes?at=x"),
        *("events?stream=%00", "events?cursor=x", "events/stream?after=-1", "events/stream?typo=1"),
    ]:
        reply = await api.get(url)
        assert (reply.status_code, reply.json()["detail"][0]["loc"][1]) == (422, url.split("?")[1].split("=")[0]), url


async def test_cost_is_recorded_only_when_it_changes_and_at_a_bounded_rate(api, monkeypatch):
    monkeypatch.setattr(recording, "MOST_NAMESPACES", 2)
    leader, interval, samples, looks = api.leader, timedelta(seconds=0.2), [], []
    leader.fold.on_recorded(samples.append)

    async def market(_digest):
        looks.append(utc_now())
        return SimpleNamespace(catalog=CATALOG, catalog_digest="1", sold_out=())

    def recorder():
        feed, cloud = SimpleNamespace(view=api.view, is_fresh=lambda: True), SimpleNamespace(market=market)
        return recording.CostRecorder(Context(utc_now, feed, leader.fold, leader.gate, None, cloud, None), interval)

    async with running(recorder().run()):
        await until(lambda: samples)
    async with running(recorder().run()):  # after a restart
        await until(lambda: len(looks) == 2)
        for number in range(20):
            api.view.apply(PodRecord, f"ns{number}/p", pod_on("m2", f"ns{number}", "p", 0.05))
            await asyncio.sleep(0.02)
        await until(lambda: samples[-1].event.costs.namespaces.get("(other)") == 0.2)
    assert all(b.at - a.at >= interval and a.event.costs != b.event.costs for a, b in pairwise(samples))

    count, seen = len(samples), len(looks)
    async with running(recorder().run()):
        while len(looks) < seen + 3:
            api.view.apply(NodePool, "batch", edited(api.view.get(NodePool, "batch")))
            await asyncio.sleep(0.05)
    assert len(samples) == count
