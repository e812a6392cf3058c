"""`joiner why`, `get` and `replay`, against the real app."""

import asyncio
import csv
import json
import re

import pytest
from typer.testing import CliRunner

from services.cli.ask import follow
from services.cli.client import Client
from services.cli.main import app
from shared.events import types as ev
from tests.support.api import TOKEN
from tests.support.site import advise, open_site, populate

HOSTILE, SHOWN = "[red]x[/red]\x1b[2J\n", r"[red]x[/red]\x1b[2J\n"


@pytest.fixture
async def site(database_url):
    async with open_site(database_url) as opened:
        await populate(opened, HOSTILE)
        yield opened


async def joiner(site, line, status=0):
    env = {"JOINER_SERVER": site.url, "JOINER_TOKEN": TOKEN}
    result = await asyncio.to_thread(CliRunner().invoke, app, line, env=env, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status > 1 else result.stdout


async def test_every_answer_as_a_table_and_as_json(site):
    await advise(site, HOSTILE)
    await site.leader.record(ev.ClaimLaunched("new", "id", ev.Purchase("small", "a", "on-demand", 0.25)))
    hostile = re.escape(SHOWN)
    for line, pattern in {
        "why pod huge-0": f"NodePool default: {hostile}",
        "why pod db-0 -n shop": "Pod shop/db-0: scheduled",
        "why node guarded": rf"Why it stays\n  {hostile} \[pdb\]",
        "why node new": r"runner-up +large +b +on-demand +1\.0000",
        "get nodes --sort usd_per_hour --descending": rf"MEMORY\nbusy .* 1\.0000 +4 +75%(.|\n)*{hostile}",
        "get nodes --at 0s": r"\nnew +default +small",
        "get nodeclaims --phase ready": r"\nguarded +ready",
        "get nodepools": r"\ndefault +yes",
        "get timeline new": "ClaimPlanned",
        "get pending-pods": f"default/huge-0 +refused .*{hostile}",
        "get decisions --since 1h": r"\nlaunch .* committed +\+0\.2500",
        "get decision launch": f"runner-up(.|\n)*{hostile}",
        "get blocked-savings": "PodDisruptionBudget default/web +pdb +1",
        "get cost": r"By namespace(.|\n)*shop",
        "get cost-history --since 7d": (
            r"ON RECORD(.|\n)* [01]% .*1\.2500 (.|\n)* in the 0\.0\d hours that are on record"
        ),
        "get cost-history --since 1h --by namespace": r"1\.2500 +0\.7500 .*shop 1\.0000",
        "get events --type ClaimKept": r"^ *\d+ .* claim/guarded .*\n$",
        "get advice": rf"would save \$1\.0000(.|\n)*{hostile}",
    }.items():
        text = await joiner(site, line)
        assert re.search(pattern, text), f"{line}\n{text}"
        assert "\x1b" not in text
        assert any(json.loads(await joiner(site, f"{line} -o json")).values())

    rows = list(csv.DictReader((await joiner(site, "get cost -o csv")).splitlines()))
    assert {"shop", "default"} <= {row["name"] for row in rows}
    assert "shop" in await joiner(site, "get cost-history --by namespace -o csv")


async def test_bad_input_is_named(site):
    assert "phase: Input should be" in await joiner(site, "get nodes --phase sleepy", status=2)
    assert "'ClaimLaunched'" in await joiner(site, "get events --type Launched", status=2)
    assert "neither a time" in await joiner(site, "get events --since yesterday", status=2)
    assert "--namespace" in await joiner(site, "why pod shop/db-0 -n other", status=2)
    assert await joiner(site, "why node missing", status=1) == ""


async def test_following_loses_and_doubles_nothing_across_a_break(site, monkeypatch):
    monkeypatch.setattr(follow, "RETRY_S", 0)
    client = Client(site.url, TOKEN)
    events = follow.follow_events(client, lambda: client.items("events", most=1))

    async def next_stream():
        return (await asyncio.to_thread(next, events))["stream"]

    assert await next_stream() == "claim/guarded"
    await site.leader.record(ev.OrphanFound("before"))
    assert await next_stream() == "instance/before"
    site.hang_up()
    await site.leader.record(ev.OrphanFound("during"))
    assert await next_stream() == "instance/during"
    events.close()
