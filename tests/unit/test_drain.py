"""Which pods a drain moves when, and which volumes it waits for."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.termination.drain import next_step
from services.termination.volumes import awaited_attachments
from shared.model.pods import PodRecord, PodShape
from shared.model.storage import PersistentVolumeClaim, VolumeAttachment
from shared.model.taints import Toleration
from shared.model.view import ClusterView

seeded = settings(derandomize=True, deadline=None)
NOW = datetime(2026, 1, 1, tzinfo=UTC)
PROTECTED = {"karpenter.sh/do-not-disrupt": "true"}


def at(seconds):
    return NOW + timedelta(seconds=seconds)


def pod(name="pod", tolerates_all=False, **fields):
    shape = PodShape("default", {}, tolerations=(Toleration(operator="Exists"),) if tolerates_all else ())
    return PodRecord(name, shape, **{"phase": "Running", **fields})


def tier(record):
    return 2 * record.critical + (record.owner_kind == "DaemonSet")


moments = st.integers(-200, 200).map(at)
pods = st.lists(
    st.builds(
        pod,
        name=st.uuids().map(str),
        tolerates_all=st.sampled_from([False, False, False, True]),
        phase=st.sampled_from(["Running", "Running", "Pending", "Succeeded"]),
        owner_kind=st.sampled_from(["", "ReplicaSet", "DaemonSet", "Node"]),
        critical=st.booleans(),
        annotations=st.sampled_from([None, None, PROTECTED]),
        grace_seconds=st.integers(0, 120),
        deletion_deadline=st.none() | moments,
    ),
    max_size=12,
)


@seeded
@given(pods, st.none() | moments)
def test_a_step_keeps_the_order_and_forces_only_what_the_deadline_needs(pods, deadline):
    step = next_step(pods, NOW, deadline)
    for each in step.evict:
        assert tier(each) == min(map(tier, step.remaining))
        assert not (each.annotations or each.deletion_deadline or each in step.delete)
    for each in step.evict + step.delete:
        assert not (each.owner_kind == "Node" or each.shape.tolerations or each.phase == "Succeeded")
    for each in step.delete:
        assert (each.deletion_deadline or at(each.grace_seconds)) > deadline
        assert step.grace_seconds >= 1
        assert at(step.grace_seconds) <= max(deadline, at(1))


@seeded
@given(pods, st.integers(0, 150))
def test_every_drain_ends_by_its_deadline_though_no_eviction_is_allowed(pods, seconds):
    for second in range(seconds + 3):
        pods = [each for each in pods if not each.deletion_deadline or each.deletion_deadline > at(second)]
        step = next_step(pods, at(second), at(seconds))
        ends = at(second + step.grace_seconds)
        pods = [msgspec.structs.replace(each, deletion_deadline=ends) if each in step.delete else each for each in pods]
    assert step.remaining == []


def test_a_critical_pod_that_is_out_of_time_does_not_wait_for_its_tier():
    app, critical = pod("app", grace_seconds=5), pod("critical", critical=True, grace_seconds=60)
    step = next_step([app, critical], NOW, at(30))
    assert (step.evict, step.delete, step.grace_seconds) == ([app], [critical], 30)


@pytest.mark.parametrize(("overdue", "holds"), [(-10, True), (60, True), (61, False)])
def test_a_terminating_pod_holds_back_the_next_tier_until_it_is_a_minute_overdue(overdue, holds):
    daemon = pod("daemon", owner_kind="DaemonSet")
    assert next_step([pod(deletion_deadline=at(-overdue)), daemon], NOW, None).evict == ([] if holds else [daemon])


def test_only_volumes_that_can_leave_the_node_are_awaited():
    view = ClusterView()

    def add(kind, name, spec, namespace=""):
        metadata = {"name": name, "namespace": namespace, "uid": name}
        view.apply(kind, name, msgspec.convert({"metadata": metadata, "spec": spec}, kind))

    for name, node in [("free", "n"), ("tolerating", "n"), ("overdue", "n"), ("done", "n"), ("elsewhere", "m")]:
        add(VolumeAttachment, name, {"nodeName": node, "source": {"persistentVolumeName": f"pv-{name}"}})
        add(PersistentVolumeClaim, name, {"volumeName": f"pv-{name}"}, "default")
    add(VolumeAttachment, "inline", {"nodeName": "n"})
    left = [
        pod(tolerates_all=True, volume_claims=("tolerating", "missing")),
        pod(deletion_deadline=at(-90), volume_claims=("overdue",)),
        pod(phase="Succeeded", volume_claims=("done",)),
    ]
    assert awaited_attachments(view, "n", left, NOW) == ["done", "free"]
