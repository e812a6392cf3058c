"""Times each list and "why" call on a short log and on a long one, and checks its answer."""

import asyncio
import math
import time
from contextlib import AsyncExitStack
from datetime import timedelta
from itertools import product

import sqlalchemy as sa

from services.api.projections import PROJECTIONS
from services.api.rebuilding import rebuild
from services.cli.stack import programs
from services.cli.stack.postgres import Postgres
from shared.events import types as ev
from shared.events.database import Database
from shared.model.pods import PodRecord
from shared.planning.problem import Refusal
from shared.runtime.service import utc_now
from tests.benchmarks.long_log import LIFE_EVENTS, LIFE_TIME, fill, launch_of, name_of
from tests.conftest import server_parts
from tests.support.api import client_of, sources_of
from tests.support.history import CATALOG, pod_on, priced_machine
from tests.support.spine import NOW, Leader, fresh_view, pool

SHORT_LOG = 10_000
_LIVE = [f"live{number:02}" for number in range(20)]
_ROUNDS = 30


def _items(key):
    return lambda answer: [each[key] for each in answer["items"]]


def _calls(lives, start):
    """By title: the path, its query, what to read from the answer, and what that must be."""
    middle = lives // 2
    old, then, position = name_of(middle), start + middle * LIFE_TIME, middle * LIFE_EVENTS
    recent = [name_of(number) for number in range(lives - 1, lives - 101, -1)]
    pairs = [f"{verb}-{name}" for name in recent for verb in ("remove", "make")]
    newest, removals = [*(f"make-{name}" for name in reversed(_LIVE)), *pairs][:100], pairs[::2]
    own, ids, names = [f"remove-{old}", f"make-{old}"], _items("id"), _items("name")
    minute = {"since": then.isoformat(), "until": (then + LIFE_TIME).isoformat()}
    hour = minute | {"until": (then + timedelta(hours=1)).isoformat(), "step": "5m"}
    last = lives * LIFE_EVENTS + len(_LIVE) * len(launch_of("")) + 1
    life = list(range(position + LIFE_EVENTS, position, -1))

    def fate(answer):
        return answer["state"], answer["origin"]["decision"], answer["removal"] and answer["removal"]["decision"]

    return {
        "decisions": ("decisions", {}, ids, newest),
        "decisions, kind": ("decisions", {"kind": "remove"}, ids, removals),
        "decisions, common status": ("decisions", {"status": "completed"}, ids, removals),
        "decisions, rare status": ("decisions", {"status": "pending"}, ids, []),
        "decisions, busy pool": ("decisions", {"nodepool": "default"}, ids, newest),
        "decisions, quiet pool": ("decisions", {"nodepool": "gpu"}, ids, []),
        "decisions, claim": ("decisions", {"nodeclaim": old}, ids, own),
        "decisions, pod": ("decisions", {"pod": f"shop/{old}"}, ids, own),
        "decisions, time": ("decisions", minute, ids, own),
        "decisions, deep page": ("decisions", {"cursor": life[0], "limit": 2}, ids, own),
        "one decision": (f"decisions/remove-{old}", {}, lambda answer: answer["removed"][0]["claim"], old),
        "why pod, evicted": (
            f"why/pods/shop/{old}",
            {},
            lambda answer: [each["code"] for each in answer["history"]],
            ["evicted", "move_planned", "launching"],
        ),
        "why pod, pending": ("why/pods/shop/huge", {}, lambda answer: answer["pending"]["code"], "refused"),
        "why node, gone": (f"why/nodes/node-{old}", {}, fate, ("gone", own[1], own[0])),
        "why node, live": (f"why/nodes/{_LIVE[0]}", {}, fate, ("running", f"make-{_LIVE[0]}", None)),
        "timeline": (f"nodeclaims/{old}/timeline", {}, lambda answer: _items("type")(answer)[-1], "RemovalEnded"),
        "pending-pods": ("pending-pods", {}, _items("code"), ["refused"]),
        "savings/blocked": ("savings/blocked", {}, names, _LIVE),
        "nodes": ("nodes", {}, names, _LIVE),
        "nodeclaims": ("nodeclaims", {}, names, _LIVE),
        "nodepools": ("nodepools", {}, _items("nodes"), [len(_LIVE)]),
        "cost": ("cost", {}, lambda answer: answer["usd_per_hour"], 0.4 * len(_LIVE)),
        "cost/history, an hour": ("cost/history", hour, lambda answer: answer["usd"], 3),
        "history/nodes": ("history/nodes", {"at": (then + LIFE_TIME / 2).isoformat()}, _items("claim"), [old]),
        "events": ("events", {}, _items("position"), list(range(last, last - 100, -1))),
        "events, common type": ("events", {"type": "PodEvicted"}, _items("stream"), [f"claim/{n}" for n in recent]),
        "events, rare type": ("events", {"type": "OrphanFound"}, _items("position"), []),
        "events, stream": ("events", {"stream": f"decision/make-{old}"}, _items("position"), life[-1:]),
        "events, time": ("events", minute, _items("position"), life),
    }


async def _serve(postgres, events, cleanup):
    """A client, and its calls, for a log with so many events of the past and a small live cluster."""
    admin, url = Database(postgres.url), f"{postgres.url.rpartition('/')[0]}/log{events}"
    await admin.execute(sa.text(f"CREATE DATABASE log{events}"))
    await admin.close()
    database, lives = Database(url, statement_seconds=600), events // LIFE_EVENTS
    cleanup.push_async_callback(database.close)
    await database.migrate()
    start = utc_now() - (lives + 1) * LIFE_TIME
    await fill(database, url, lives, start)

    view = fresh_view(pool())
    leader, huge = await Leader.of(database, "bench", view), pod_on("", "shop", "huge", 99, unschedulable=True)
    refused = ev.PodsWaiting("huge", "refused", (ev.WaitingPod(huge.key, huge.uid),), (Refusal("resources", "big"),))
    if rejection := await leader.propose(*(event for name in _LIVE for event in launch_of(name)), refused):
        raise RuntimeError(f"the live cluster was refused: {rejection}")
    view.apply(PodRecord, huge.uid, huge)
    for fact in (fact for name in _LIVE for fact in (*priced_machine(name), pod_on(name, "shop", name, 1))):
        view.apply(type(fact), fact.uid, fact)
    sources = sources_of(database, leader.fold, view, lambda: NOW, CATALOG)
    await sources.read_models.catch_up()
    if events == SHORT_LOG and set((await rebuild(database, PROJECTIONS)).values()) != {(0, 0)}:
        raise RuntimeError("the copied read models are not what the projections make")
    return await cleanup.enter_async_context(client_of(sources)), _calls(lives, start)


async def _seconds(client, title, path, query, read, expected):
    began = time.perf_counter()
    reply = await client.get(path, params=query)
    seconds = time.perf_counter() - began
    if (answer := read(reply.raise_for_status().json())) != expected:
        raise RuntimeError(f"{title}: expected {expected}, got {answer}")
    return seconds


async def _measure(postgres, long_log):
    async with AsyncExitStack() as cleanup:
        logs = [await _serve(postgres, events, cleanup) for events in (SHORT_LOG, long_log)]
        best = {title: [math.inf] * len(logs) for title in logs[0][1]}
        # In turns, and spread over the whole run, so that a busy spell slows neither log alone.
        for _, title, (index, (client, calls)) in product(range(_ROUNDS), best, enumerate(logs)):
            best[title][index] = min(best[title][index], await _seconds(client, title, *calls[title]))
        return best


def history_goals(long_log):
    with server_parts(programs.POSTGRES) as parts:
        postgres = Postgres(*parts)
        postgres.launch()
        postgres.wait_until_ready()
        best = asyncio.run(_measure(postgres, long_log))
    print(f"{'CALL, best ms with so many events':40}{SHORT_LOG:10,}{long_log:12,}")
    for title, (short, long) in best.items():
        print(f"{title:40}{short * 1000:10.1f}{long * 1000:12.1f}")
    print()
    return [(f"{title}, long / short", long / short, 2) for title, (short, long) in best.items()]
