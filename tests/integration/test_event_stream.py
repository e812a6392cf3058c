"""The log over REST, in pages and live, through a real server."""

import asyncio
import contextlib
import json
import socket

import httpx
import pytest
import sqlalchemy as sa
import uvicorn

from services.api import events, tail
from shared.events import types as ev
from shared.events.database import Database
from tests.support.api import client_of, sources_of
from tests.support.spine import NOW, Leader, fresh_view, running, until


@pytest.fixture
async def api(database_url):
    database = Database(database_url)
    await database.migrate()
    leader = await Leader.of(database, "test")
    sources = sources_of(database, leader.fold, fresh_view(), lambda: NOW)
    inner = client_of(sources)
    server = uvicorn.Server(uvicorn.Config(inner._transport.app, log_config=None, lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api/v1"
        async with (
            running(server.serve([listener])),
            httpx.AsyncClient(base_url=url, headers=inner.headers, timeout=30) as client,
        ):
            client.leader, client.sources = leader, sources
            yield client
            server.force_exit = True
            await server.shutdown()
    await database.close()


@contextlib.asynccontextmanager
async def following(api, headers=None, **query):
    """Yields a function that reads so many messages with data."""
    async with api.stream("GET", "events/stream", params=query, headers=headers) as reply:
        lines = reply.raise_for_status().aiter_lines()

        async def read(count):
            messages, fields = [], {}
            while len(messages) < count:
                if line := await anext(lines):
                    fields.update([line.split(": ", 1)])
                    continue
                if "data" in fields:
                    messages.append(fields.get("event") or json.loads(fields["data"])["data"]["provider_id"])
                    assert "event" in fields or int(fields["id"]) == json.loads(fields["data"])["position"]
                fields = {}
            return messages

        await anext(lines)  # it has its place
        yield read


def found(*names):
    return map(ev.OrphanFound, names)


async def test_the_log_is_paged_and_filtered(api):
    await api.leader.record(*found(*"ab"), ev.ClaimAdopted("c", "c", "default"), *found("d"))
    third = (await api.get("events")).json()["items"][1]["at"]
    for query, expected in [
        ({}, [4, 3, 2, 1]),
        ({"limit": 2, "cursor": 4}, [3, 2]),
        ({"type": "OrphanFound"}, [4, 2, 1]),
        ({"stream": "claim/c"}, [3]),
        ({"since": third}, [4, 3]),
        ({"until": third}, [2, 1]),
        ({"since": "2999-01-01T00:00:00Z"}, []),
    ]:
        page = (await api.get("events", params=query)).json()
        assert [each["position"] for each in page["items"]] == expected
        assert page["next_cursor"] == ("2" if "limit" in query else None)


async def test_the_stream_resumes_from_the_log_and_goes_on_live(api, monkeypatch):
    monkeypatch.setattr(tail, "KEPT_EVENTS", 2)
    monkeypatch.setattr(tail, "_READ_AT_ONCE", 2)
    await api.leader.record(*found(*"abcd"))
    async with following(api) as new, following(api, {"Last-Event-ID": "1"}, after=3) as resumed:
        await api.leader.record(*found(*"efgh", "line\n\ndata: break"))
        assert await new(5) == [*"efgh", "line\n\ndata: break"]
        assert await resumed(7) == [*"bcdefgh"]
        await api.leader.record(*found("i"))
        assert await new(1) == ["i"]


async def test_the_stream_tells_of_what_is_missing(api):
    await api.leader.record(*found(*"abcd"))
    await api.sources.read_models.catch_up()
    await api.sources.database.execute(sa.text("SELECT prune_streams('{instance/b}', 4, '{}')"))
    for after, missing in ((2, False), (99, True)):
        async with api.stream("GET", "events/stream", params={"after": after}) as reply:
            first = await anext(line async for line in reply.aiter_lines() if line.startswith(("event:", "data:")))
            assert (first == "event: gap") == missing
    async with following(api, after=1) as read:
        assert await read(3) == ["gap", "c", "d"]


async def test_followers_are_bounded_and_one_that_stops_reading_holds_up_nobody(api, monkeypatch):
    monkeypatch.setattr(events, "MOST_FOLLOWERS", 2)
    async with following(api), following(api) as read:
        assert (await api.get("events/stream")).status_code == 429
        await api.leader.record(*found(*"abc"))
        assert await read(3) == [*"abc"]
    await until(lambda: not api.sources.tail.followers)

    monkeypatch.setattr(events, "STREAM_SECONDS", 0.5)
    monkeypatch.setattr(events, "GRACE_SECONDS", 0.1)
    await api.leader.record(*(ev.PoolSetBack("p", ev.Revision("", ""), "join", "c", "x" * 2**21) for _ in range(12)))
    _, stuck = await asyncio.open_connection(api.base_url.host, api.base_url.port)
    token = dict(api.headers.raw)[b"Authorization"]
    stuck.write(b"GET /api/v1/events/stream?after=0 HTTP/1.1\r\nHost: api\r\nAuthorization: " + token + b"\r\n\r\n")
    await until(lambda: api.sources.tail.followers)
    assert (await api.get("events/stream")).text.startswith("id: 15\n")
    await until(lambda: not api.sources.tail.followers)
    stuck.transport.abort()
