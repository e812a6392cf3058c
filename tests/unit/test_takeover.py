"""Judging Karpenter's lease, and which pools start paused."""

import random
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from typer.testing import CliRunner

from services.cli.doctor.outlook import class_problems, unsupported
from services.cli.main import app
from shared.model import names
from shared.model.karpenter import NodePool
from shared.model.meta import ObjectMeta, timestamp
from shared.model.takeover import TAKEN_OVER_AT, KarpenterLease, LeaseSpec, settling_seconds, takeover_annotations
from shared.model.view import ClusterView
from shared.runtime.karpenter_watch import KarpenterWatch
from tests.support import manifests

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
    assert settling_seconds(view, NOW) == settling_seconds(view, NOW, "default") == seconds
    assert settling_seconds(view, NOW, "another") == 0


def test_another_providers_pool_is_left_alone_and_the_doctor_says_so():
    view = ClusterView()
    foreign = pool(HASHED, name="a", template={"nodeClassRef": {"group": "x.io", "kind": "X", "name": "x"}})
    view.apply(NodePool, "a", foreign)
    view.apply(NodePool, "b", pool({}, name="b", replicas=2))
    assert not takeover_annotations(foreign, view, NOW)
    assert [each.partition(":")[0] for each in unsupported(view)] == [
        "NodePool a is left alone",
        "NodePool b launches nothing",
        "NodePool b is static",
    ]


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
