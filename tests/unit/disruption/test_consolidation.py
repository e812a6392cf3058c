"""Which moves a pass makes for a saving."""

from datetime import timedelta

import msgspec
import pytest
from msgspec.structs import replace

from shared.events import types as ev
from shared.model import names
from shared.model.catalog import Catalog
from shared.model.cluster import DaemonSet, Node, PodDisruptionBudget
from shared.model.karpenter import NodeClaim
from shared.planning.moves.consolidating import consolidate
from shared.planning.moves.review import Review, Verdict
from shared.planning.problem import Problem
from tests.support import manifests
from tests.support.fleets import Fleet, replicas
from tests.support.problems import apart, machine, node, pods, pool, term

SMALL, MEDIUM, LARGE = machine("small", 2, 8, 0.1), machine("medium", 4, 16, 0.19), machine("large", 16, 64, 0.9)
ANY_CAPACITY = [manifests.requirement(names.CAPACITY_TYPE, "spot", "on-demand")]
SPOT_TO_SPOT = {"feature_gates": {"SpotToSpotConsolidation": True}}


def app(name, count=1, **fields):
    return replicas(pods(name, count, **fields))


def outcome(decisions):
    """The nodes that go, and the types that come."""
    gone = sorted(each.node for decided in decisions for each in decided.targets)
    return gone, sorted(each.purchase.instance_type for decided in decisions for each in decided.replacements)


def test_a_node_whose_pods_fit_elsewhere_is_deleted():
    fleet = Fleet([MEDIUM])
    fleet.add_node("medium", app("web", 3))
    light = fleet.add_node("medium", app("api"))
    (decided,) = fleet.decide()
    assert outcome([decided]) == ([light], [])
    assert (decided.reason, decided.targets[0].pods) == ("Underutilized", ("default/api-0",))


@pytest.mark.parametrize(("starting", "goes"), [("small", True), ("large", False)])
def test_only_a_fair_share_of_the_pool_that_is_starting_holds_up_a_saving(starting, goes):
    fleet = Fleet([SMALL, LARGE])
    for name in ("web", "api"):
        fleet.add_node("large", app(name, 28))
    light = fleet.add_node("large", app("job"))
    claim = fleet.view.get(NodeClaim, fleet.add_node(starting))
    launched = tuple(each for each in claim.status.conditions if each.type == "Launched")
    fleet.put(replace(claim, status=replace(claim.status, conditions=launched)))
    assert outcome(fleet.decide()) == ([light] if goes else [], [])


def test_nodes_are_merged():
    fleet = Fleet([machine("small", 2, 8, 0.15), MEDIUM])
    nodes = [fleet.add_node("small", app(name, 2)) for name in ("web", "api")]
    assert outcome(fleet.decide()) == (nodes, ["medium"])


def test_a_node_is_split():
    fleet = Fleet([MEDIUM, LARGE])
    node = fleet.add_node("large", app("web", 8))
    assert outcome(fleet.decide()) == ([node], ["medium", "medium"])


def test_a_node_changes_family():
    fleet = Fleet([machine("memory", 4, 32, 0.3), machine("compute", 4, 8, 0.15)])
    node = fleet.add_node("memory", app("web", 4))
    assert outcome(fleet.decide()) == ([node], ["compute"])


def test_a_node_is_not_swapped_for_its_like_and_says_why():
    fleet = Fleet([MEDIUM])
    nodes = [fleet.add_node("medium", [pod]) for pod in app("web", 2, affinity=apart(term("web")))]
    assert not fleet.decide()
    assert all("just like it" in fleet.told(each) for each in nodes)


@pytest.mark.parametrize(
    ("pool", "usd", "moves"),
    [
        ({}, 0.85, False),
        ({}, 0.7, True),
        ({"annotations": {"joiner.sh/min-saving": "5%"}}, 0.85, True),
        ({"annotations": {"joiner.sh/min-saving": "0%"}}, 1, False),
        ({"annotations": {"joiner.sh/min-saving": "plenty"}}, 0.1, False),
        ({"annotations": {"joiner.sh/calm-after-growth": "a while"}}, 0.1, False),
        ({"policy": "Balanced"}, 0.7, False),
        ({"policy": "Balanced"}, 0.4, True),
        ({"policy": "WhenEmpty"}, 0.1, False),
        ({"consolidate_after": "Never"}, 0.1, False),
        ({"consolidate_after": "1m"}, 0.1, False),
        ({"annotations": {"joiner.sh/min-node-age": "48h"}}, 0.1, False),
        ({"budget": "0"}, 0.1, False),
        ({"limits": {"nodes": "1"}}, 0.1, False),
        ({"replicas": 1}, 0.1, False),
    ],
)
def test_what_a_pool_asks_of_a_move(pool, usd, moves):
    fleet = Fleet([machine("old", 4, 16, 1), machine("new", 4, 16, usd)])
    fleet.set_pool(**pool)
    fleet.add_node("old", app("web", 4))
    assert bool(fleet.decide()) == moves


def test_a_young_node_waits():
    fleet = Fleet([SMALL, LARGE])
    fleet.add_node("large", app("web"), age=timedelta(seconds=30))
    assert not fleet.decide()
    fleet.wait(minutes=2)
    assert fleet.decide()


@pytest.mark.parametrize(("usd", "at_once"), [(0.7, False), (0.3, True)])
def test_a_pool_that_has_just_grown_takes_only_large_savings(usd, at_once):
    fleet = Fleet([machine("old", 4, 16, 1), machine("new", 4, 16, usd)])
    fleet.state.claims[fleet.add_node("old", app("web", 4))].decision = "for pending pods"
    assert bool(fleet.decide()) == at_once
    assert ("the pool has just grown" in fleet.told("node-0")) != at_once
    fleet.wait(minutes=5)
    assert bool(fleet.decide()) != at_once


def test_of_two_nodes_that_should_go_the_one_that_drains_sooner_is_first():
    fleet = Fleet([LARGE])
    fleet.set_pool(budget="1")
    fleet.add_node("large", app("web", 9))
    slow = fleet.add_node("large", app("api", 3))
    quick = fleet.add_node("large", [pod for name in "abcd" for pod in app(name)])
    assert outcome(fleet.decide()) == ([quick], []) and fleet.leaving == {slow}


def test_pods_go_to_no_node_that_is_next_in_line():
    fleet = Fleet([MEDIUM])
    fleet.set_pool(budget="1")
    nodes = {fleet.add_node("medium", app(f"app{index}")) for index in range(4)}
    moved = []
    while decisions := fleet.decide():
        assert len(fleet.leaving) == 2 - len(moved) and fleet.leaving < nodes
        moved += (pod for decided in decisions for each in decided.targets for pod in each.pods)
        fleet.carry_out(decisions, avoiding=fleet.leaving)
    assert len(moved) == len(set(moved)) == 3


def test_nodes_stay_in_line_while_drains_use_most_of_the_budget():
    fleet = Fleet([MEDIUM])
    fleet.set_pool(budget="3")
    for index in range(32):
        fleet.add_node("medium", app(f"app{index}"))
    first, _, _ = fleet.decide()
    in_line = set(fleet.leaving)
    fleet.carry_out([first], avoiding=in_line)

    (node,), _ = outcome(fleet.decide())
    assert len(in_line) == 21 and fleet.leaving == in_line - {node}


@pytest.mark.parametrize(("whole_budget", "in_line"), [(4, 6), (1, 0)])
def test_nodes_that_pay_only_in_pairs_stay_in_line_if_the_budget_will_allow_a_pair(whole_budget, in_line):
    fleet = Fleet([SMALL, machine("double", 4, 16, 0.15)])
    fleet.set_pool(budget="4")
    for index in range(12):
        fleet.add_node("small", app(f"app{index}", cpu="1500m"))
    (decided,) = fleet.decide()
    review = msgspec.json.decode(fleet.stored[decided.provenance.inputs["review"]], type=Review)
    candidates = tuple(replace(each, leaving=index < 6) for index, each in enumerate(review.candidates))
    review = replace(review, candidates=candidates, budgets={"default": 1}, whole_budgets={"default": whole_budget})

    verdict = consolidate(review, fleet.catalog)
    assert (verdict.moves, len(verdict.leaving)) == ((), in_line)


def test_room_on_an_empty_node_is_not_counted_on():
    fleet = Fleet([MEDIUM])
    fleet.add_node("medium")
    fleet.add_node("medium", app("web"))
    assert not fleet.decide()


def test_room_that_moving_pods_need_is_not_given_twice():
    fleet = Fleet([MEDIUM])
    fleet.set_pool(budget="1")
    for name, count in (("web", 3), ("api", 1)):
        fleet.add_node("medium", app(name, count))
    assert fleet.decide()
    fleet.set_pool()
    fleet.add_node("medium", app("late"))
    assert not fleet.decide()


def spot_fleet(cheaper_types, **settings):
    cheaper = (machine(f"cheap{index}", 4, 16, 1, spot=0.1 + index / 1000) for index in range(cheaper_types))
    fleet = Fleet([machine("dear", 4, 16, 2, spot=0.5), *cheaper], **settings)
    fleet.set_pool(requirements=ANY_CAPACITY)
    return fleet


@pytest.mark.parametrize(
    ("settings", "cheaper_types", "nodes", "refusal"),
    [
        ({}, 20, 1, "is off"),
        ({}, 20, 2, "is off"),
        (SPOT_TO_SPOT, 14, 1, "fewer than 15"),
        (SPOT_TO_SPOT, 15, 1, ""),
        (SPOT_TO_SPOT, 1, 2, ""),
    ],
)
def test_spot_to_spot(settings, cheaper_types, nodes, refusal):
    fleet = spot_fleet(cheaper_types, **settings)
    first, *_ = [fleet.add_node("dear", app(f"app{index}", 4), spot=True) for index in range(nodes)]
    assert len(outcome(fleet.decide())[0]) == (0 if refusal else nodes)
    assert refusal in fleet.told(first)


def test_a_spot_node_is_deleted_whatever_the_gate_says():
    fleet = spot_fleet(20)
    fleet.add_node("dear", app("web", 3), spot=True)
    light = fleet.add_node("dear", app("api"), spot=True)
    assert outcome(fleet.decide()) == ([light], [])


def test_a_replacement_that_was_priced_as_spot_cannot_be_launched_on_demand():
    fleet = spot_fleet(1)
    fleet.add_node("cheap0", app("web", 4))
    assert fleet.decide()
    (planned,) = (each for each in fleet.log.events if isinstance(each, ev.ClaimPlanned))
    assert planned.manifest.single_valued_requirements[names.CAPACITY_TYPE] == names.SPOT


def test_a_node_that_a_pdb_holds_for_good_is_not_waited_for():
    fleet = Fleet([MEDIUM], surge=False)
    fleet.add_node("medium", app("single"))
    other = fleet.add_node("medium", app("web", 2))
    status = {"disruptionsAllowed": 0, "currentHealthy": 1, "expectedPods": 1}
    fleet.add(PodDisruptionBudget, manifests.disruption_budget("single", minAvailable=1) | {"status": status})
    assert outcome(fleet.decide()) == ([other], [])


def test_every_node_is_looked_at_though_those_that_seem_most_wasteful_cannot_go():
    fleet = Fleet([SMALL, LARGE, machine("medium", 4, 16, 0.3)])
    for index in range(30):
        fleet.add_node("large", app(f"pinned{index}", cpu="9", nodeSelector={"cores": "16"}))
    fleet.add_node("medium", app("fat", cpu="3", nodeSelector={"cores": "4"}))
    movable = fleet.add_node("medium", app("thin", cpu="1", nodeSelector={"cores": "4"}))
    fleet.set_pool(budget="1", annotations={"joiner.sh/min-saving": "10%"})
    assert outcome(next(filter(None, (fleet.decide() for _ in range(10))), [])) == ([movable], [])


def test_a_pool_that_is_over_its_limit_holds_up_no_other():
    fleet = Fleet([SMALL, LARGE])
    fleet.set_pool("capped", limits={"cpu": "1"})
    fleet.add_node("large", app("stuck", nodeSelector={names.NODEPOOL: "capped"}), pool="capped")
    node = fleet.add_node("large", app("web", nodeSelector={names.NODEPOOL: "default"}))
    assert outcome(fleet.decide()) == ([node], ["small"])


def test_pods_that_were_just_moved_stay_put_for_a_slight_saving():
    fleet = Fleet([machine("old", 4, 16, 2), machine("new", 4, 16, 1), machine("newer", 4, 16, 0.7)])
    fleet.set_pool(requirements=[manifests.requirement(names.INSTANCE_TYPE, "old", "new")])
    fleet.add_node("old", app("web", 4))
    (decided,) = fleet.decide()
    fleet.carry_out([decided])
    fleet.set_pool()
    fleet.wait(minutes=30)
    assert not fleet.decide()
    fleet.wait(minutes=31)
    assert outcome(fleet.decide())[1] == ["newer"]


def test_a_saving_is_weighed_against_the_whole_pool_though_most_of_it_is_protected():
    fleet = Fleet([machine("tiny", 2, 8, 0.05), machine("huge", 64, 256, 10)])
    fleet.set_pool(annotations={"joiner.sh/min-saving": "0%"})
    fleet.annotate(NodeClaim, fleet.add_node("huge", app("web", 60)), {names.DO_NOT_DISRUPT: "true"})
    fleet.add_node("tiny", app("api"))
    assert not fleet.decide()


def test_a_daemon_of_another_team_hides_no_saving():
    fleet = Fleet([machine("old", 4, 16, 0.3), MEDIUM])
    fleet.set_pool(requirements=[manifests.requirement("team", "a", "b")])
    fleet.add(DaemonSet, manifests.daemon_set("agent", cpu="2", nodeSelector={"team": "a"}))
    name = fleet.add_node("old", app("web", 4, nodeSelector={"team": "b"}))
    for each in (fleet.view.get(kind, name) for kind in (Node, NodeClaim)):
        fleet.put(replace(each, metadata=replace(each.metadata, labels={**each.labels, "team": "b"})))
    assert outcome(fleet.decide()) == ([name], ["medium"])


def test_a_review_without_candidates_finds_nothing():
    review = Review(Problem((), (pool(),), nodes=(node("other"),)), (), (), {"default": 1})
    assert consolidate(review, Catalog((SMALL,))) == Verdict()
