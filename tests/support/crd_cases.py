"""Objects on both sides of each admission rule. A case sets one field of a minimal object."""

import copy

from tests.support.manifests import requirement

CLASS_REF = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
CLAIM_SPEC = {"nodeClassRef": CLASS_REF, "requirements": []}
MINIMAL = {
    "NodePool": {"apiVersion": "karpenter.sh/v1", "spec": {"template": {"spec": CLAIM_SPEC}}},
    "NodeClaim": {"apiVersion": "karpenter.sh/v1", "spec": CLAIM_SPEC},
    "KWOKNodeClass": {"apiVersion": "karpenter.kwok.sh/v1alpha1"},
}


def minimal(kind, name="crd-case", changes=None):
    """`changes` maps dotted paths to values. The API server reads None as absent."""
    manifest = copy.deepcopy(MINIMAL[kind]) | {"kind": kind, "metadata": {"name": name}}
    for path, value in (changes or {}).items():
        *parents, last = path.split(".")
        holder = manifest
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[last] = copy.deepcopy(value)
    return manifest


def on_keys(*keys):
    return [[requirement(key, "spot")] for key in keys]


def bounds(*value_lists):
    return [[requirement("a", *values, operator=op)] for op in ("Gt", "Lt", "Gte", "Lte") for values in value_lists]


def taints(*changes):
    return [[{"key": "a", "effect": "NoSchedule"} | change] for change in changes]


def budgets(field, *values, **others):
    return [[{field: value, **others}] for value in values]


def sized(count):
    return {f"k{n}": "v" for n in range(count)}


DURATIONS = ["0s", "90m", "1h30m15s", "1s1h", "9999999h"]
NOT_DURATIONS = ["", "1d", "1.5h", "-1h", "10ms", "5", 5, "never"]
QUANTITIES = [{"cpu": each} for each in (1, "1", "500m", "1.5Gi", ".5", "1.", "+1k", "-1", "1e3", "1E-3", "1e1.5")]
NOT_QUANTITIES = [{"cpu": each} for each in (1.5, "", "1 Gi", "1GB", "1K", "Gi", True)]
TAINTS = taints({"value": "x.io/b"}, {"effect": "NoExecute", "timeAdded": "2030-01-01T00:00:00Z"}, {"key": "k" * 64})
NOT_TAINTS = taints({"key": ""}, {"key": None}, {"key": "a b"}, {"value": ""}, {"effect": "No"}, {"effect": None})

# Field: (admitted values, refused values)
NODE_FIELDS = {
    "nodeClassRef": ([CLASS_REF], [None]),
    "nodeClassRef.group": (["other.io"], [None, "", "other.io/v1"]),
    "nodeClassRef.kind": (["Other"], [None, ""]),
    "nodeClassRef.name": (["any thing"], [None, ""]),
    "expireAfter": ([*DURATIONS, "Never", None], NOT_DURATIONS),
    "terminationGracePeriod": (DURATIONS, [*NOT_DURATIONS, "Never"]),
    "taints": ([[], *TAINTS], NOT_TAINTS),
    "startupTaints": ([[], *TAINTS], NOT_TAINTS),
    "requirements": (
        [
            *on_keys("a", "A_b.c-d", "x.io/a", "k" * 316, "karpenter.sh/capacity-type", "kubernetes.io/custom"),
            *on_keys("karpenter.kwok.sh/instance-cpu", "karpenter.kwok.sh/kwoknodeclass", "karpenter.sh.io/a"),
            *bounds(["0"], ["+7"]),
            [requirement("a", "not a label value")],
            [requirement("a", *(f"type-{n}" for n in range(600)))],
            [requirement("a", operator="NotIn"), {"key": "a", "operator": "DoesNotExist"}],
            [requirement("a", "ignored", operator="Exists") | {"minValues": 50}],
            [requirement("a", "x", "y") | {"minValues": 2}],
            [requirement("a", "x")] * 100,
        ],
        [
            None,
            *on_keys(None, "", "-a", "a/b/c", "X.io/a", "k" * 317, "kubernetes.io/hostname", "karpenter.sh/other"),
            *on_keys("a.karpenter.sh/b", "notkarpenter.sh/a", "karpenter.sh", "karpenter.kwok.sh/other"),
            *bounds([], ["1", "2"], ["-1"], ["1.5"], ["x"], [str(2**63)]),
            *([{"key": "a", "operator": operator}] for operator in ("In", "Gt", "Near", None)),
            *([requirement("a", "x", "y") | {"minValues": count}] for count in (0, 3)),
            [requirement("a", operator="Exists") | {"minValues": 51}],
            [requirement("a")],
            [requirement("a", "x")] * 101,
        ],
    ),
}

POOL_FIELDS = {
    **{f"spec.template.spec.{field}": cases for field, cases in NODE_FIELDS.items()},
    "spec": ([], [None]),
    "spec.template": ([], [None, {}]),
    "spec.template.metadata.annotations": ([{}, {"karpenter.sh/do-not-disrupt": "any thing"}], [{"a": 1}]),
    "spec.template.metadata.labels": (
        [{}, {"a": ""}, {"a": "v" * 63}, {"not a key": "v"}, {"karpenter.sh/capacity-type": "spot"}, sized(100)],
        [
            *({"a": value} for value in ("v" * 64, "-v", "a/b")),
            *({key: "v"} for key in ("karpenter.sh/nodepool", "kubernetes.io/hostname", "a.karpenter.sh/b")),
            sized(101),
        ],
    ),
    "spec.disruption": ([None, {}], ["none"]),
    "spec.disruption.consolidateAfter": ([*DURATIONS, "Never"], NOT_DURATIONS),
    "spec.disruption.consolidationPolicy": (["WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"], ["Always"]),
    "spec.disruption.budgets": (
        [
            [],
            [{}] * 50,
            *budgets("nodes", "0", "1000", "0%", "99%", "100%"),
            *budgets("reasons", [], ["Empty", "Drifted", "Underutilized"]),
            *budgets("schedule", "@daily", "0 9 * * mon-fri", "not a real cron line", duration="1h"),
            *budgets("duration", "1h", "90m", "1h30m", "1h30m0s", schedule="@daily"),
        ],
        [
            [{}] * 51,
            *budgets("nodes", 1, "", "-1", "101%", "1.5%"),
            *budgets("reasons", ["Expired"], ["Empty", "Empty"]),
            *budgets("schedule", None, "", "@every 1h", "0 9 * *", duration="1h"),
            *budgets("duration", None, "30s", "1h30s", "30m1h", "Never", schedule="@daily"),
        ],
    ),
    "spec.limits": ([{}, *QUANTITIES], NOT_QUANTITIES),
    "spec.weight": ([1, 100], [0, 101, "1"]),
    "spec.replicas": ([0, 1000], [-1]),
}

CLAIM_FIELDS = {
    **{f"spec.{field}": cases for field, cases in NODE_FIELDS.items()},
    "spec": ([], [None]),
    "spec.resources.requests": (QUANTITIES, NOT_QUANTITIES),
}

FIELDS = {
    "NodePool": POOL_FIELDS,
    "NodeClaim": CLAIM_FIELDS,
    "KWOKNodeClass": {"spec": ([None, {}], []), "spec.nodeRegistrationDelay": (DURATIONS, [*NOT_DURATIONS, "Never"])},
}
