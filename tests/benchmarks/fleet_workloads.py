"""The cluster and the seeded workloads of the fleet benchmark."""

import random
from collections import Counter
from dataclasses import dataclass, field

from shared.catalogs.ec2 import ec2_catalog
from shared.model import ec2_names, names
from tests.benchmarks import generators
from tests.support import manifests
from tests.support.manifests import requirement
from tests.support.problems import spread

DAEMONS = {"network": {"cpu": "100m", "memory": "128Mi"}, "logs": {"cpu": "100m", "memory": "192Mi"}}

# Percentages of the pods by (millicpu, GiB). They are rounded from the jobs without GPUs in Alibaba's openb trace.
_COMMON_JOBS = {(12_500, 56): 33, (32_000, 48): 26, (8000, 30): 15, (15_500, 50): 11, (16_500, 50): 9}
_RARE_JOBS = [(cores * 1000, gib) for cores in (8, 12, 16, 20, 32) for gib in (16, 32, 60)]


@dataclass(frozen=True)
class Phase:
    name: str
    deployments: list
    limit_seconds: int = 600
    quiet_seconds: int = 330  # consolidation holds back for five minutes after a pool has grown
    pdbs: list = field(default_factory=list)
    pool_labels: dict = field(default_factory=dict)

    @property
    def replicas(self):
        return Counter({each["metadata"]["name"]: each["spec"]["replicas"] for each in self.deployments})


def pool_requirements(max_vcpu):
    metal = sorted({size for each in ec2_catalog().types if "metal" in (size := each.labels[ec2_names.SIZE])})
    return [
        requirement(names.CAPACITY_TYPE, names.ON_DEMAND),
        requirement(names.ARCH, "amd64"),
        requirement(ec2_names.CATEGORY, "c", "m", "r"),
        requirement(ec2_names.GENERATION, "2", operator="Gt"),
        requirement(ec2_names.SIZE, *metal, operator="NotIn"),
        *([requirement(ec2_names.CPU, str(max_vcpu + 1), operator="Lt")] if max_vcpu else []),
    ]


def cluster(max_vcpu, pool_labels):
    node_class = manifests.node_class(nodeRegistrationDelay="5s")
    pool = manifests.node_pool(
        requirements=pool_requirements(max_vcpu), consolidate_after="30s", budget="10%", labels=pool_labels
    )
    anywhere = [{"operator": "Exists"}]
    return [node_class, pool, *(manifests.daemon_set(name, tolerations=anywhere, **DAEMONS[name]) for name in DAEMONS)]


def resized(deployments, factor):
    """`factor()` is drawn anew for each."""
    return [
        each | {"spec": each["spec"] | {"replicas": max(1, round(each["spec"]["replicas"] * factor()))}}
        for each in deployments
    ]


def _applications(count, most_replicas, rng):
    """Half of them have a topology rule, and three in ten a PDB."""
    percent_and_most_replicas = {
        lambda _: {}: (50, most_replicas),
        generators.zone_spread: (30, most_replicas),
        generators.same_zone: (5, most_replicas),
        generators.one_per_host: (10, 12),
        lambda app: {"topologySpreadConstraints": [spread(app, names.HOSTNAME)]}: (5, 12),
    }
    kinds = [(rule, most) for rule, (percent, most) in percent_and_most_replicas.items() for _ in range(percent)]
    deployments, apps = [], [f"app{index}" for index in range(count)]
    for app in apps:
        rule, most = rng.choice(kinds)
        millicpu = rng.choice((100, 250, 500, 1000, 1500, 2000, 4000))
        requests = {"cpu": f"{millicpu}m", "memory": f"{millicpu * rng.choice((1, 2, 4, 4, 8, 8, 16)) // 2}Mi"}
        deployments.append(manifests.deployment(app, rng.randint(2, most), **requests, **rule(app)))
    guarded = rng.sample(apps, count * 3 // 10)
    return deployments, [manifests.disruption_budget(app, maxUnavailable="25%") for app in guarded]


def _one_pod(_):
    yield Phase("out", [manifests.deployment("only", memory="2Gi")], limit_seconds=60, quiet_seconds=5)


def _two_apps(_):
    both = [
        manifests.deployment("light", 500, cpu="900m", memory="3100Mi"),
        manifests.deployment("heavy", 500, cpu="3500m", memory="28Gi"),
    ]
    yield Phase("out", both)
    yield Phase("in", resized(both, lambda: 0.7))


def _services(rng):
    full, pdbs = _applications(60, 50, rng)
    yield Phase("out", full, pdbs=pdbs)
    yield Phase("in", resized(full, lambda: rng.uniform(0.2, 0.8)))


def _batch(rng):
    """1,000 large pods, of which five sizes make up most."""
    rare_percent = (100 - sum(_COMMON_JOBS.values())) / len(_RARE_JOBS)
    percent = dict.fromkeys(_RARE_JOBS, rare_percent) | _COMMON_JOBS
    jobs = [
        manifests.deployment(f"cpu{millicpu}m-gib{gib}", count, cpu=f"{millicpu}m", memory=f"{gib}Gi")
        for (millicpu, gib), count in sorted(Counter(rng.choices([*percent], [*percent.values()], k=1000)).items())
    ]
    yield Phase("out", jobs)
    yield Phase("in", resized(jobs, lambda: rng.uniform(0.3, 0.7)))


def _waves(rng):
    usual, pdbs = _applications(30, 30, rng)
    yield Phase("out", usual, pdbs=pdbs)
    for number in range(1, 7):
        yield Phase(f"wave {number}", resized(usual, lambda: rng.uniform(0.6, 1.4)), limit_seconds=90)


def _singletons(rng):
    alone = [
        manifests.deployment(f"single{index}", cpu=rng.choice(("500m", "1", "2")), memory=rng.choice(("1Gi", "4Gi")))
        for index in range(40)
    ]
    yield Phase("out", alone, quiet_seconds=20)
    yield Phase("drift", alone, quiet_seconds=150, pool_labels={"example.com/image": "next"})


def _backlog(rng):
    deployments, pdbs = _applications(250, 90, rng)
    yield Phase("out", deployments, limit_seconds=900, quiet_seconds=10, pdbs=pdbs)


WORKLOADS = {
    "one-pod": _one_pod,
    "two-apps": _two_apps,
    "services": _services,
    "batch": _batch,
    "waves": _waves,
    "singletons": _singletons,
    "backlog": _backlog,
}


def phases_of(workload, seed):
    return list(WORKLOADS[workload](random.Random(seed)))
