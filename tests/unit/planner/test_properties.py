"""Seeded random clusters that mix every rule that the planner knows, judged by the independent checker."""

from itertools import permutations

import msgspec
import pytest

from shared.model.catalog import Catalog
from shared.planning.planner import plan
from shared.planning.problem import Problem
from tests.support.plan_checker import check_plan
from tests.support.plan_worlds import depends_on_others
from tests.support.planning import refused
from tests.support.problems import after_launch, cap
from tests.support.random_problems import random_capped_case, random_case
from tests.support.scheduler_filters import Cluster, hard_spread

pytestmark = pytest.mark.filterwarnings("error")

SEEDS_PER_TEST = 80


def order_matters(problem):
    """Whether a spread counts other waiting pods. If those bind first, its own pod may need another node."""
    shapes, cluster = [group.shape for group in problem.groups], Cluster([], problem.namespaces)
    return any(
        cluster.counts(each, ours, theirs) for ours, theirs in permutations(shapes, 2) for each in hard_spread(ours)
    )


def waits_for_others(problem, result):
    """Whether a pod was refused whose chances change with the plan's own nodes, as when they use up a limit."""
    left = set(refused(result))
    return any(depends_on_others(group.shape) and left.intersection(group.pods) for group in problem.groups)


def for_seeds(batch, check, case=random_case):
    for seed in range(batch * SEEDS_PER_TEST, (batch + 1) * SEEDS_PER_TEST):
        try:
            check(*case(seed))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


@pytest.mark.parametrize("batch", range(8))
def test_plans_break_no_rule_and_planning_again_buys_nothing(batch):
    def check(problem, catalog):
        first = plan(problem, catalog)
        check_plan(problem, catalog, first)
        launched = after_launch(problem, first)
        second = plan(launched, catalog)
        check_plan(launched, catalog, second)
        assert not second.nodes or order_matters(problem) or waits_for_others(problem, first)

    for_seeds(batch, check)


@pytest.mark.parametrize("batch", range(4))
def test_plans_keep_to_a_cap_and_refuse_no_pod_that_it_has_room_for(batch):
    for_seeds(batch, lambda problem, catalog: check_plan(problem, catalog, plan(problem, catalog)), random_capped_case)


def test_a_cap_out_of_reach_changes_no_purchase():
    def check(problem, catalog):
        capped = msgspec.structs.replace(problem, cap=cap(nodes=10**6))
        assert plan(capped, catalog).nodes == plan(problem, catalog).nodes

    for_seeds(0, check)


@pytest.mark.parametrize("batch", range(2))
def test_a_stored_problem_gives_the_same_plan_in_any_order(batch):
    def check(problem, catalog):
        stored, stored_catalog = msgspec.json.decode(
            msgspec.json.encode((problem, catalog), order="deterministic"), type=tuple[Problem, Catalog]
        )
        backwards = {
            field: getattr(stored, field)[::-1] for field in ("groups", "pools", "daemons", "nodes", "sold_out")
        }
        assert plan(msgspec.structs.replace(stored, **backwards), stored_catalog) == plan(problem, catalog)

    for_seeds(batch, check)
