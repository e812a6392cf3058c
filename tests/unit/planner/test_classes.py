"""Each pool buys only what its own node class can launch, at that class's sizes."""

import random

import pytest
from msgspec.structs import replace

from shared.model import names
from shared.model.catalog import Catalog, ClassTerms, Sizing
from shared.planning.planner import plan
from shared.planning.problem import Problem
from tests.support.manifests import requirement
from tests.support.plan_checker import check_plan
from tests.support.planning import LARGE, SMALL, listed, refusal
from tests.support.problems import pods, pool, reserved
from tests.support.random_problems import random_case

TYPES = (SMALL, reserved(LARGE, "cr-1", 1))
HALVED = Sizing(allocatable={"cpu": (1000, 8000)}, capacity={"cpu": (1500, 12000)})
CATALOG = Catalog(
    TYPES,
    {"plain": ClassTerms(("a",), unserved=(1,)), "halved": ClassTerms(("a", "b"), reservations=("cr-1",), sizing=1)},
    (Sizing(), HALVED),
    cloud_labels=("example.com/only-the-cloud",),
)


def test_two_classes_in_one_plan():
    pools = [pool(name, node_class=name, labels={"team": name}) for name in ("plain", "halved")]
    groups = [pods(name, 2, cpu=cpu, nodeSelector={"team": name}) for name, cpu in (("plain", "2"), ("halved", "5"))]
    nodes = plan(Problem(tuple(groups), tuple(pools)), CATALOG).nodes
    assert sorted(
        (each.nodepool, each.capacity_type, each.allocatable["cpu"], each.ceiling["cpu"]) for each in nodes
    ) == [
        ("halved", names.ON_DEMAND, 8000, 12000),
        ("halved", names.RESERVED, 8000, 12000),
        *[("plain", names.ON_DEMAND, 2000, 2000)] * 2,
    ]
    assert {(listed(each), listed(each, names.ZONE)) for each in nodes if each.nodepool == "plain"} == {
        (("small",), ("a",))
    }


def test_limits_count_the_class_s_own_capacity():
    pools = (
        pool("first", node_class="plain", taints=[{"key": "k", "effect": "NoSchedule"}]),
        pool(node_class="halved", limits={"cpu": 3}),
    )
    assert len(plan(Problem((pods("web", 3),), pools), CATALOG).nodes) == 2


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (pool(node_class="unknown"), "no instance type for KWOKNodeClass unknown"),
        (pool("p", requirement(names.ZONE, "b"), node_class="plain"), "images of KWOKNodeClass plain"),
        (pool("p", requirement("example.com/only-the-cloud", "x"), node_class="halved"), "only-the-cloud"),
    ],
)
def test_refusals_name_the_cause(state, cause):
    assert cause in refusal(plan(Problem((pods("web"),), (state,)), CATALOG)).message


def test_a_plan_holds_in_the_catalog_as_its_class_sees_it():
    for seed in range(120):
        (problem, whole), dice = random_case(seed), random.Random(seed)
        offerings = [offering for each in whole.types for offering in each.offerings]
        zones, reservations = (
            sorted({getattr(each, field) for each in offerings}) for field in ("zone", "reservation")
        )
        terms = ClassTerms(
            tuple(zone for zone in zones if dice.random() < 0.8),
            tuple(index for index in range(len(whole.types)) if dice.random() < 0.2),
            tuple(each for each in reservations if dice.random() < 0.5),
        )
        shrunk = [(each.capacity, each.allocatable | {"cpu": each.allocatable["cpu"] * 3 // 4}) for each in whole.types]
        catalog = Catalog(whole.types, {"default": terms}, (Sizing.of(whole.types, shrunk),))
        own = {each.name: each.offerings for each in catalog.types_for("default")}
        if {key for each in offerings for key in each.labels or ()} - {
            key for kept in own.values() for each in kept for key in each.labels or ()
        }:
            continue  # the checker would take a label that only other classes' offerings have for a custom one
        sized = (catalog.sizings[0].applied(each, index) for index, each in enumerate(whole.types))
        narrowed = Catalog(tuple(replace(each, offerings=own.get(each.name, ())) for each in sized))
        check_plan(problem, narrowed, plan(problem, catalog))
