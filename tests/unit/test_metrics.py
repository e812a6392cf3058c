import asyncio
import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest import mock

import msgspec
import pytest
from msgspec.structs import replace
from prometheus_client import generate_latest

from services.cloud_gateway.aws.classes.tags import of_cluster
from services.cloud_gateway.aws.instances import Instances
from services.nodeclaim_lifecycle.metrics.nodes import node_gauges
from services.nodeclaim_lifecycle.metrics.pods import PodTimes, pod_states
from services.nodeclaim_lifecycle.metrics.pools import pool_gauges
from shared.events.fleet import fleet
from shared.events.fold import Fold
from shared.events.state import State
from shared.model import ec2_names, names
from shared.model.cluster import Node
from shared.model.pod_spec import Pod
from shared.model.pods import PodRecord, record_of
from shared.model.view import ClusterView
from shared.runtime.cloud import CloudError
from shared.runtime.exposition import Gauges, labels, pieces
from tests.support import spine
from tests.support.metrics import samples, total

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def source_of(*gauges):
    async def source():
        return gauges

    return source


async def text_of(gauges):
    return "".join([piece async for piece in pieces(source_of(*gauges))])


def pod(name, owner="ReplicaSet", phase="Running", node="n", **resources):
    references = [{"apiVersion": "apps/v1", "kind": owner, "name": "x", "controller": True}]
    meta = {"name": name, "namespace": "a", "uid": name, "ownerReferences": references, "creationTimestamp": NOW}
    spec = {"nodeName": node, "containers": [{"resources": resources}]}
    return record_of(msgspec.convert({"metadata": meta, "spec": spec, "status": {"phase": phase}}, Pod))


def view_of(*facts):
    view = ClusterView()
    for each in facts:
        view.apply(type(each), each.uid, each)
    return view


async def test_any_label_value_comes_back_as_it_was():
    dice = random.Random(1)
    values = ["".join(dice.choices('\\"\n,{}= né', k=dice.randint(1, 8))) for _ in range(300)]

    text = await text_of([Gauges("joiner_x", "x", [(labels(a=each) + labels(b="", c="1"), 1) for each in values])])

    assert [each.labels for each in samples(text, "joiner_x")] == [{"a": each, "c": "1"} for each in values]


async def test_a_node_sums_its_unfinished_pods():
    status = {"capacity": {"cpu": "4"}, "allocatable": {"cpu": "3200m"}}
    view = view_of(
        msgspec.convert({"metadata": {"name": "n", "uid": "n"}, "status": status}, Node),
        pod("web", requests={"cpu": "1500m"}, limits={"cpu": "2"}),
        pod("agent", "DaemonSet", requests={"cpu": "100m"}, limits={"cpu": "250m"}),
        pod("done", phase="Succeeded", limits={"cpu": "1"}),
    )
    text = "".join([await text_of([each]) for each in node_gauges(view, NOW)])

    expected = {"total_pod_requests": 1.6, "total_pod_limits": 2.25, "total_daemon_requests": 0.1}
    for name, cores in (expected | {"total_daemon_limits": 0.25, "system_overhead": 0.8}).items():
        assert total(text, f"karpenter_nodes_{name}", resource_type="cpu", managed="false") == pytest.approx(cores)
    assert total(text, "karpenter_cluster_utilization_percent", resource_type="cpu") == 50


@pytest.mark.parametrize(("spec", "counted"), [({}, 1), ({"replicas": 1}, 2)])
async def test_a_leaving_node_is_reported_as_usage_only_where_the_limit_counts_it(spec, counted):
    pool, state = spine.pool(**spec), State()
    view = spine.fresh_view(pool, *spine.machine("staying"), *spine.machine("leaving", deleted_by_hand=True))
    members = fleet(view, state)
    text = await text_of(pool_gauges(view, {pool.name: members}))
    assert total(text, "karpenter_nodepools_usage", resource_type="nodes") == counted


async def test_other_work_runs_during_a_scrape_and_may_change_the_view():
    first = pod("first")
    view, seen = view_of(*(replace(first, name=str(each), uid=str(each)) for each in range(1000))), []

    async def delete_pods():
        for each in list(view.all(PodRecord)):
            view.apply(PodRecord, each.uid, None)
            seen.append(each)
            await asyncio.sleep(0)

    deleting = asyncio.create_task(delete_pods())
    text = await text_of([pod_states(view)])
    deleting.cancel()

    assert len(seen) >= 5
    assert total(text, "karpenter_pods_state", owner="/apis/apps/v1/namespaces/a/replicasets/x") == 1000


def test_a_pod_starts_once_however_often_it_is_ready():
    view, fold, name = ClusterView(), Fold(None), "karpenter_pods_startup_duration_seconds_sum"
    now = NOW + timedelta(seconds=40)
    PodTimes(SimpleNamespace(view=view, fold=fold, state=fold.state, now=lambda: now), True).listen()
    before = total(generate_latest().decode(), name)

    view.apply(PodRecord, "web", pod("web", phase="Pending", node=""))
    for ready in (True, False, True):
        view.apply(PodRecord, "web", replace(pod("web"), ready=ready))

    assert total(generate_latest().decode(), name) - before == pytest.approx(40)


async def test_a_refused_termination_and_its_batch_are_counted():
    tags = {names.NODEPOOL: "p", ec2_names.NODE_CLASS: "c", **of_cluster("c")}
    found = {"InstanceType": "t", "Placement": {"AvailabilityZone": "r-a"}, "State": {"Name": "running"}}
    found |= {"LaunchTime": NOW, "Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}

    async def describe(*_, InstanceIds):
        return [found | {"InstanceId": each} for each in InstanceIds]

    aws = mock.Mock(all=describe, call=mock.AsyncMock(side_effect=CloudError("failed", "refused")))
    aws.settings = SimpleNamespace(cluster_name="c", aws_region="r")
    instances, before = Instances(aws, lambda: NOW), generate_latest().decode()
    await asyncio.gather(*(instances.terminate(f"aws:///r-a/i-{each}") for each in "ab"), return_exceptions=True)

    def rise(name, **labels):
        name = f"karpenter_cloudprovider_{name}"
        return total(generate_latest().decode(), name, **labels) - total(before, name, **labels)

    assert rise("instance_termination_failures_total", zone="r-a") == 2
    parts = ("size_sum", "size_count", "time_seconds_count")
    assert [rise(f"batcher_batch_{each}", batcher="terminate_instances") for each in parts] == [2, 1, 1]
