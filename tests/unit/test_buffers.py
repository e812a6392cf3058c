"""How many virtual pods a CapacityBuffer stands for, and what the watcher lets out about their template."""

import msgspec
import pytest

from services.watcher.trimming import trimmed
from shared.model.buffers import MOST_PODS_EACH, CapacityBuffer, StoredTemplate, resolve_all
from shared.model.cluster import ReplicaSet, StatefulSet
from shared.model.deployments import Deployment
from shared.model.pod_spec import Pod
from shared.model.view import ClusterView
from shared.runtime.feature_gates import FeatureGates
from tests.support import manifests
from tests.support.explaining import app
from tests.support.fleets import Fleet
from tests.support.problems import machine, near, term

ON = FeatureGates(capacity_buffer=True, prediction_enabled=True)
WEB = {"kind": "Deployment", "name": "web"}


def published(kind, manifest, gates=ON):
    return trimmed(kind, msgspec.Raw(msgspec.json.encode(manifest)), gates)


def resolved(*buffers, workload_size=10):
    view = ClusterView()
    facts = [published(Deployment, manifests.deployment("web", workload_size))]
    for index, fact in enumerate(facts + [published(CapacityBuffer, each) for each in buffers]):
        view.apply(type(fact), str(index), fact)
    return resolve_all(view)


@pytest.mark.parametrize(
    ("spec", "workload_size", "count"),
    [
        ({"percentage": 1}, 10, 1),
        ({"replicas": 5, "percentage": 80}, 10, 8),
        ({"replicas": 5, "percentage": 80, "limits": {"cpu": 4}}, 10, 4),
        ({"limits": {"cpu": "5", "memory": "3Gi", "pods": 1, "nvidia.com/gpu": 0}}, 10, 3),
        ({"replicas": 0, "limits": {"cpu": 5}}, 10, 0),
        ({"percentage": 50, "limits": {"cpu": 5}}, 0, 0),
        ({"limits": {"cpu": -5}}, 10, 0),
        ({}, 10, 0),
    ],
)
def test_the_size_of_a_buffer(spec, workload_size, count):
    (found,) = resolved(manifests.capacity_buffer("spare", scalableRef=WEB, **spec), workload_size=workload_size)
    assert found.readiness.reason == "Resolved"
    assert [pod.key for pod in found.pods()] == [f"default/capacity-buffer-spare-{at + 1}" for at in range(count)]


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        ({"replicas": 1}, "PodTemplateNotFound", "default/bad"),
        ({"scalableRef": WEB, "namespace": "other"}, "ScalableRefNotFound", "other/web"),
        ({"scalableRef": WEB | {"kind": "Job"}}, "ResolutionFailed", "StatefulSet"),
        ({"scalableRef": WEB | {"apiGroup": "example.com"}}, "ResolutionFailed", "apps"),
        ({"scalableRef": None}, "ResolutionFailed", "neither"),
        ({"scalableRef": WEB, "limits": {"cpu": "1e1.5"}}, "ResolutionFailed", "not a quantity"),
        ({"scalableRef": WEB, "replicas": 2**31 - 1}, "ResolutionFailed", "The limit is 10000"),
    ],
)
def test_a_bad_buffer_says_why_and_holds_up_no_other(spec, reason, words):
    good = manifests.capacity_buffer("good", scalableRef=WEB, replicas=2)
    found = {each.buffer.name: each for each in resolved(manifests.capacity_buffer("bad", **spec), good)}
    assert found["bad"].readiness.reason == reason and words in found["bad"].readiness.message
    assert (len(found["bad"].pods()), len(found["good"].pods())) == (0, 2)


def test_all_buffers_together_have_a_limit():
    buffers = (manifests.capacity_buffer(name, scalableRef=WEB, replicas=MOST_PODS_EACH) for name in "abcdef")
    assert [each.readiness.status for each in resolved(*buffers)] == ["True"] * 5 + ["False"]


@pytest.mark.parametrize("kind", [StoredTemplate, Deployment, StatefulSet, ReplicaSet, Pod])
def test_no_secret_of_a_template_leaves_the_watcher(kind):
    container = {
        "name": "main",
        "env": [{"name": "A", "value": "hunter2"}],
        "args": ["hunter2"],
        "command": ["hunter2"],
    }
    notes = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}}
    template = {"metadata": notes, "spec": {"containers": [container], "initContainers": [container]}}
    manifest = {"metadata": notes, "template": template, "spec": {"template": template, **template["spec"]}}
    body = msgspec.json.encode(published(kind, manifest))
    assert b"main" in body and b"hunter2" not in body
    if kind is not StoredTemplate:  # which is not even watched then
        assert b"main" not in msgspec.json.encode(published(kind, manifest, FeatureGates()))


def test_a_pod_is_not_moved_for_a_saving_if_a_virtual_pod_could_pass_for_its_neighbour():
    fleet = Fleet([machine("small", 2, 8, 0.1)])
    node = fleet.add_node("small", app("web", 1, affinity=near(term("cache"))))
    assert not fleet.blocker(node)
    fleet.add(StoredTemplate, manifests.pod_template("cache"))
    fleet.add(CapacityBuffer, manifests.capacity_buffer("cache", replicas=1))
    assert fleet.blocker(node).code == "capacity_buffer" and not fleet.blocker(node, "Drifted")
