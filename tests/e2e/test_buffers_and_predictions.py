"""CapacityBuffer and VPA prediction, on one whole stack."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from shared.model import names
from tests.conftest import STACKS
from tests.support import manifests
from tests.support.autoscaling import PODS_PER_NODE, Team, name_of
from tests.support.kube import KubeError, condition
from tests.support.metrics import total
from tests.support.stack import Stack
from tests.support.waiting import eventually

VPA_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {
        "name": "verticalpodautoscalers.autoscaling.k8s.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
    },
    "spec": {
        "group": "autoscaling.k8s.io",
        "scope": "Namespaced",
        "names": {"kind": "VerticalPodAutoscaler", "plural": "verticalpodautoscalers"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}


def a_buffer_keeps_a_node_for_pods_to_come(stack):
    team, kube = Team(stack, "spare", consolidate_after="0s").scale(0), stack.kube
    with pytest.raises(KubeError, match="needs replicas or limits"):
        kube.apply(manifests.capacity_buffer("sizeless"))
    workload = {"kind": "Deployment", "name": team.name}
    kube.apply(manifests.capacity_buffer("spare", scalableRef=workload, replicas=PODS_PER_NODE))
    eventually(lambda: condition(kube.get("CapacityBuffer", "spare"), "Provisioning") == "True", 60)
    assert kube.get("CapacityBuffer", "spare")["status"]["replicas"] == PODS_PER_NODE
    resolved = {"namespace": "default", "name": "spare", "reason": "Resolved"}
    metric = "operator_capacitybuffer_status_condition_count"
    eventually(lambda: total(stack.metrics("nodeclaim-lifecycle"), metric, **resolved) == 1)
    (first,) = map(name_of, eventually(team.nodes, 60))
    team.wait_until_running(0)

    team.scale(PODS_PER_NODE).wait_until_running(PODS_PER_NODE)
    assert {pod["spec"]["nodeName"] for pod in team.running()} == {first}
    eventually(lambda: len(team.nodes()) == 2, 60)
    (second,) = {name_of(each) for each in team.nodes()} - {first}

    def why():
        return stack.api.get(f"/api/v1/why/nodes/{second}").json()

    eventually(lambda: "keeps room for CapacityBuffer default/spare" in why().get("summary", ""), 60)
    assert why()["origin"]["code"] == "capacity_buffer"
    assert stack.api.post(f"/api/v1/decisions/{why()['origin']['decision']}/replay").json()["matches"]

    kube.delete("CapacityBuffer", "spare")
    eventually(lambda: [name_of(each) for each in team.nodes()] == [first], 60)
    assert len(team.planned()) == 2


def a_drained_pod_gets_a_node_for_its_next_size(stack):
    team = Team(stack, "sized", types=("m5.large", "m5.xlarge"), consolidate_after="Never").scale(1)
    (small,) = team.wait_until_running(1).claims()
    assert small["metadata"]["labels"][names.INSTANCE_TYPE] == "m5.large"

    stack.kube.apply(VPA_CRD)  # Joiner has run without it so far
    eventually(lambda: condition(stack.kube.get("CustomResourceDefinition", name_of(VPA_CRD)), "Established") == "True")
    stack.kube.apply(manifests.vpa(team.name, target={"cpu": "3"}))
    eventually(lambda: "the CRD has been installed" in stack.log("watcher"), 30)
    stack.kube.delete("NodeClaim", name_of(small))

    def types():
        return [each["metadata"]["labels"].get(names.INSTANCE_TYPE) for each in team.claims()]

    eventually(lambda: types() == ["m5.xlarge"] and team.running(), 60)


def test_buffers_and_predictions(request):
    with closing(Stack(env={"FEATURE_GATES": "CapacityBuffer=true,PredictionEnabled=true"})) as stack:
        request.node.stash[STACKS] = [stack]
        stack.start()
        stories = a_buffer_keeps_a_node_for_pods_to_come, a_drained_pod_gets_a_node_for_its_next_size
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda story: story(stack), stories))
