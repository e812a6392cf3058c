"""Seeded random clusters that mix every rule that the planner knows."""

import random
from functools import partial

import msgspec

from shared.model import names
from shared.model.catalog import Catalog, Offering
from shared.model.taints import Taint
from shared.planning.problem import Daemon, Problem
from tests.support.manifests import requirement
from tests.support.problems import (
    CSI,
    GIB,
    PREFERRED,
    REQUIRED,
    cap,
    machine,
    node,
    node_affinity,
    pods,
    pool,
    preferring,
    reserved,
    shapes_of,
    with_volumes,
)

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
TOPOLOGY_KEYS = [*[names.HOSTNAME, names.ZONE] * 5, *VALUES]
APPS = ["app-0", "app-1", "app-2", "agent-0", "resident-0", "resident-1"]
DAEMONS = ["agent-0", "agent-1", "agent-2"]
NAMESPACES = {"default": {"stage": "live"}, "other": {"stage": "test"}}
RESERVATIONS = ["r-1", "r-2"]
SHARED_VOLUMES = ["v-1", "v-2", "v-3"]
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
    made = msgspec.structs.replace(made, offerings=offerings)
    if rng.random() < 0.1:
        return reserved(made, rng.choice(RESERVATIONS), rng.randint(1, 3), rng.choice(VALUES[names.ZONE]))
    return made


def random_rules(rng):
    rules = {}
    if rng.random() < 0.3:
        return rules
    if rng.random() < 0.25:
        key = rng.choice(list(VALUES))
        rules["nodeSelector"] = {key: rng.choice(VALUES[key])}
    if rng.random() < 0.4:
        rules["affinity"] = node_affinity(*(some(rng, random_requirement, 1, 2) for _ in range(rng.randint(1, 3))))
    if rng.random() < 0.5:
        rules["tolerations"] = [rng.choice([{"operator": "Exists"}, {"key": "dedicated", "value": "x"}, {"key": "y"}])]
    return rules


def random_selection(rng, own):
    """What spread constraints and affinity terms have in common."""
    by_app = [{"matchLabels": {"app": app}} for app in (own, own, own, rng.choice(APPS), rng.choice(APPS))]
    others = [
        {"matchLabels": {"tier": "front"}},
        {"matchExpressions": [requirement("app", own, rng.choice(APPS))]},
        rng.choice([None, {}, {"matchExpressions": [requirement("tier", "front", operator="NotIn")]}]),
    ]
    key, selector = rng.choice(TOPOLOGY_KEYS), rng.choice(by_app * 2 + others)
    if key != names.HOSTNAME and selector is not None:
        # The planner does not foresee the daemons that a later node brings into a wider domain.
        no_daemons = requirement("app", *DAEMONS, operator="NotIn")
        selector["matchExpressions"] = [*selector.get("matchExpressions", ()), no_daemons]
    return {"topologyKey": key, "labelSelector": selector, "matchLabelKeys": rng.choice([[], [], [], ["tier"]])}


def random_term(rng, own):
    scopes = [
        {"namespaces": ["other"]},
        {"namespaceSelector": {}},
        {"namespaces": ["other"], "namespaceSelector": {"matchLabels": {"stage": "live"}}},
        {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}},
        {"matchLabelKeys": [], "mismatchLabelKeys": ["tier"]},
    ]
    return random_selection(rng, own) | (rng.choice(scopes) if rng.random() < 0.3 else {})


def random_spread(rng, own):
    return random_selection(rng, own) | {
        "maxSkew": rng.choice([1, 1, 2]),
        "minDomains": rng.choice([1, 1, 1, 2, 4]),
        "whenUnsatisfiable": rng.choice(["DoNotSchedule"] * 3 + ["ScheduleAnyway"]),
        "nodeAffinityPolicy": rng.choice(["Honor", "Honor", "Ignore"]),
        "nodeTaintsPolicy": rng.choice(["Ignore", "Ignore", "Honor"]),
    }


def random_port(rng):
    address = rng.choice(["", "", "0.0.0.0", "10.0.0.1", "10.0.0.2"])
    return {"hostPort": rng.choice([80, 80, 443]), "protocol": rng.choice(["TCP", "TCP", "UDP"]), "hostIP": address}


def random_identity(rng, density):
    return {
        "namespace": rng.choice(["default"] * 5 + ["other"]),
        "labels": rng.choice([{}, {"tier": "front"}, {"tier": "back"}]),
        "ports": [random_port(rng)] if rng.random() < density / 2 else [],
    }


def random_group(rng, index, density):
    """`density` is how likely each kind of rule between pods is."""
    name, fields = f"app-{index}", random_rules(rng) | random_identity(rng, density)
    affinity = fields.setdefault("affinity", {})
    if rng.random() < 0.15:
        wishes = preferring(*some(rng, random_requirement, 1, 2))["nodeAffinity"]
        affinity["nodeAffinity"] = affinity.get("nodeAffinity", {}) | wishes
    for kind in ("podAffinity", "podAntiAffinity"):
        if rng.random() < density:
            terms = [random_term(rng, name) for _ in range(rng.choice([1, 1, 1, 2]))]
            soft = [{"weight": 1, "podAffinityTerm": each} for each in terms]
            affinity[kind] = rng.choice([{REQUIRED: terms}] * 3 + [{PREFERRED: soft}])
    if rng.random() < density * 1.5:
        constraints = (random_spread(rng, name) for _ in range(rng.choice([1, 1, 2])))
        fields["topologySpreadConstraints"] = list({each["topologyKey"]: each for each in constraints}.values())
    group = pods(
        name,
        rng.choice([1, 2, 3, 7] if density else [1, 1, 2, 5, 30]),
        cpu=rng.choice(["0", "100m", "500m", "1", "3", "12"]),
        memory=rng.choice(["0", "300Mi", "2Gi", "20Gi"]),
        extra={GPU: 1} if rng.random() < 0.1 else {},
        priority=rng.choice([0, 0, 0, 100]),
        **fields,
    )
    if rng.random() < 0.8:
        return group
    reach = [[[random_requirement(rng)] for _ in range(rng.randint(1, 2))] for _ in range(rng.choice([0, 1, 1, 2]))]
    shared = sorted(rng.sample(SHARED_VOLUMES, rng.choice([0, 0, 1, 2])))
    return with_volumes(group, *reach, own=rng.choice([0, 1, 2]), shared=shared)


def random_resident(rng, index, density):
    name = rng.choice([f"resident-{index}", f"app-{index}"])
    affinity = {"podAntiAffinity": {REQUIRED: [random_term(rng, name)]}} if rng.random() < density else {}
    return pods(name, affinity=affinity, **random_identity(rng, density))


def random_daemon(rng, index, density):
    fields = random_rules(rng) | random_identity(rng, density)
    shape = pods(f"agent-{index}", cpu=rng.choice(["100m", "1"]), memory="200Mi", **fields).shape
    return Daemon(f"default/agent-{index}", shape)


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
        troubled=rng.random() < 0.15,
        observed=rng.choice([{}] * 5 + [{"type-0": {"cpu": 1900}}, {"type-1": {"memory": 3 * GIB, "pods": 6}}]),
    )


def random_node(rng, index, residents):
    labels = {key: rng.choice(values) for key, values in VALUES.items() if "beta" not in key and rng.random() < 0.9}
    in_flight = rng.random() < 0.3
    return node(
        f"node-{index}",
        rng.choice([2, 8]),
        labels,
        taints=(msgspec.convert(rng.choice(TAINTS), Taint),) if rng.random() < 0.3 else (),
        residents={each: rng.randint(1, 3) for each in residents if rng.random() < 0.3},
        terminating={each: 1 for each in residents if rng.random() < 0.1},
        requested={"cpu": rng.choice([0, 1500, 9000]), "memory": rng.choice([0, 60 * GIB])},
        daemons=rng.choice([(), ("default/agent-0",)]),
        volumes={CSI: tuple(rng.sample(SHARED_VOLUMES, rng.randint(0, 3)))},
        attach_limits=rng.choice([None, {}, {CSI: 2}, {CSI: 4}]),
        in_flight=in_flight,
        doubtful=in_flight and rng.random() < 0.3,
    )


def random_capped_case(seed):
    problem, catalog = random_case(seed)
    rng = random.Random(f"cap {seed}")
    choices = {"nodes": [0, 1, 2, 3, 5, 20], "cpu": [2, 8, 20, 70, 300], "usd_per_hour": [0.05, 0.3, 1, 3, 12.5]}
    limits = {name: rng.choice(choices[name]) for name in rng.sample(list(choices), rng.choice([1, 1, 2, 3]))}
    staying, leaving = (some(rng, lambda rng, _: rng.choice([(2, 0.07), (8, 0.3)]), 0, 0, 1, 2) for _ in range(2))
    capped = cap(staying=staying, leaving=leaving, **limits)
    return msgspec.structs.replace(problem, cap=capped, cautious=not problem.nodes and rng.random() < 0.3), catalog


def random_case(seed):
    rng = random.Random(seed)
    catalog = Catalog(some(rng, random_machine, 1, 5, 5, 9))
    density = rng.choice([0, 0.15, 0.15, 0.35])
    every = [(each.name, offer.zone, offer.capacity_type) for each in catalog.types for offer in each.offerings]
    residents = shapes_of(*some(rng, partial(random_resident, density=density), 2))
    problem = Problem(
        groups=some(rng, partial(random_group, density=density), 1, 2, 3, 6),
        pools=(*some(rng, random_pool, 1, 2, 3), *rng.choice([(), (), (pool("plain"),)])),
        daemons=some(rng, partial(random_daemon, density=density), 0, 1, 3),
        nodes=some(rng, partial(random_node, residents=residents), 0, 1, 4),
        resident_shapes=residents,
        sold_out=tuple(rng.sample(every, int(len(every) * rng.choice([0, 0.3])))),
        reservations_used=rng.choice([{}, {"r-1": 1}]),
        namespaces=NAMESPACES,
        attach_limits=rng.choice([{}, {CSI: {"": 3}}, {CSI: {"": 5, "type-0": 1}}]),
        preference_policy=rng.choice(["Respect"] * 4 + ["Ignore"]),
        min_values_policy=rng.choice(["Strict", "BestEffort"]),
    )
    return problem, catalog
