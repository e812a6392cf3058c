"""Small mixed cases, against the cheapest fleet that brute force finds."""

import random
from functools import cache
from itertools import product
from statistics import mean

from tests.support.planning import planned
from tests.support.problems import machine, pods

TYPES = [
    machine(f"{family}{cpu}", cpu, cpu * gib_per_cpu, round(cpu * usd_per_cpu, 4), zones="a")
    for family, gib_per_cpu, usd_per_cpu in (("c", 2, 0.0425), ("m", 4, 0.048), ("r", 8, 0.063))
    for cpu in (2, 4, 8, 16, 32)
]


def small_case(seed):
    """Count, CPU and memory for each workload."""
    rng = random.Random(seed)
    cpus, memories = ["250m", "500m", "1", "1500m", "3", "5"], ["512Mi", "1Gi", "3Gi", "6Gi", "14Gi"]
    return [(rng.randint(1, 4), rng.choice(cpus), rng.choice(memories)) for _ in range(rng.randint(2, 4))]


def least_cost(groups):
    @cache
    def one_node(counts):
        load = {
            name: sum(count * group.shape.requests[name] for count, group in zip(counts, groups, strict=True))
            for name in ("cpu", "memory")
        }
        fitting = (each for each in TYPES if all(each.allocatable[name] >= load[name] for name in load))
        return min((each.offerings[0].usd_per_hour for each in fitting), default=float("inf"))

    @cache
    def fleet(left):
        loads = filter(any, product(*(range(count + 1) for count in left)))
        return min((one_node(load) + fleet(tuple(map(int.__sub__, left, load))) for load in loads), default=0)

    return fleet(tuple(len(group.pods) for group in groups))


def cost_ratio(case):
    groups = [pods(f"app-{at}", count, cpu=cpu, memory=memory) for at, (count, cpu, memory) in enumerate(case)]
    result, best = planned(*groups, types=TYPES), least_cost(groups)
    assert not result.unschedulable
    assert result.floor_usd_per_hour - 1e-5 <= best <= result.usd_per_hour + 1e-5
    return result.usd_per_hour / best


def test_small_plans_cost_little_more_than_the_optimum():
    """The optimum may need exactly these pods on exactly that node, which kube-scheduler would not honour."""
    ratios = {seed: cost_ratio(small_case(seed)) for seed in range(60)}
    assert mean(ratios.values()) < 1.12
    assert max(ratios.values()) < 1.5, small_case(max(ratios, key=ratios.get))
