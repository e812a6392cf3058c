"""The size that a moved pod, or a daemon on a new node, is planned at."""

import msgspec
import pytest
from msgspec.structs import replace

from services.watcher.trimming import trimmed
from shared.capacity.predictions import PREDICTED_REQUESTS, Predictions
from shared.model.cluster import DaemonSet
from shared.model.pod_spec import Pod
from shared.model.view import ClusterView
from shared.model.vpa import VerticalPodAutoscaler
from shared.planning.inputs import daemons_of
from shared.runtime.feature_gates import FeatureGates
from shared.runtime.settings import Settings
from tests.support import manifests
from tests.support.fleets import Fleet
from tests.support.problems import machine

GATES, GIB = FeatureGates(prediction_enabled=True), 2**30
TARGET = {"cpu": "2", "memory": "3Gi"}
SIDECAR = {"name": "proxy", "resources": {"requests": {"cpu": "100m"}}}


def pod(kind="ReplicaSet", owner="web-abc", node="node", **template):
    manifest = manifests.pod("web-0", labels={"pod-template-hash": "abc"}, nodeName=node, **template)
    manifest["metadata"]["ownerReferences"] = [{"apiVersion": "v1", "kind": kind, "name": owner, "controller": True}]
    return trimmed(Pod, msgspec.Raw(msgspec.json.encode(manifest)), GATES)


def predictions(*vpas, facts=(), gates=GATES, source="vpa"):
    view = ClusterView()
    for index, fact in enumerate([*facts, *(msgspec.convert(each, VerticalPodAutoscaler) for each in vpas)]):
        view.apply(type(fact), str(index), fact)
    return Predictions(view, Settings.model_construct(feature_gates=gates, prediction_source=source))


def size(record):
    return record.shape.requests["cpu"], record.shape.requests["memory"] / GIB


def policies(*found):
    return {"resourcePolicy": {"containerPolicies": [{"containerName": "main"} | each for each in found]}}


def boost(**cpu):
    return {"startupBoost": {"cpu": cpu}}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, (2000, 3)),
        ({"target": None}, (1000, 1)),
        ({"updatePolicy": {"updateMode": "Off"}}, (1000, 1)),
        ({"updatePolicy": {"updateMode": "Initial"}}, (2000, 3)),
        (policies({"containerName": "*", "mode": "Off"}), (1000, 1)),
        (policies({"containerName": "*", "mode": "Off"}, {}), (2000, 3)),
        (policies({"controlledResources": ["memory"]}), (1000, 3)),
        (policies({"minAllowed": {"cpu": 3}, "maxAllowed": {"memory": "2Gi"}}), (3000, 2)),
        (policies({"maxAllowed": {"cpu": "1500m"}}) | boost(type="Factor", factor=2), (3000, 3)),
        (policies(boost(type="Quantity", quantity="250m")) | boost(type="Factor", factor=2), (2250, 3)),
        ({"target": {"cpu": "1e1.5"}}, (1000, 1)),
        ({"target": {"cpu": "-1"}} | policies({"maxAllowed": {"cpu": "-1"}}), (1000, 1)),
    ],
)
def test_a_vpas_policy(spec, expected):
    assert size(predictions(manifests.vpa("web", **{"target": TARGET} | spec)).moved(pod())) == expected


def test_other_containers_keep_their_requests_and_a_fixed_limit_caps():
    main = {"name": "main", "resources": {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"memory": "2Gi"}}}
    vpa = manifests.vpa("web", target=TARGET, **policies({"controlledValues": "RequestsOnly"}))
    assert size(predictions(vpa).moved(pod(containers=[main, SIDECAR]))) == (2100, 2)


def test_the_shape_is_that_of_the_successor():
    assert predictions(manifests.vpa("web", target=TARGET)).moved(pod()).shape == pod(**TARGET).shape


@pytest.mark.parametrize(
    ("kind", "name", "owner", "matches"),
    [
        ("StatefulSet", "web", ("StatefulSet", "web"), True),
        ("CronJob", "web", ("Job", "web-29000000"), True),
        ("ReplicaSet", "web", ("ReplicaSet", "web"), True),
        ("ReplicaSet", "web-abc", ("ReplicaSet", "web-abc"), False),
        ("Deployment", "web", ("StatefulSet", "web"), False),
    ],
)
def test_pods_match_through_their_top_controller(kind, name, owner, matches):
    assert (size(predictions(manifests.vpa(name, kind, target=TARGET)).moved(pod(*owner))) == (2000, 3)) == matches


def test_the_oldest_vpa_wins():
    young, old = manifests.vpa("web", target={"cpu": 5}), manifests.vpa("web", target=TARGET)
    young["metadata"] |= {"name": "a", "creationTimestamp": "2026-02-01T00:00:00Z"}
    old["metadata"] |= {"name": "b", "creationTimestamp": "2026-01-01T00:00:00Z"}
    assert size(predictions(young, old).moved(pod())) == size(predictions(old, young).moved(pod())) == (2000, 3)


def test_nothing_is_predicted_for_a_pending_pod_or_with_the_gate_off():
    vpa = manifests.vpa("web", target=TARGET)
    assert size(predictions(vpa).moved(pod(node=""))) == (1000, 1)
    assert size(predictions(vpa, gates=FeatureGates()).moved(pod())) == (1000, 1)


@pytest.mark.parametrize(("text", "cpu"), [('{"main": {"cpu": "4"}}', 4000), ("4", 1000), ("{", 1000)])
def test_annotations_can_replace_vpas(text, cpu):
    source = predictions(manifests.vpa("web", target=TARGET), source="annotation")
    assert size(source.moved(pod(annotations={PREDICTED_REQUESTS: text}))) == (cpu, 1)


def test_daemons_on_new_nodes():
    owner = msgspec.convert(manifests.daemon_set("agent"), DaemonSet)
    found = predictions(manifests.vpa("agent", "DaemonSet", target=TARGET), facts=[owner])
    daemons, injected = daemons_of([owner], {}), pod("DaemonSet", "agent", containers=[{"name": "main"}, SIDECAR])
    assert size(*found.daemons(daemons, ())) == (2000, 3)
    assert size(*found.daemons(daemons, [injected])) == (2100, 3)


def test_consolidation_buys_for_the_size_that_pods_come_back_with():
    types = machine("small", 2, 8, 0.1), machine("medium", 4, 16, 0.2), machine("large", 16, 64, 0.8)
    fleet = Fleet(types, feature_gates=GATES)
    fleet.add_node("large", [replace(pod(), uid="web-0")])
    fleet.add(VerticalPodAutoscaler, manifests.vpa("web", target={"cpu": "3"}))
    (decided,) = fleet.decide()
    assert [each.purchase.instance_type for each in decided.replacements] == ["medium"]
