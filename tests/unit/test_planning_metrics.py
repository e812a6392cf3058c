"""Karpenter's metrics of waiting pods' zones, and of consolidation's scores."""

import msgspec
import pytest
from msgspec.structs import replace
from prometheus_client import generate_latest

from services.provisioner.zone_metrics import count_by_zone, effective_zone
from shared.model.calm import MIN_SAVING
from shared.model.names import ZONE
from shared.model.selectors import NodeSelector
from shared.planning.problem import VolumeNeeds
from tests.support.fleets import Fleet, replicas
from tests.support.metrics import samples, total
from tests.support.problems import machine, pods


def zones(*terms, operator="In"):
    each = ({"matchExpressions": [{"key": ZONE, "operator": operator, "values": list(term)}]} for term in terms)
    return {"nodeSelectorTerms": list(each)}


@pytest.mark.parametrize(
    ("required", "volume", "expected"),
    [
        (None, None, "flexible"),
        (zones("a"), None, "a"),
        (zones("a", "b"), None, "flexible"),
        (zones("a", operator="NotIn"), None, "flexible"),
        (zones("a", operator="NotIn"), zones("ab"), "b"),
        (zones("ab"), zones("b", "c"), "b"),
        (zones("a"), zones("b"), "none"),
    ],
)
def test_a_pods_zone_is_what_its_affinity_and_volumes_leave(required, volume, expected):
    group = pods("web", affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}})
    reach = (msgspec.convert(volume, NodeSelector),) if volume else ()
    assert effective_zone(replace(group, volumes=VolumeNeeds(reach))) == expected


def test_a_zone_has_a_series_only_while_pods_wait_for_it():
    def counts(*groups):
        count_by_zone(groups)
        found = samples(generate_latest().decode(), "karpenter_scheduler_pending_pods_by_effective_zone_count")
        return {each.labels["zone"]: each.value for each in found}

    assert counts(pods("a", 2), pods("b", 3), pods("c", nodeSelector={ZONE: "a"})) == {"flexible": 5, "a": 1}
    assert counts() == {}


@pytest.mark.parametrize(
    ("least", "observe", "decision"), [("0%", False, "approved"), ("50%", False, "rejected"), ("0%", True, None)]
)
def test_a_move_is_scored_by_its_share_of_the_cost_over_its_share_of_the_pods(least, observe, decision):
    fleet = Fleet([machine("dear", 4, 16, 1), machine("cheap", 4, 16, 0.7)], observe=observe)
    fleet.set_pool(policy="Balanced", annotations={MIN_SAVING: least})
    fleet.add_node("dear", replicas(pods("web", 2)))
    before = generate_latest().decode()
    fleet.decide()
    after = generate_latest().decode()

    for each in ("approved", "rejected"):
        labels = {"decision": each, "nodepool": "default", "policy": "Balanced"}
        names = "karpenter_consolidation_moves_total", "karpenter_consolidation_score_sum"
        rise = [total(after, name, **labels) - total(before, name, **labels) for name in names]
        assert rise == pytest.approx([1, 0.3] if each == decision else [0, 0])
