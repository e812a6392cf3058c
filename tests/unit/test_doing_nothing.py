"""Doing nothing is recorded when its cause changes, and only then."""

import random

import pytest
from msgspec.structs import replace

from services.api.replay import replay
from services.disruption import keeping
from shared.capacity.new_claims import chosen_nodes
from shared.events import types as ev
from shared.events.fleet import machine
from shared.model import names
from shared.model.cluster import Node
from shared.model.meta import canonical_json
from shared.model.pods import PodRecord
from shared.planning.planner import PLANNER_VERSION, plan
from tests.support.cause_cases import LARGE, SMALL, refused
from tests.support.explaining import app, pending, provisioner, review
from tests.support.fleets import Fleet
from tests.support.problems import machine as priced_machine
from tests.support.random_problems import random_case


def waits(fleet):
    return [(each.code, len(each.pods)) for each in fleet.log.events if isinstance(each, ev.PodsWaiting)]


async def test_waiting_pods_are_recorded_once_even_across_restarts():
    fleet = refused(cpu="3")
    fleet.put(*pending("first"))
    await provisioner(fleet)()
    fleet.put(*pending("second"))
    for _ in range(3):
        await provisioner(fleet)()
    assert waits(fleet) == [("refused", 1), ("launching", 1), ("seated", 1)]
    assert fleet.log.count(ev.ProvisioningDecided) == 1

    fleet.set_pool(template={"taints": [{"key": "db", "effect": "NoSchedule"}]})
    await provisioner(fleet)()
    assert waits(fleet)[3:] == [("refused", 1)] and len(fleet.state.notes) == 3
    for pod in list(fleet.view.all(PodRecord)):
        fleet.view.apply(PodRecord, pod.uid, None)
    await provisioner(fleet)()
    assert not (fleet.state.notes or fleet.state.waits)


async def test_a_pod_that_the_scheduler_keeps_refusing_is_recorded_once():
    fleet = refused()
    fleet.add_node("small")
    for _ in range(2):
        one_pass = provisioner(fleet)
        for _ in range(3):
            await one_pass()
            fleet.wait(minutes=2)
    assert waits(fleet) == [("seated", 1), ("scheduler_disagrees", 1)]


@pytest.mark.parametrize("others", [False, True])
async def test_its_node_is_held_without_renewals_until_it_has_gone(others):
    fleet = refused()
    fleet.add_node("small", name="home")
    [pod] = fleet.view.all(PodRecord)
    fleet.put(*pending("huge", int(others), cpu="99"))
    one_pass = provisioner(fleet)
    for _ in range(20):
        await one_pass()
        fleet.wait(minutes=2)
    assert fleet.log.count(ev.ClaimHeld) == 2 and machine(fleet.view, fleet.state, "home").held(fleet.now())
    fleet.view.apply(PodRecord, pod.uid, None)
    for _ in range(2):
        await provisioner(fleet)()
    assert fleet.log.count(ev.HoldReleased) == 1 and not machine(fleet.view, fleet.state, "home").held(fleet.now())


@pytest.mark.parametrize(
    ("min_saving", "ending"),
    [
        ("20%", "it takes over $0.0200 to be worth the evictions"),
        ("0%", "no move in this pool is made for $0.0010 or less"),
    ],
)
async def test_a_saving_that_is_too_small_is_told_with_the_threshold_that_it_misses(min_saving, ending):
    fleet = Fleet([SMALL, priced_machine("alike", 2, 8, 0.0995)])
    fleet.set_pool(annotations={"joiner.sh/min-saving": min_saving})
    fleet.add_node("small", app("web", cpu="1500m"), name="only")
    for _ in range(2):
        await review(fleet)
    (cause,) = fleet.state.claims["only"].kept.causes
    assert cause.message == f"moving its pods would save at most $0.0005 an hour, and {ending}"


async def test_an_idle_fleets_log_does_not_grow_even_across_restarts():
    fleet, dice = Fleet([SMALL, LARGE]), random.Random(1)
    for index in range(6):
        fleet.add_node("small", app(f"app{index}", cpu="1500m"))
    jobs = app("job", 8, {"owner_kind": "Job"}, cpu="2")
    fleet.add_node("large", jobs, name="busy")
    for _ in range(2):
        await review(fleet)
    assert {each.kept.causes[0].code for each in fleet.state.claims.values()} == {"saving_too_small", "job_pod"}

    known = len(fleet.log.events)
    for round_ in range(6):
        fleet.wait(minutes=3)
        if round_ % 2:
            for pod in dice.sample(jobs, len(jobs)):  # a new view has another order
                fleet.view.apply(PodRecord, pod.uid, None)
                fleet.put(replace(pod, node_name="busy"))
            fleet.restart()
            await review(fleet, search=False)
        await review(fleet)
    assert fleet.log.events[known:] == []


async def test_a_large_fleet_causes_no_flood():
    size, fleet = keeping.MOST_PER_PASS + 20, Fleet([SMALL])
    nodes = [fleet.add_node("small") for _ in range(size)]
    await review(fleet, search=False)
    assert fleet.log.count(ev.ClaimKept) == keeping.MOST_PER_PASS
    await review(fleet, search=False)

    known = len(fleet.log.events)
    fleet.set_pool(annotations={names.PAUSED: "true"}, consolidate_after="Never")
    await review(fleet, search=False)
    assert [type(each) for each in fleet.log.events[known:]] == [ev.PoolRestrained]

    known = fleet.log.count(ev.ClaimKept)
    for name in nodes:
        fleet.state.claims[name].times_kept = keeping.FREE_RECORDS
        fleet.annotate(Node, name, {names.DO_NOT_DISRUPT: "true"})
    for _ in range(3):
        await review(fleet, search=False)
    assert fleet.log.count(ev.ClaimKept) - known == keeping.MOST_SAVED_UP + 2 * keeping.SETTLING.seconds


async def test_a_cause_that_does_not_last_is_not_recorded():
    fleet = Fleet([SMALL])
    node = fleet.add_node("small")
    await review(fleet, search=False)
    for value in ("true", "false") * 3:
        fleet.annotate(Node, node, {names.DO_NOT_DISRUPT: value})
        await fleet.moves.keeping.one_pass()
        fleet.log.now += keeping.SETTLING
    assert fleet.log.count(ev.ClaimKept) == 1


@pytest.mark.parametrize("seed", range(30))
def test_a_plan_accounts_for_every_offering_and_replays_from_json(seed):
    problem, catalog = random_case(seed)
    result = plan(problem, catalog)
    for node in result.nodes:
        assert sum(node.choice.ruled_out.values()) == node.choice.offerings - 1
        assert node.instance_type not in {each.instance_type for each in node.choice.runners_up}
    chosen = chosen_nodes(result.nodes, ["any"] * len(result.nodes))
    decided = ev.ProvisioningDecided("d", ev.Provenance(PLANNER_VERSION, {}), chosen, result.unschedulable, 0)
    assert not replay(decided, {"problem": canonical_json(problem), "catalog": canonical_json(catalog)}).differences
