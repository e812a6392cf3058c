import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shared.model import names
from shared.model.karpenter import NodePool
from shared.model.pool_validation import validation_errors
from tests.support.crd_cases import minimal
from tests.support.manifests import requirement

LABELS = "spec.template.metadata.labels"
REQUIREMENTS = "spec.template.spec.requirements"
TAINTS = "spec.template.spec.taints"
STARTUP_TAINTS = "spec.template.spec.startupTaints"
BUDGETS = "spec.disruption.budgets"
TAINT = {"key": "a", "effect": "NoSchedule"}


def errors(changes):
    return validation_errors(msgspec.convert(minimal("NodePool", changes=changes), NodePool))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {LABELS: {"kubernetes.io/custom": "", "notkarpenter.sh/a": "v" * 63, names.CAPACITY_TYPE: "spot"}},
        {REQUIREMENTS: [requirement("karpenter.kwok.sh/instance-cpu", "0", operator="Gte")]},
        {REQUIREMENTS: [requirement("beta.kubernetes.io/arch", "arm64"), requirement("a", operator="NotIn")]},
        {REQUIREMENTS: [requirement(names.CAPACITY_TYPE, "spot", "free")]},
        {REQUIREMENTS: [requirement(names.CAPACITY_TYPE, "free", operator="NotIn")]},
        {TAINTS: [TAINT | {"value": "x.io/b"}], STARTUP_TAINTS: [TAINT | {"effect": "NoExecute"}]},
        {"spec.template.spec.expireAfter": "Never", "spec.disruption.consolidateAfter": "Never"},
        {"spec.limits": {"cpu": 10, "memory": "1.5Ti"}},
        {BUDGETS: [{"schedule": "not a real cron line", "duration": "1h"}]},
    ],
)
def test_valid(changes):
    assert errors(changes) == []


@pytest.mark.parametrize(
    ("field", "value", "place", "cause"),
    [
        (LABELS, {"a b": "v"}, "[a b]", "must be letters"),
        (LABELS, {"a\n": "v"}, "[a\n]", "must be letters"),
        (LABELS, {"a": "x/y"}, "[a]", "must be letters"),
        (LABELS, {"a": "v" * 64}, "[a]", "at most 63"),
        (LABELS, {names.NODEPOOL: "v"}, f"[{names.NODEPOOL}]", "restricted"),
        (LABELS, {"karpenter.kwok.sh/a": "v"}, "[karpenter.kwok.sh/a]", "restricted"),
        (REQUIREMENTS, [requirement(names.HOSTNAME, "v")], "[0].key", "restricted"),
        (REQUIREMENTS, [requirement("a.karpenter.sh/b", "v")], "[0].key", "restricted"),
        (REQUIREMENTS, [requirement("k" * 64, "v")], "[0].key", "at most 63"),
        (REQUIREMENTS, [requirement("p" * 254 + "/k", "v")], "[0].key", "at most 253"),
        (REQUIREMENTS, [requirement("a", "v", "-v")], "[0].values[1]", "must be letters"),
        (REQUIREMENTS, [requirement("a")], "[0].values", "one or more values"),
        (REQUIREMENTS, [requirement("a", "v") | {"minValues": 2}], "[0].values", "asks for 2 values"),
        (REQUIREMENTS, [requirement(names.CAPACITY_TYPE, "ondemand")], "[0].values", "on-demand"),
        (REQUIREMENTS, [requirement(names.CAPACITY_TYPE, "spot", "x") | {"minValues": 2}], "[0].values", "has 1"),
        (REQUIREMENTS, [requirement("a", operator="Gt")], "[0].values", "exactly one integer"),
        (REQUIREMENTS, [requirement("a", "1", "2", operator="Lt")], "[0].values", "exactly one integer"),
        (REQUIREMENTS, [requirement("a", "1.5", operator="Gte")], "[0].values", "exactly one integer"),
        (REQUIREMENTS, [requirement("a", str(2**63), operator="Lte")], "[0].values", "exactly one integer"),
        (TAINTS, [TAINT | {"key": ""}], "[0].key", "must be letters"),
        (STARTUP_TAINTS, [TAINT | {"value": "v" * 64}], "[0].value", "at most 63"),
        (TAINTS, [TAINT, TAINT | {"value": "b"}], "[1]", f"repeats the key and effect of {TAINTS}[0]"),
        ("spec.template.spec.expireAfter", "9999999h", "", "292 years"),
        ("spec.template.spec.terminationGracePeriod", "Never", "", "not a duration"),
        ("spec.disruption.consolidateAfter", "1d", "", "not a duration"),
        (BUDGETS, [{"schedule": "@daily", "duration": "9999999h"}], "[0].duration", "292 years"),
        ("spec.limits", {"cpu": "1e1.5"}, "[cpu]", "not a quantity"),
    ],
)
def test_an_error_names_its_field_and_cause(field, value, place, cause):
    [error] = errors({field: value})
    assert error.startswith(f"{field}{place}: ")
    assert cause in error


def test_a_taint_may_not_also_be_a_startup_taint():
    [error] = errors({TAINTS: [TAINT], STARTUP_TAINTS: [TAINT]})
    assert error == f"{STARTUP_TAINTS}[0]: a:NoSchedule repeats the key and effect of {TAINTS}[0]"


def test_all_errors_fit_in_a_condition_message():
    found = errors({"spec.limits": {f"resource-{n}": "x" * 5000 for n in range(200)}})
    assert len("; ".join(found)) < 32768
    assert "not a quantity" in found[0]
    assert found[-1] == "and 150 more"


@settings(derandomize=True, deadline=None)
@given(st.text() | st.text("aZ1-./"), st.text() | st.text("aZ1-./"))
def test_any_text_is_judged_alike_as_a_label_and_as_a_requirement(key, value):
    def causes(changes):
        return [error[-30:] for error in errors(changes)]

    assert causes({LABELS: {key: value}}) == causes({REQUIREMENTS: [requirement(key, value)]})
