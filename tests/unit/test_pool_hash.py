import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shared.model.karpenter import NodePool
from shared.model.pool_hash import hash_is_exact, pool_hash
from tests.support.crd_cases import minimal
from tests.support.manifests import requirement

TAINT = {"key": "a", "effect": "NoSchedule"}
EC2 = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
EKS = {
    "spec.nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"},
    "spec.expireAfter": "336h",
    "spec.terminationGracePeriod": "24h0m0s",
    "metadata": {},
}
MONITORING = {
    "spec.nodeClassRef": EC2 | {"name": "monitoring"},
    "spec.taints": [{"key": "dedicated", "value": "monitoring", "effect": "NoSchedule"}],
    "metadata.labels": {"work_type": "monitoring"},
}

FROM_LIVE_CLUSTERS = [
    ({"spec.nodeClassRef": EC2}, "6821555240594823858"),
    (MONITORING, "3585001658261092566"),
    (EKS, "4012513481623584108"),
    (EKS | {"spec.taints": [{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}]}, "4982684901400657622"),
]
FROM_KARPENTERS_FUNCTION = [
    ({}, "12745407319442031341"),
    ({"metadata.annotations": {"note": "héllo", "empty": ""}}, "11048452729147634926"),
    ({"metadata.labels": {}}, "5327702334917744615"),
    ({"metadata.annotations": {}}, "12213481875490685897"),
    ({"spec.taints": []}, "845502862369909111"),
    ({"spec.startupTaints": []}, "11636300583069838828"),
    ({"spec.taints": [TAINT]}, "16958217759042264984"),
    ({"spec.startupTaints": [TAINT]}, "12706844799566542396"),
    ({"spec.taints": [TAINT, TAINT]}, "845502862369909111"),
    ({"spec.expireAfter": "Never"}, "7428780003907761376"),
    ({"spec.expireAfter": "0s"}, "13546070544088512816"),
    ({"spec.terminationGracePeriod": "0s"}, "16848824146983765585"),
]


def pool(template, name="pool", **spec):
    changes = {f"spec.template.{path}": value for path, value in template.items()}
    changes |= {f"spec.{field}": value for field, value in spec.items()}
    return msgspec.convert(minimal("NodePool", name, changes), NodePool)


@pytest.mark.parametrize(("template", "expected"), FROM_LIVE_CLUSTERS + FROM_KARPENTERS_FUNCTION)
def test_the_hash_is_karpenters_before_and_after_a_trip_over_the_bus(template, expected):
    original = pool(template)
    assert pool_hash(original) == expected
    assert pool_hash(msgspec.json.decode(msgspec.json.encode(original), type=NodePool)) == expected


def test_fields_that_do_not_cause_template_drift_are_not_counted():
    other = pool(
        {"spec.requirements": [requirement("a", "b")], "spec.expireAfter": "43200m0s"},
        name="other",
        weight=5,
        limits={"cpu": 1},
        disruption={"consolidateAfter": "Never"},
    )
    assert pool_hash(other) == pool_hash(pool({}))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.dictionaries(st.text(min_size=1), st.text(), min_size=1, max_size=5))
def test_order_is_ignored_and_every_entry_counts(entries):
    def hashes(pairs):
        taints = [{"key": key, "value": value, "effect": "NoExecute"} for key, value in pairs]
        return {pool_hash(pool({"metadata.labels": dict(pairs)})), pool_hash(pool({"spec.taints": taints}))}

    pairs = list(entries.items())
    assert hashes(pairs) == hashes(pairs[::-1])
    assert hashes(pairs).isdisjoint(hashes(pairs[1:]))


def test_a_duration_that_is_too_long_still_hashes():
    assert len({pool_hash(pool({"spec.expireAfter": text})) for text in ("9999999h", "8888888h", "Never")}) == 3


@pytest.mark.parametrize("field", ["spec.taints", "spec.startupTaints"])
def test_time_added_makes_the_hash_inexact(field):
    assert hash_is_exact(pool({field: [TAINT]}))
    assert not hash_is_exact(pool({field: [TAINT | {"timeAdded": "2030-01-01T00:00:00Z"}]}))
