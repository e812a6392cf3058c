"""Judging Karpenter's lease, and which pools start paused."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import msgspec
import pytest
from typer.testing import CliRunner

from services.cli.doctor.cluster_checks import helm_would_delete, needed_rights
from services.cli.doctor.outlook import class_problems, unsupported
from services.cli.main import app
from services.nodeclaim_lifecycle.garbage import GarbageCollector
from services.nodeclaim_lifecycle.settings import LifecycleSettings
from shared.model import names
from shared.model.buffers import CapacityBuffer
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.meta import ObjectMeta, timestamp
from shared.model.overlays import NodeOverlay
from shared.model.takeover import (
    TAKEN_OVER_AT,
    KarpenterLease,
    LeaseSpec,
    earliest_expiry,
    settling_seconds,
    takeover_annotations,
)
from shared.model.view import ClusterView
from shared.runtime.cloud import CloudError
from shared.runtime.feature_gates import FeatureGates
from shared.runtime.karpenter_watch import KarpenterWatch
from shared.runtime.settings import Settings
from tests.support import manifests
from tests.support.overlays import node_overlay
from tests.support.spine import node_class

NOW = datetime(2026, 1, 1, tzinfo=UTC)
HASHED = {names.NODEPOOL_HASH: "1"}


def show_lease(view, holder="a", renewed="1", transitions=0, uid="u", seconds=15, **metadata):
    meta = ObjectMeta("karpenter-leader-election", "ns", uid, **metadata)
    view.apply(KarpenterLease, uid, KarpenterLease(LeaseSpec(holder, seconds, transitions, renewed), metadata=meta))


def pool(annotations, **spec):
    manifest = manifests.node_pool(**spec)
    manifest["metadata"]["annotations"] = annotations
    return msgspec.convert(manifest, NodePool)


@pytest.mark.parametrize(
    ("at_ten_seconds", "lapses_at"),
    [
        (lambda view: None, 15),
        (lambda view: show_lease(view, renewed="0"), 25),  # its clock went back
        (lambda view: show_lease(view, renewed="2", seconds=60), 70),
        (lambda view: show_lease(view, labels={"edited": "yes"}), 15),
        (lambda view: show_lease(view, holder="", seconds=1), 15),
        (lambda view: view.apply(KarpenterLease, "u", None), 15),
    ],
)
def test_a_lease_lapses_by_our_own_clock(at_ten_seconds, lapses_at):
    view, now = ClusterView(), 0
    watch = KarpenterWatch(view, lambda: now)
    show_lease(view)
    now = 10
    at_ten_seconds(view)
    now = lapses_at - 0.1
    assert watch.holders() == {"ns/karpenter-leader-election": "a"}
    now = lapses_at
    assert not watch.holders()


def test_a_lease_that_was_released_before_we_looked_holds_nothing_up():
    watch = KarpenterWatch(view := ClusterView())
    show_lease(view, holder="")
    assert not watch.holders()


@pytest.mark.parametrize("seed", range(20))
def test_a_pool_is_paused_exactly_when_karpenter_ran_it_last(seed):
    luck, view, notes, karpenter_was_last = random.Random(seed), ClusterView(), {}, False
    for step in range(30):
        lease = next(iter(view.all(KarpenterLease)), None)
        if luck.random() < 0.3:
            show_lease(view, uid=lease.uid if lease else str(step), transitions=step if lease else 0)
            notes, karpenter_was_last = notes | HASHED, True
            continue
        added = takeover_annotations(pool(notes), view, NOW)
        assert (names.PAUSED in added) == karpenter_was_last
        notes, karpenter_was_last = notes | added | HASHED, False
        if lease and luck.random() < 0.3:
            view.apply(KarpenterLease, lease.uid, None)


@pytest.mark.parametrize(("minutes_ago", "seconds"), [(0, 900), (14, 60), (15, 0), (-(10**6), 0)])
def test_expiry_and_garbage_collection_wait_a_quarter_of_an_hour(minutes_ago, seconds):
    view = ClusterView()
    view.apply(NodePool, "", pool({TAKEN_OVER_AT: timestamp(NOW - timedelta(minutes=minutes_ago))}))
    assert settling_seconds(view, NOW, NOW) == seconds


def test_a_pool_that_cannot_be_marked_holds_garbage_collection_up_only_once():
    view = ClusterView()
    view.apply(NodePool, "", pool(HASHED))
    assert [settling_seconds(view, NOW + timedelta(minutes=each), NOW) for each in (0, 14, 15)] == [900, 60, 0]


def test_overdue_claims_are_spread_over_the_hour_after_settling():
    view, luck = ClusterView(), random.Random(1)
    view.apply(NodePool, "", pool({TAKEN_OVER_AT: timestamp(NOW)}))

    def held_until(lifetime, pool_name="default", now=NOW):
        metadata = {"name": "c", "uid": str(luck.random()), "creationTimestamp": timestamp(NOW - timedelta(hours=2))}
        spec = {"nodeClassRef": {"group": "g", "kind": "K", "name": "n"}, "requirements": [], "expireAfter": lifetime}
        manifest = {"metadata": metadata | {"labels": {names.NODEPOOL: pool_name}}, "spec": spec}
        return earliest_expiry(msgspec.convert(manifest, NodeClaim), view, now)

    for now in (NOW, NOW + timedelta(minutes=20)):
        quarters = Counter((held_until("1h", now=now) - NOW) // timedelta(minutes=15) for _ in range(200))
        assert set(quarters) == {1, 2, 3, 4}
        assert max(quarters.values()) < 70
    assert held_until("3h") is held_until("Never") is held_until("1h", "another") is None


@pytest.mark.parametrize(("manager", "deleted"), [(None, True), ("kubectl-annotate", True), ("helm", False)])
def test_only_helms_own_annotation_keeps_a_crd(manager, deleted):
    metadata = {"annotations": {"meta.helm.sh/release-name": "karpenter-crd"}}
    if manager:
        metadata["annotations"]["helm.sh/resource-policy"] = "keep"
        fields = {"f:metadata": {"f:annotations": {"f:helm.sh/resource-policy": {}}}}
        metadata["managedFields"] = [{"manager": manager, "fieldsV1": fields}]
    assert helm_would_delete(metadata) == deleted
    assert not helm_would_delete({})


def test_another_providers_pool_is_left_alone_and_the_doctor_says_so():
    view = ClusterView()
    foreign = pool(HASHED, name="a", template={"nodeClassRef": {"group": "x.io", "kind": "X", "name": "x"}})
    view.apply(NodePool, "a", foreign)
    view.apply(NodePool, "b", pool({}, name="b", replicas=2))
    assert not takeover_annotations(foreign, view, NOW)
    assert [each.partition(":")[0] for each in unsupported(view, Settings.model_construct())] == [
        "NodePool a is left alone",
        "NodePool b launches nothing",
        "NodePool b is static",
    ]


def test_the_doctor_goes_by_the_gates_in_what_it_warns_of_and_the_rights_that_it_asks_for():
    view, off = ClusterView(), Settings.model_construct()
    gates = FeatureGates(static_capacity=True, node_overlay=True, capacity_buffer=True, prediction_enabled=True)
    on = Settings.model_construct(feature_gates=gates, ignore_dra_requests=False)
    overlay = msgspec.convert(node_overlay("fee", price="1"), NodeOverlay)
    buffer = msgspec.convert(manifests.capacity_buffer("spare", replicas=1), CapacityBuffer)
    for each in (node_class(), pool({}, replicas=2), overlay, buffer):
        view.apply(type(each), each.key, each)

    assert list(unsupported(view, off)) == [
        "NodePool default is static: its replicas are kept only with FEATURE_GATES=StaticCapacity=true",
        "NodeOverlays are ignored without FEATURE_GATES=NodeOverlay=true: fee",
        "CapacityBuffers are ignored without FEATURE_GATES=CapacityBuffer=true: default/spare",
    ]
    assert not list(unsupported(view, on))
    more = {(verb, resource) for verb, _, resource in {*needed_rights(view, on)} - {*needed_rights(view, off)}}
    assert {resource for verb, resource in more if verb == "patch"} == {"nodeoverlays/status", "capacitybuffers/status"}
    assert {resource for verb, resource in more if verb == "watch"} == {
        *("nodeoverlays", "capacitybuffers", "podtemplates", "verticalpodautoscalers"),
        *("deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"),
    }


def test_the_doctor_refuses_a_setting_that_would_stop_the_services():
    result = CliRunner().invoke(app, ["doctor"], env={"FEATURE_GATES": "NodeOverlay=maybe"})
    assert result.exit_code == 2 and "FEATURE_GATES" in result.output


def test_the_doctor_names_a_field_of_a_node_class_that_we_do_not_support():
    terms = [{"tags": {"a": "b"}}]
    spec = {"role": "r", "subnetSelectorTerms": terms, "securityGroupSelectorTerms": terms}
    spec["amiSelectorTerms"] = [{"alias": "al2023@latest"}]
    assert not list(class_problems({"metadata": {"name": "c"}, "spec": spec}))
    assert list(class_problems({"metadata": {"name": "c"}, "spec": spec | {"novelty": 1}})) == [
        "EC2NodeClass c would not be Ready: Joiner does not support spec.novelty"
    ]


def test_the_doctor_needs_a_cluster_named_and_reports_bad_addresses_without_their_passwords(tmp_path):
    (config := tmp_path / "config").write_text("nonsense")
    assert CliRunner().invoke(app, ["doctor"], env={"KUBECONFIG": str(config)}).exit_code == 2
    env = {"DATABASE_URL": "mysql://me:hunter2@127.0.0.1/x", "NATS_URL": "nats://me:hunter2@127.0.0.1:port"}
    result = CliRunner().invoke(app, ["doctor", "--kubeconfig", str(config)], env=env)
    assert result.exit_code == 1
    assert [line.split()[:2] for line in result.output.splitlines()[1:]] == [
        ["cluster", "failed"],
        ["postgres", "failed"],
        ["nats", "failed"],
        ["cloud", "skipped"],
    ], result.exception
    assert "hunter2" not in result.output


async def test_the_garbage_sweep_waits_quietly_for_the_gateway():
    async def instances():
        raise CloudError("unavailable", "cloud-gateway did not answer")

    feed, cloud = SimpleNamespace(is_fresh=lambda: True), SimpleNamespace(instances=instances)
    context = SimpleNamespace(view=ClusterView(), now=lambda: NOW, feed=feed, cloud=cloud)
    assert await GarbageCollector(context, LifecycleSettings.model_construct())._sweep() == 10
