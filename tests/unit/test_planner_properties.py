"""Seeded random clusters that mix every rule the planner knows, judged by the independent checker."""

import random

import msgspec
import pytest

from shared.model import names
from shared.model.catalog import Catalog, Offering
from shared.model.taints import Taint
from shared.planning.planner import plan
from shared.planning.problem import Problem
from tests.support.manifests import requirement
from tests.support.plan_checker import check_plan
from tests.support.problems import GIB, after_launch, daemon, machine, node, node_affinity, pods, pool

SEEDS_PER_TEST = 60
GPU = "example.com/gpu"
VALUES = {
    names.ZONE: ["a", "b", "c"],
    "failure-domain.beta.kubernetes.io/zone": ["a", "b", "c"],
    names.CAPACITY_TYPE: ["spot", "on-demand"],
    names.ARCH: ["amd64", "arm64"],
    "cores": ["2", "4", "8", "16"],
    "rack": ["x", "y"],  # only some offerings have it
    "team": ["1", "2", "3"],  # only pools can give it
}
TAINTS = [{"key": "dedicated", "value": "x", "effect": effect} for effect in ("NoSchedule", "PreferNoSchedule")]


def some(rng, make, *counts):
    return tuple(make(rng, index) for index in range(rng.choice(counts)))


def random_requirement(rng, _=None):
    key = rng.choice(list(VALUES))
    bounds = ["Gt", "Lt", "Gte", "Lte"] if VALUES[key][0].isdigit() else []
    operator = rng.choice(["In"] * 5 + ["NotIn"] * 3 + ["Exists", "Exists", "DoesNotExist", *bounds])
    count = {"In": rng.randint(1, len(VALUES[key])), "Exists": 0, "DoesNotExist": 0}.get(operator, 1)
    return requirement(key, *rng.sample(VALUES[key], count), operator=operator)


def random_machine(rng, index):
    cpu, gib_per_cpu = rng.choice([2, 4, 8, 16, 64]), rng.choice([1, 2, 4, 8])
    usd = cpu * (0.03 + 0.004 * gib_per_cpu) * rng.choice([1, 1, 1.01, 1.3])
    extra = rng.choice([{}, {}, {"pods": 8}, {GPU: 2}])
    made = machine(
        f"type-{index}", cpu, cpu * gib_per_cpu, usd, labels={names.ARCH: rng.choice(VALUES[names.ARCH])}, extra=extra
    )
    offerings = tuple(
        Offering(zone, kind, usd * share, rng.choice([None, None, None, {"rack": rng.choice(VALUES["rack"])}]))
        for zone in VALUES[names.ZONE]
        for kind, share in (("on-demand", 1), ("spot", rng.uniform(0.3, 0.6)))
        if rng.random() < 0.8
    )
    return msgspec.structs.replace(made, offerings=offerings)


def random_rules(rng):
    rules = {}
    if rng.random() < 0.25:
        key = rng.choice(list(VALUES))
        rules["nodeSelector"] = {key: rng.choice(VALUES[key])}
    if rng.random() < 0.4:
        rules["affinity"] = node_affinity(*(some(rng, random_requirement, 1, 2) for _ in range(rng.randint(1, 3))))
    if rng.random() < 0.5:
        rules["tolerations"] = [rng.choice([{"operator": "Exists"}, {"key": "dedicated", "value": "x"}, {"key": "y"}])]
    return rules


def random_group(rng, index):
    size = {
        "cpu": rng.choice(["0", "100m", "500m", "1", "3", "12"]),
        "memory": rng.choice(["0", "300Mi", "2Gi", "20Gi"]),
    }
    extra = {GPU: 1} if rng.random() < 0.1 else {}
    return pods(f"app-{index}", rng.choice([1, 1, 2, 5, 30]), **size, extra=extra, **random_rules(rng))


def random_daemon(rng, index):
    return daemon(f"agent-{index}", cpu=rng.choice(["100m", "1"]), memory="200Mi", **random_rules(rng))


def random_pool(rng, index):
    requirements = list(some(rng, random_requirement, 0, 0, 1, 2))
    if rng.random() < 0.4:
        requirements.append(rng.choice([requirement("team", *VALUES["team"]), requirement("team", operator="Exists")]))
    if rng.random() < 0.2:
        key = rng.choice([names.INSTANCE_TYPE, names.ZONE, "cores"])
        requirements.append(requirement(key, operator="Exists") | {"minValues": rng.randint(2, 3)})
    return pool(
        f"pool-{index}",
        *requirements,
        labels=rng.choice([{}, {}, {}, {names.ARCH: "arm64"}, {"tier": "gold"}]),
        taints=[rng.choice(TAINTS)] if rng.random() < 0.3 else [],
        weight=rng.choice([None, None, 10, 50]),
        limits=rng.choice([{}, {}, {"cpu": 40}, {"nodes": 3}, {"cpu": 200, "memory": "300Gi", GPU: 2}]),
        usage=rng.choice([{}, {"cpu": 16, "nodes": 2}, {"cpu": 64, "nodes": 3}]),
        unusable="its class is missing" if rng.random() < 0.05 else "",
    )


def random_node(rng, index):
    labels = {key: rng.choice(values) for key, values in VALUES.items() if "beta" not in key and rng.random() < 0.9}
    return node(
        f"node-{index}",
        rng.choice([2, 8]),
        labels,
        taints=(msgspec.convert(rng.choice(TAINTS), Taint),) if rng.random() < 0.3 else (),
        requested={"cpu": rng.choice([0, 1500, 9000]), "memory": rng.choice([0, 60 * GIB])},
        daemons=rng.choice([(), ("default/agent-0",)]),
        in_flight=rng.random() < 0.3,
    )


def random_case(seed):
    rng = random.Random(seed)
    catalog = Catalog(some(rng, random_machine, 1, 6, 14))
    every = [(each.name, offer.zone, offer.capacity_type) for each in catalog.types for offer in each.offerings]
    problem = Problem(
        groups=some(rng, random_group, 1, 3, 9),
        pools=some(rng, random_pool, 1, 2, 3),
        daemons=some(rng, random_daemon, 0, 1, 3),
        nodes=some(rng, random_node, 0, 0, 4),
        sold_out=tuple(rng.sample(every, int(len(every) * rng.choice([0, 0.3])))),
    )
    return problem, catalog


def for_seeds(batch, check):
    for seed in range(batch * SEEDS_PER_TEST, (batch + 1) * SEEDS_PER_TEST):
        try:
            check(*random_case(seed))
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
        assert not second.nodes

    for_seeds(batch, check)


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
