"""Pruning and rebuilding, on a real log."""

import asyncio
from datetime import timedelta

import pytest
import sqlalchemy as sa
from msgspec.structs import replace
from typer.testing import CliRunner

from services.api import retention
from services.api.projections import PROJECTIONS
from services.api.read_models import Projection, ReadModels
from services.api.rebuilding import rebuild
from services.cli.main import app
from shared.events import types as ev
from shared.events.admission import Input
from shared.events.database import Database, HistoryLostError
from shared.events.fold import Fold
from shared.events.log import Cursor
from shared.planning.problem import Refusal, Unschedulable
from shared.runtime.service import utc_now
from tests.support.history import costs_of, read_model_rows, record_at, rows_built_afresh
from tests.support.spine import PURCHASE, Leader, fresh_view, planned, pool

DAY = timedelta(days=1)
OWN, SHARED, OF_LIVE = map(Input.of, ("own", "shared", "of a live node"))
ODD_TEXT = (Unschedulable(("default/huge",), (Refusal("resources", "\x00 \\u0000"),)),)
KEPT = {
    "decision/maker",
    "claim/live",
    "claim/reopened",
    "claim/closed-lately",
    "cost/1",
    "cost/2",
    "instance/last-expired",
}


def decided(name, *inputs, refused=()):
    return ev.ProvisioningDecided(
        name, ev.Provenance("1", {each.digest: each.digest for each in inputs}), (), refused, 0
    )


def life(name):
    return (
        ev.ClaimAdopted(name, name, "default"),
        ev.ClaimLaunched(name, name, PURCHASE),
        ev.ClaimClosed(name, "deleted"),
    )


@pytest.fixture
async def past(database_url, monkeypatch):
    """A leader whose log began ten days ago."""
    monkeypatch.setattr(retention, "BATCH_STREAMS", 2)
    database, start = Database(database_url), utc_now() - 10 * DAY
    await database.migrate()
    leader = await Leader.of(database, "test", fresh_view(pool()))
    old = [*life("gone"), *life("reopened"), *life("closed-lately")[:2], decided("old", OWN, SHARED, refused=ODD_TEXT)]
    await record_at(
        leader, database, start, decided("maker", OF_LIVE), replace(planned("live"), decision="maker"), *old
    )
    waiting = ev.PodsWaiting("huge", "refused", (ev.WaitingPod("default/huge", "1"),), decision="refusal")
    await record_at(leader, database, start, decided("refusal"), waiting)
    await record_at(leader, database, start, ev.CostSampled("0", costs_of(1)))
    await record_at(leader, database, start + DAY, *(ev.CostSampled(name, costs_of(1)) for name in "12"))
    await record_at(leader, database, start + 2 * DAY, ev.OrphanFound("last-expired"))
    leader.idle_cursor = leader.fold.cursor
    news = (life("reopened")[0], life("closed-lately")[2], decided("new", SHARED))
    await leader.propose(*news, inputs=[OWN, SHARED, OF_LIVE])
    leader.database = database
    leader.prune = retention.Retention(database, leader.fold, ReadModels(database, PROJECTIONS), DAY).prune
    yield leader
    await database.close()


async def streams(leader):
    return {each.stream for each in await leader.log.find(limit=100)}


async def test_only_what_is_closed_old_and_not_needed_is_pruned(past):
    before = await read_model_rows(past.database)
    assert (await past.prune(), await past.prune()) == (3, 0)
    assert await streams(past) == KEPT | {"decision/new", "decision/refusal", "waiting/huge"}
    assert [bool(await past.log.read_input(each.digest)) for each in (OWN, SHARED, OF_LIVE)] == [False, True, True]
    rows = await read_model_rows(past.database)
    assert all(0 < len(rows[table]) < len(before[table]) for table in ("decisions", "node_spans"))
    assert set((await rebuild(past.database, PROJECTIONS)).values()) == {(0, 0)}
    assert await rows_built_afresh(past.database) == rows

    await past.record(*life("gone")[:2])
    await (fold := Fold(past.log)).load()
    assert set(fold.state.claims) == {"live", "reopened", "gone"}


async def test_an_idle_reader_keeps_its_place_and_one_that_was_overtaken_is_told(past):
    [opening] = await past.log.read_stream("claim/live")
    await past.prune()
    assert len(await past.log.read_after(past.idle_cursor)) == 3
    with pytest.raises(HistoryLostError):
        await past.log.read_after(Cursor(opening.position, opening.at))


async def test_an_append_under_way_keeps_its_input_and_its_reopened_stream(past, monkeypatch):
    monkeypatch.setattr(retention, "BATCH_STREAMS", 100)
    async with past.database.session() as session:
        await session.execute(sa.text("BEGIN"))
        events = [(decided("again", OWN), 0), (life("gone")[0], 0)]
        assert await type(past.log)(session).append(past.lease.writer, past.fold.cursor, events, [OWN])
        pruning = asyncio.create_task(past.prune())
        while not await session.execute(sa.text("SELECT 1 FROM pg_locks WHERE NOT granted")):
            assert not pruning.done()
        await session.execute(sa.text("COMMIT"))
    assert await pruning == 2
    assert await past.log.read_input(OWN.digest) == OWN.content
    assert len(await past.log.read_stream("claim/gone")) == 4


async def test_a_rebuild_mends_the_tables_while_they_are_read_and_written(past):
    await read_model_rows(past.database)
    for damage in ("UPDATE decisions SET summary = 'wrong' WHERE id = 'new'", "TRUNCATE node_spans"):
        await past.database.execute(sa.text(damage))
    seen = []

    async def meanwhile(_session, _page):
        if not seen:
            await past.record(decided("late"))
            seen.extend([len((await read_model_rows(past.database))["decisions"]), await past.prune()])

    counts = await rebuild(past.database, [*PROJECTIONS, Projection((), meanwhile)])
    assert (counts["decisions"], counts["node_spans"], seen) == ((1, 1), (0, 3), [5, 0])
    assert await read_model_rows(past.database) == await rows_built_afresh(past.database)
    assert await past.prune() == 3


def test_the_command_says_what_is_wrong(database_url, tmp_path):
    for arguments, url, cause in [
        ([], "", "DATABASE_URL"),
        (["--state-dir", str(tmp_path)], "", "no running stack"),
        ([], database_url, "no event log"),
        ([], f"{database_url}x", "does not exist"),
    ]:
        result = CliRunner().invoke(app, ["rebuild", *arguments], env={"DATABASE_URL": url})
        assert result.exit_code and cause in result.output
