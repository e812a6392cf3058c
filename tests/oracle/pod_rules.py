"""Random workloads. Each rule below adds itself to a pod's spec, and yields names under which it is counted."""

from shared.catalogs.ec2 import ZONES
from shared.model import names
from tests.support import manifests
from tests.support.manifests import requirement

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

APPS = ("api", "web", "db", "cache", "queue", "batch")
NAMESPACES = {"shop": {"stage": "live"}, "lab": {"stage": "trial"}}
CATEGORY, CORES = "karpenter.k8s.aws/instance-category", "karpenter.k8s.aws/instance-cpu"
RACK, RACKS = "example.com/rack", ("r1", "r2", "r3")
TEAM, TEAMS = "example.com/team", ("red", "blue")
DEDICATED = "example.com/dedicated"
PORTS = (8080, 9100)

_TIERS = ("front", "back")
_TOPOLOGY_KEYS = {names.ZONE: 8, names.HOSTNAME: 6, names.CAPACITY_TYPE: 2, RACK: 2, TEAM: 1, names.ARCH: 1}


def some(rng, values, least=1):
    return rng.sample(list(values), rng.randint(least, len(values)))


def workload(rng, app, apps):
    """A Deployment, and the kinds of rule that it has."""
    deployment = manifests.deployment(
        app,
        rng.choice([1, 2, 3, 5, 8, 12]),
        namespace=rng.choices(list(NAMESPACES), [3, 1])[0],
        cpu=rng.choice(["100m", "250m", "500m", "900m", "1900m", "3"]),
        memory=rng.choice(["128Mi", "512Mi", "1Gi", "3Gi", "7Gi"]),
        labels={"tier": rng.choice(_TIERS), "revision": "new"},
    )
    spec = deployment["spec"]["template"]["spec"]
    kinds = {kind for rule, chance in _CHANCES.items() if rng.random() < chance for kind in rule(rng, spec, app, apps)}
    return deployment, kinds


def _init_containers(rng, spec, *_):
    for index in range(rng.randint(1, 3)):
        sidecar = rng.random() < 0.5
        amounts = {"cpu": rng.choice(["200m", "1"]), "memory": rng.choice(["256Mi", "2Gi"])}
        container = {
            "name": f"init-{index}",
            "image": "pause",
            "resources": {rng.choice(["requests", "limits"]): amounts},
        }
        spec.setdefault("initContainers", []).append(container | ({"restartPolicy": "Always"} if sidecar else {}))
        yield "requests: sidecar" if sidecar else "requests: init container"


def _overhead(rng, spec, *_):
    spec["overhead"] = {"cpu": "250m", "memory": rng.choice(["120Mi", "1Gi"])}
    yield "requests: overhead"


def _pod_level(rng, spec, *_):
    if "initContainers" not in spec:  # they could ask for more than the whole pod, which is invalid
        spec["resources"] = {rng.choice(["requests", "limits"]): dict(some(rng, [("cpu", "3500m"), ("memory", "8Gi")]))}
        yield "requests: pod-level"


def _extended(rng, spec, *_):
    name, amount = rng.choice([("nvidia.com/gpu", "1"), ("ephemeral-storage", "6Gi")])
    spec["containers"][0]["resources"]["limits"] = {name: amount}
    yield f"requests: {name}"


def _priority(rng, spec, *_):
    spec["priority"] = rng.choice([-10, 100, 1000])
    yield "priority"


def _toleration(rng, spec, *_):
    options = [{"operator": "Exists"}, {"key": DEDICATED, "value": "yes"}, {"key": DEDICATED, "value": "no"}]
    spec["tolerations"] = [rng.choice(options) | rng.choice([{}, {}, {"effect": "NoSchedule"}])]
    yield "toleration"


def _node_selector(rng, spec, *_):
    key, values = _node_label(rng)
    spec["nodeSelector"] = {key: rng.choice(values)}
    yield "node selector"


def _node_affinity(rng, spec, *_):
    terms = [[_node_requirement(rng) for _ in range(rng.randint(1, 2))] for _ in range(rng.randint(1, 2))]
    _affinity(spec, "nodeAffinity")[REQUIRED] = {"nodeSelectorTerms": [{"matchExpressions": each} for each in terms]}
    yield from (f"node affinity: {each['operator']}" for term in terms for each in term)


def _host_port(rng, spec, *_):
    address = rng.choice([{}, {}, {"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, {"protocol": "UDP"}])
    spec["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": rng.choice(PORTS)} | address]
    yield "host port"


def _spread(rng, spec, app, apps):
    keys = dict.fromkeys(_topology_key(rng) for _ in range(rng.choice([1, 1, 2, 3])))
    for key in keys:
        scope, selector = _pod_selector(rng, app, apps, own=0.7)
        options = {
            "minDomains": rng.randint(2, 4),
            "matchLabelKeys": ["revision"],
            "nodeAffinityPolicy": "Ignore",
            "nodeTaintsPolicy": "Honor",
        }
        fields = {name: value for name, value in options.items() if rng.random() < 0.2}
        constraint = _constraint(rng, key, "DoNotSchedule", selector) | fields
        spec.setdefault("topologySpreadConstraints", []).append(constraint)
        yield from (f"spread: {each}" for each in ("any", key, scope, *fields))
    if len(keys) > 1:
        yield "spread: several"


def _pod_affinity(rng, spec, app, apps):
    return _required_terms(rng, spec, "podAffinity", app, apps)


def _pod_anti_affinity(rng, spec, app, apps):
    return _required_terms(rng, spec, "podAntiAffinity", app, apps)


def _preference(rng, spec, app, apps):
    kind = rng.choice(["nodeAffinity", "podAffinity", "podAntiAffinity", "spread"])
    if kind == "spread":
        constraint = _constraint(rng, _topology_key(rng), "ScheduleAnyway", {"matchLabels": {"app": app}})
        spec.setdefault("topologySpreadConstraints", []).append(constraint)
    elif kind == "nodeAffinity":
        wishes = [{"weight": n + 1, "preference": {"matchExpressions": [_node_requirement(rng)]}} for n in range(2)]
        _affinity(spec, kind)[PREFERRED] = wishes
    else:
        _affinity(spec, kind)[PREFERRED] = [{"weight": 10, "podAffinityTerm": _pod_term(rng, app, apps)[1]}]
    yield f"preferred: {kind}"


_CHANCES = {
    _init_containers: 0.2,
    _overhead: 0.1,
    _pod_level: 0.1,
    _extended: 0.12,
    _priority: 0.25,
    _toleration: 0.4,
    _node_selector: 0.15,
    _node_affinity: 0.3,
    _host_port: 0.15,
    _spread: 0.45,
    _pod_affinity: 0.2,
    _pod_anti_affinity: 0.25,
    _preference: 0.3,
}


def _affinity(spec, kind):
    return spec.setdefault("affinity", {}).setdefault(kind, {})


def _node_label(rng):
    labels = {
        names.ZONE: ZONES,
        "failure-domain.beta.kubernetes.io/zone": ZONES,
        names.CAPACITY_TYPE: (names.SPOT, names.ON_DEMAND),
        names.ARCH: ("amd64", "arm64"),
        CATEGORY: ("c", "m", "r"),
        RACK: RACKS,
        TEAM: TEAMS,
    }
    return rng.choice(list(labels.items()))


def _node_requirement(rng):
    operator = rng.choice(["In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
    if operator in ("Gt", "Lt"):
        return requirement(CORES, rng.choice(["3", "4", "8"]), operator=operator)
    if operator in ("Exists", "DoesNotExist"):
        return requirement(rng.choice([RACK, TEAM, "karpenter.k8s.aws/instance-gpu-name"]), operator=operator)
    key, values = _node_label(rng) if rng.random() < 0.9 else (names.HOSTNAME, ("old-0", "old-1"))
    return requirement(key, *rng.sample(values, rng.randint(1, len(values) - 1)), operator=operator)


def _topology_key(rng):
    return rng.choices(list(_TOPOLOGY_KEYS), list(_TOPOLOGY_KEYS.values()))[0]


def _constraint(rng, key, when, selector):
    skew = rng.choice([1, 1, 2, 3])
    return {"maxSkew": skew, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": selector}


def _pod_selector(rng, app, apps, own):
    if rng.random() < own:
        return "own pods", {"matchLabels": {"app": app}}
    others = [each for each in apps if each != app]
    options = [
        ("another workload", {"matchLabels": {"app": rng.choice(others)}}),
        ("another workload", {"matchLabels": {"app": rng.choice(others)}}),
        ("several workloads", {"matchExpressions": [requirement("app", app, rng.choice(others))]}),
        ("several workloads", {"matchLabels": {"tier": rng.choice([*_TIERS, "agent"])}}),
        ("several workloads", {"matchExpressions": [requirement("tier", rng.choice(_TIERS), operator="NotIn")]}),
    ]
    return rng.choice(options)


def _pod_term(rng, app, apps):
    scope, selector = _pod_selector(rng, app, apps, own=0.4)
    options = [
        {"namespaces": some(rng, NAMESPACES)},
        {"namespaceSelector": {}},
        {"namespaceSelector": {"matchLabels": rng.choice(list(NAMESPACES.values()))}},
        {rng.choice(["matchLabelKeys", "mismatchLabelKeys"]): ["revision"]},
    ]
    fields = rng.choice(options) if rng.random() < 0.5 else {}
    key = _topology_key(rng)
    return ("any", key, scope, *fields), {"topologyKey": key, "labelSelector": selector, **fields}


def _required_terms(rng, spec, kind, app, apps):
    for _ in range(rng.choice([1, 1, 1, 2])):
        traits, term = _pod_term(rng, app, apps)
        _affinity(spec, kind).setdefault(REQUIRED, []).append(term)
        yield from (f"{kind}: {each}" for each in traits)
