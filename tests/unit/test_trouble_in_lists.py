"""What is wrong with a node or a pool shows where an operator looks first."""

import pytest
from msgspec.structs import replace

from services.api.fleet_views import describe_pool, phase_of
from services.api.pool_mistakes import mistakes_in
from services.api.why_nodes import _fate
from services.disruption.health import Health
from services.disruption.survey import Survey
from services.disruption.turns import Turns
from shared.capacity.snapshot import Snapshots
from shared.catalogs.ec2 import ec2_catalog
from shared.events.fleet import fleet
from shared.events.setbacks import standing_of
from shared.model import names
from shared.model.calm import MIN_SAVING
from shared.model.karpenter import NodePool
from shared.planning.planner import plan
from shared.planning.problem import Refusal, in_words
from tests.support import manifests, problems, spine
from tests.support.fleets import Fleet, replicas
from tests.support.manifests import requirement


@pytest.mark.parametrize(
    ("fields", "gates", "words"),
    [
        ({}, {}, []),
        ({"replicas": 1}, {}, ["StaticCapacity=true"]),
        ({"replicas": 1}, {"StaticCapacity": True}, []),
        ({"requirements": [requirement(names.INSTANCE_TYPE, "m5.larg")]}, {}, ["no instance type meets"]),
        ({"requirements": [requirement(names.ARCH, "arm64"), requirement(names.ARCH, "amd64")]}, {}, ["no instance"]),
        ({"budgets": [{"nodes": "1", "schedule": "0 25 * * *", "duration": "1h"}]}, {}, ["budgets[0]"]),
        ({"annotations": {MIN_SAVING: "lots"}}, {}, ["min-saving is 'lots'"]),
    ],
)
def test_mistakes_that_leave_a_pool_ready(fields, gates, words):
    world = Fleet((), feature_gates=gates)
    found = list(mistakes_in(world.set_pool(**fields), ec2_catalog(), world.settings))
    assert len(found) == len(words) and all(map(str.__contains__, found, words)), found


@pytest.mark.parametrize("gap", [{"types": ()}, {"classes": {}}])
def test_a_pool_is_not_blamed_for_a_gap_in_the_catalog(gap):
    world = Fleet(())
    assert not list(mistakes_in(world.pool(), replace(ec2_catalog(), **gap), world.settings))


@pytest.mark.parametrize(("spec", "counted"), [({}, "1"), ({"replicas": 1}, "2")])
def test_a_pools_usage_has_a_leaving_node_only_where_the_limit_counts_it(spec, counted):
    world = Fleet(())
    pool, view, state, now = world.set_pool(**spec), world.view, world.state, world.now()
    world.put(*spine.machine("staying"), *spine.machine("leaving", deleted_by_hand=True))
    standing = standing_of(pool, view, state, now)
    told = describe_pool(pool, fleet(view, state), standing, view, now, None, world.settings)
    assert (told.nodes, told.usage["nodes"]) == (1, counted)


def test_a_node_that_is_down_is_named_in_the_list_its_story_and_the_budget():
    world = Fleet(())
    pool = world.set_pool(budget="1")
    world.put(*spine.machine("dead", ready=False), *spine.machine("well"))
    members = fleet(world.view, world.state)
    assert list(map(phase_of, members)) == ["not_ready", "ready"]
    assert [_fate(each, (), None, None, world.view).startswith("is NotReady") for each in members] == [True, False]
    [cause] = Survey(world, world.activity, Turns(), True, Health()).restraints(pool, "Drifted")
    assert cause.message.endswith("; dead is NotReady")


def test_pools_that_were_not_meant_for_a_pod_come_last():
    refusals = [
        Refusal("node_selector", "other", "a"),
        Refusal("taint", "tainted", "b"),
        Refusal("limits", "full", "c"),
    ]
    assert in_words(refusals) == "NodePool c: full; NodePool a: other; NodePool b: tainted"


@pytest.mark.parametrize("spec", [{}, {"replicas": 2}])
@pytest.mark.parametrize(("selected", "told_of"), [("aws", ["aws", "default"]), ("default", ["default"])])
def test_a_pod_that_selects_another_clouds_pool_is_told_of_it(selected, told_of, spec):
    world, foreign = Fleet(()), manifests.node_pool("aws", **spec)
    foreign["spec"]["template"]["spec"]["nodeClassRef"] |= {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass"}
    world.add(NodePool, foreign)
    group = problems.pods("web", 1, nodeSelector={names.NODEPOOL: selected})
    world.put(*replicas(group, phase="Pending", ready=False, unschedulable=True))
    problem = Snapshots(world.view, world.state, world.settings).take((), world.now()).problem
    [refused] = plan(problem, world.catalog).unschedulable
    assert sorted(each.nodepool for each in refused.refusals) == told_of
    assert ("EC2NodeClass" in refused.reason) == (selected == "aws")
