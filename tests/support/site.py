"""A small cluster with something to say in every part of the API, served on a real port over real Postgres."""

from contextlib import asynccontextmanager
from datetime import timedelta
from types import SimpleNamespace

from msgspec.structs import replace

from services.api.access import token_guard
from services.api.app import create_app
from shared.events import types as ev
from shared.events.database import Database
from shared.model import names
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim
from shared.planning.causes import Cause, Subject
from shared.planning.problem import Choice, Refusal, RunnerUp, Unschedulable
from shared.runtime.service import utc_now
from tests.support import problems
from tests.support.api import TOKEN, sources_of
from tests.support.browser import serving
from tests.support.fleets import Fleet, replicas
from tests.support.spine import PROVENANCE, PURCHASE, Leader, planned

TYPES = [problems.machine("small", 4, 16, 0.25), problems.machine("large", 16, 64, 1.0)]


@asynccontextmanager
async def open_site(database_url):
    """It starts empty. Put objects in its `fleet`, and events through its `leader`."""
    database, fleet = Database(database_url), Fleet(TYPES)
    await database.migrate()
    fleet.view.fresh_until = max(fleet.now(), utc_now()) + timedelta(days=1)
    leader = await Leader.of(database, "test", fleet.view)
    sources = sources_of(database, leader.fold, fleet.view, utc_now, fleet.catalog)
    try:
        async with serving(create_app(sources, token_guard(TOKEN))) as server:
            yield SimpleNamespace(url=server.url, hang_up=server.hang_up, fleet=fleet, leader=leader, sources=sources)
    finally:
        await database.close()


async def populate(site, text):
    """`text` goes wherever the cluster's users have a say: in a label, and in messages."""
    fleet, leader = site.fleet, site.leader
    fleet.add_node("large", replicas(problems.pods("db", 4, cpu="3", namespace="shop")), name="busy")
    fleet.add_node("small", replicas(problems.pods("web")), name="guarded")
    fleet.add_node("small", name="odd")
    for kind in (Node, NodeClaim):
        found = fleet.view.get(kind, "odd")
        fleet.put(replace(found, metadata=replace(found.metadata, labels={**found.labels, names.ZONE: text})))
    fleet.put(*replicas(problems.pods("huge", 2, cpu="99"), phase="Pending", ready=False, unschedulable=True))

    choice = Choice(4, (RunnerUp("large", "b", "on-demand", 1.0),), {"price": 3})
    chosen = ev.ChosenNode("new", "default", PURCHASE, ("default/web-0",), choice)
    refusals = (Refusal("resources", text, "default", {"cpu": 4}),)
    refused = Unschedulable(("default/huge-0", "default/huge-1"), refusals)
    claim = replace(planned("new"), decision="launch", choice=choice)
    assert not await leader.propose(ev.ProvisioningDecided("launch", PROVENANCE, (chosen,), (refused,), 0.1), claim)
    spend = ev.Spend(2, 1.25, 0.25, 0)
    await leader.record(
        *(ev.ClaimAdopted(name, name, "default") for name in ("busy", "guarded")),
        ev.PodsWaiting("note", "refused", tuple(ev.WaitingPod(key, key) for key in refused.pods), refusals, "launch"),
        ev.CostSampled("sample", ev.Costs(spend, 0, 0.75, {"default": spend}, {"shop": 1.0})),
    )
    cause = Cause("pdb", text, Subject("PodDisruptionBudget", "default/web"))
    await leader.record(ev.ClaimKept("guarded", "Underutilized", (cause,)))


async def advise(site, text):
    vars(site.sources.settings)["observe"] = True  # they are frozen
    step = ev.AdvisedStep("Underutilized", text, (ev.AdvisedNode("busy", "default", PURCHASE, 4),), ())
    kept = ev.Obstacle("a PDB allows no eviction", 1, ("guarded",), 0.25)
    launch = ev.AdvisedNode("new/1", "default", PURCHASE, 2)
    await site.leader.record(
        ev.AdviceGiven("advice", ev.Advice(1.25, 1.5, 0.5, True, (launch,), (), (step,), (kept,), 0))
    )
    await site.leader.log.vouch(ev.AdviceGiven, utc_now() + timedelta(days=1))
