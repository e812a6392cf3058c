"""The REST endpoints, over a real log."""

import pytest
import sqlalchemy as sa

from shared.events import types as ev
from shared.events.database import Database
from shared.planning.problem import Refusal, Unschedulable
from tests.support.api import TOKEN, client_of, sources_of
from tests.support.proxies import TcpProxy
from tests.support.spine import NOW, PROVENANCE, PURCHASE, Leader, fresh_view, machine, planned, pool, removal

PATHS = ["decisions", "decisions/launch", "nodeclaims", "nodepools"]


@pytest.fixture
async def api(database_url):
    async with TcpProxy(database_url) as proxy:
        database = Database(proxy.url)
        await database.migrate()
        view = fresh_view(pool(limits={"cpu": 100}), pool("gpu"), *machine("m1"), *machine("m2"), *machine("m3", "gpu"))
        leader = await Leader.of(database, "test", view)
        chosen = ev.ChosenNode("new", "default", PURCHASE, ("default/web",))
        refused = Unschedulable(("default/huge",), (Refusal("resources", "too big", "gpu", {"cpu": 3}),))
        await leader.propose(ev.ProvisioningDecided("launch", PROVENANCE, (chosen,), (), 0.1), planned("new"))
        await leader.record(ev.ProvisioningDecided("refuse", PROVENANCE, (), (refused,), 0.1))
        await leader.propose(removal("m1"), removal("m3", "gpu"))
        await leader.record(ev.RemovalStarted("remove-m3"), ev.RemovalEnded("remove-m3", "called_off", "a pod came"))
        async with client_of(sources_of(database, leader.fold, view, lambda: NOW)) as client:
            client.database, client.leader, client.view, client.proxy = database, leader, view, proxy
            yield client
        await database.close()


async def listed(api, path, **query):
    """The ids or names on all pages."""
    page = (await api.get(path, params=query)).raise_for_status().json()
    assert len(page["items"]) <= query.get("limit", 100)
    rest = await listed(api, path, **query | {"cursor": page["next_cursor"]}) if page["next_cursor"] else []
    return [item.get("id") or item["name"] for item in page["items"]] + rest


async def test_every_endpoint_needs_the_token_and_is_in_the_schema(api):
    del api.headers["Authorization"]
    wrong = [b"Bearer", b"Bearer wrong", "Bearer ☃".encode(), b"Bearer \xff", f"Basic {TOKEN}".encode()]
    for path in PATHS:
        for headers in [{}, *({"Authorization": each} for each in wrong)]:
            reply = await api.get(path, headers=headers, params={"limit": "bad"})
            assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    paths = (await api.get("http://api/openapi.json")).json()["paths"]
    assert set(paths) >= {f"/api/v1/{path}".replace("launch", "{decision_id}") for path in PATHS}
    assert all(operation["security"] for each in paths.values() for operation in each.values())


async def test_filters_and_paging(api):
    everything = ["remove-m3", "remove-m1", "refuse", "launch"]
    moment = (await api.get("decisions/refuse")).json()["at"]
    for path, query, expected in [
        ("decisions", {}, everything),
        ("decisions", {"kind": "provision"}, ["refuse", "launch"]),
        ("decisions", {"status": "pending"}, ["remove-m1"]),
        ("decisions", {"nodepool": "gpu"}, ["remove-m3", "refuse"]),
        ("decisions", {"nodepool": "gpu", "kind": "remove"}, ["remove-m3"]),
        ("decisions", {"kind": "provision", "status": "pending"}, []),
        ("decisions", {"kind": "remove", "status": "pending"}, ["remove-m1"]),
        ("decisions", {"nodeclaim": "new"}, ["launch"]),
        ("decisions", {"pod": "default/huge"}, ["refuse"]),
        ("decisions", {"pod": "default/unknown"}, []),
        ("decisions", {"since": moment}, everything[:3]),
        ("decisions", {"until": moment}, ["launch"]),
        ("nodeclaims", {}, ["m1", "m2", "m3", "new"]),
        ("nodeclaims", {"nodepool": "gpu"}, ["m3"]),
        ("nodeclaims", {"phase": "ready"}, ["m2", "m3"]),
        ("nodeclaims", {"phase": "planned"}, ["new"]),
        ("nodeclaims", {"phase": "disrupting"}, ["m1"]),
        ("nodepools", {"ready": False}, ["default", "gpu"]),
        ("nodepools", {"ready": True}, []),
    ]:
        for limit in (1, 100):
            assert await listed(api, path, limit=limit, **query) == expected, (path, query)


async def test_details(api):
    launch, refuse, remove = [(await api.get(f"decisions/{each}")).json() for each in ("launch", "refuse", "remove-m3")]
    assert (launch["summary"], launch["usd_per_hour"]) == ("Launch 1 node for 1 pod.", 0.25)
    assert (launch["nodes"][0]["pods"], launch["inputs"]) == (["default/web"], {"problem": "abc"})
    assert refuse["unschedulable"][0]["reason"] == "NodePool gpu: too big"
    assert (remove["status"], remove["usd_per_hour"], remove["removed"][0]["node"]) == ("called_off", -0.25, "m3")
    assert [each["type"] for each in remove["follow_ups"]] == ["RemovalStarted", "RemovalEnded"]
    assert (await api.get("decisions/unknown")).status_code == 404
    default = (await api.get("nodepools")).json()["items"][0]
    assert (default["usage"], default["limits"]) == ({"cpu": "12", "nodes": "3"}, {"cpu": "100"})


async def test_a_replacement_shows_its_new_nodes_its_net_cost_and_the_pods_that_move(api):
    old = ev.Target("m2", "m2", "m2", "default", 1.0, pods=("default/a", "default/b"))
    new = ev.ChosenNode("successor", "gpu", PURCHASE, ("default/a",))
    assert not await api.leader.propose(ev.RemovalDecided("swap", PROVENANCE, "Expired", "it is old", (old,), (new,)))

    swap = (await api.get("decisions/swap")).json()
    assert swap["summary"] == "Replace m2 with 1 node, moving 2 pods (Expired): it is old."
    assert (swap["reason"], swap["usd_per_hour"], swap["nodes"][0]["claim"]) == ("Expired", -0.75, "successor")
    assert swap["removed"][0]["pods"] == ["default/a", "default/b"]
    for query in ({"pod": "default/b"}, {"nodeclaim": "successor"}, {"nodepool": "gpu", "status": "pending"}):
        assert await listed(api, "decisions", **query) == ["swap"]


async def test_bad_input_gets_422(api):
    everywhere = ["limit=0", "limit=1001", "limit=x", "cursor=%00", "cursor=", "typo=1", "nodepool=%27%3B--"]
    for url in [
        *(f"{path}?{query}" for path in ("decisions", "nodeclaims", "nodepools") for query in everywhere),
        *(f"decisions?{query}" for query in ("kind=x", "status=x", "pod=%ff", "nodeclaim=a%0a", f"cursor={'9' * 19}")),
        *(f"decisions?since={at}" for at in ("soon", "2030-01-01T00:00:00", "0001-01-01T00:00:00%2B10:00", "nan")),
        "decisions?until=9999-12-31T23:59:59-10:00",
        "decisions/%00",
        f"decisions/{'a' * 400}",
        "nodeclaims?phase=x",
        "nodepools?ready=perhaps",
    ]:
        assert (await api.get(url)).status_code == 422, url


async def test_the_read_model_can_be_rebuilt(api):
    for event in (ev.RemovalStarted("remove-m1"), ev.RemovalEnded("remove-m1", "completed")):
        await api.leader.record(event)
        live = (await api.get("decisions")).json()
    assert live["items"][1]["status"] == "completed"
    for tables in ("projections", "projections, decisions"):
        await api.database.execute(sa.text(f"TRUNCATE {tables}"))
        assert (await api.get("decisions")).json() == live


async def test_each_outage_takes_only_its_own_endpoints(api):
    api.proxy.cut()
    assert [(await api.get(path)).status_code for path in PATHS] == [503, 503, 200, 200]
    api.proxy.mend()
    api.view.fresh_until = NOW
    assert [(await api.get(path)).status_code for path in PATHS] == [200, 200, 503, 503]
