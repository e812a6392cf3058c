"""What keeps a node, and from which kind of removal."""

from datetime import timedelta

import pytest

from services.disruption.blockers import SAFE_TO_EVICT
from services.disruption.typos import warn_of_typos
from shared.events import types as ev
from shared.model.cluster import Node, PodDisruptionBudget
from shared.model.karpenter import NodeClaim
from shared.model.names import DO_NOT_DISRUPT
from shared.model.storage import PersistentVolume, PersistentVolumeClaim
from tests.support import manifests
from tests.support.fleets import Fleet, replicas
from tests.support.problems import machine, pods
from tests.support.spine import NOW

ALL, SAVINGS, NONE = {"Underutilized", "Drifted", "Expired"}, {"Underutilized"}, set()


def one_node(pool=None, **pod):
    fleet = Fleet([machine("small", 2, 8, 0.1)], surge=False)
    fleet.set_pool(**pool or {})
    fleet.add_node("small", replicas(pods("web"), **pod), name="node")
    return fleet


def blocked(fleet):
    return {reason for reason in ALL if fleet.blocker("node", reason)}


@pytest.mark.parametrize(
    ("pod", "reasons"),
    [
        ({}, NONE),
        ({"annotations": {DO_NOT_DISRUPT: "true"}}, ALL),
        ({"annotations": {DO_NOT_DISRUPT: "yes"}}, ALL),
        ({"annotations": {DO_NOT_DISRUPT: ""}}, ALL),
        ({"annotations": {DO_NOT_DISRUPT: "false"}}, NONE),
        ({"annotations": {DO_NOT_DISRUPT: "1h"}, "started_at": NOW}, ALL),
        ({"annotations": {DO_NOT_DISRUPT: "1h"}, "started_at": NOW - timedelta(hours=1)}, NONE),
        ({"annotations": {DO_NOT_DISRUPT: "true"}, "phase": "Succeeded"}, NONE),
        ({"annotations": {SAFE_TO_EVICT: "false"}}, SAVINGS),
        ({"owner_kind": "Job"}, SAVINGS),
        ({"owner_kind": "Job", "phase": "Succeeded"}, NONE),
        ({"owner_kind": "Job", "annotations": {SAFE_TO_EVICT: "true"}}, NONE),
        ({"owner_kind": "", "controlled": False}, SAVINGS),
    ],
)
def test_pods(pod, reasons):
    assert blocked(one_node(**pod)) == reasons


@pytest.mark.parametrize(("annotations", "reasons"), [(None, SAVINGS), ({SAFE_TO_EVICT: "true"}, NONE)])
def test_a_pod_that_no_drain_would_evict_is_not_killed_for_a_saving(annotations, reasons):
    fleet = Fleet([machine("small", 2, 8, 0.1)], surge=False)
    tolerant = pods("web", tolerations=[{"operator": "Exists"}])
    fleet.add_node("small", replicas(tolerant, annotations=annotations), name="node")
    assert blocked(fleet) == reasons


@pytest.mark.parametrize("kind", [Node, NodeClaim])
@pytest.mark.parametrize(
    ("value", "reasons", "warns"), [("true", ALL, False), ("false", NONE, False), ("1h", ALL, True)]
)
def test_do_not_disrupt_on_the_node(kind, value, reasons, warns):
    fleet = one_node()
    warn_of_typos(fleet.view, fleet.effects)
    fleet.annotate(kind, "node", {DO_NOT_DISRUPT: value})
    assert (blocked(fleet), [notice.warning for _, notice in fleet.notices]) == (reasons, [True] * warns)


@pytest.mark.parametrize(
    ("value", "warns"), [("true", False), ("false", False), ("1h", False), ("True", True), ("-1h", True)]
)
def test_a_pods_mistyped_value_warns(value, warns):
    fleet = one_node(annotations={DO_NOT_DISRUPT: value})
    warn_of_typos(fleet.view, fleet.effects)
    assert (repr(value) in fleet.told("web-0")) == warns


@pytest.mark.parametrize(("source", "reasons"), [({"local": {"path": "/data"}}, SAVINGS), ({}, NONE)])
def test_volumes(source, reasons):
    fleet = one_node(volume_claims=("data",))
    fleet.add(
        PersistentVolumeClaim, {"metadata": {"name": "data", "namespace": "default"}, "spec": {"volumeName": "disk"}}
    )
    fleet.add(PersistentVolume, {"metadata": {"name": "disk"}, "spec": source})
    assert blocked(fleet) == reasons


@pytest.mark.parametrize(
    ("spec", "status", "brief"),
    [
        ({"maxUnavailable": 1}, {"disruptionsAllowed": 1}, None),
        ({"maxUnavailable": 1}, {"currentHealthy": 1, "expectedPods": 2}, True),
        ({"minAvailable": 2}, {"currentHealthy": 2, "expectedPods": 2}, False),
        ({"maxUnavailable": 0}, {"currentHealthy": 1, "expectedPods": 2}, False),
    ],
)
def test_a_pdb_blocks_briefly_only_if_it_can_recover(spec, status, brief):
    fleet = one_node()
    fleet.add(PodDisruptionBudget, manifests.disruption_budget("web", **spec) | {"status": status})
    assert getattr(fleet.blocker("node"), "brief", None) is brief


def test_two_pdbs_block_whatever_they_allow():
    fleet, budget = one_node(), manifests.disruption_budget("web") | {"status": {"disruptionsAllowed": 5}}
    for name in ("one", "two"):
        fleet.add(PodDisruptionBudget, budget | {"metadata": {"name": name, "namespace": "default"}})
    assert blocked(fleet) == ALL


def test_only_drift_overrides_a_pods_protection_and_only_with_a_grace_period():
    fleet = one_node({"template": {"terminationGracePeriod": "1h"}}, annotations={DO_NOT_DISRUPT: "true"})
    assert blocked(fleet) == ALL - {"Drifted"}


def test_a_hold_passes():
    fleet = one_node()
    fleet.log.record(ev.ClaimHeld("node", NOW + timedelta(seconds=20)))
    assert blocked(fleet) == ALL
    fleet.wait(seconds=20)
    assert blocked(fleet) == NONE


@pytest.mark.parametrize(("failed", "reasons"), [("Underutilized", SAVINGS), ("Drifted", ALL)])
@pytest.mark.parametrize(("strikes", "minutes"), [(1, 10), (3, 40), (1000, 360)])
def test_a_failed_move_is_not_repeated_for_a_time_or_until_the_pool_is_edited(failed, reasons, strikes, minutes):
    fleet = one_node()
    fleet.log.record(ev.RemovalFailed("node", failed, "no luck", strikes, fleet.pool().metadata.generation))
    assert (blocked(fleet), fleet.blocker("node").until) == (reasons, NOW + timedelta(minutes=minutes))
    fleet.set_pool()
    assert blocked(fleet) == NONE
