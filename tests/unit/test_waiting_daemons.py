"""Which daemons' pods may be bound to a starting node without kube-scheduler."""

import msgspec
import pytest

from services.nodeclaim_lifecycle.daemons import WaitingDaemons
from shared.model import names
from shared.model.cluster import Node
from shared.model.pod_spec import Pod
from shared.model.pods import PodRecord, record_of
from shared.model.view import ClusterView
from tests.simulation.scheduler import REFUSED, REQUIRED, pin_to

ZONE = "topology.kubernetes.io/zone"
NODE = msgspec.convert(
    {
        "metadata": {"name": "new", "labels": {"disk": "ssd", ZONE: "a"}},
        "spec": {"taints": [{"key": "starting", "effect": "NoSchedule"}]},
        "status": {"allocatable": {"cpu": "2", "pods": "10"}},
    },
    Node,
)


def pod(name, owner="DaemonSet", cpu="500m", port=0, status=None, **spec):
    container = {"resources": {"requests": {"cpu": cpu}}, "ports": [{"hostPort": port}]}
    owners = [{"apiVersion": "apps/v1", "uid": name, "kind": owner, "name": name, "controller": True}]
    metadata = {"name": name, "uid": name, "namespace": "default", "labels": {"app": name}, "ownerReferences": owners}
    affinity = pin_to("new")["affinity"] | spec.pop("affinity", {})
    spec = {"containers": [container], "tolerations": [{"key": "starting"}], "affinity": affinity, **spec}
    return record_of(msgspec.convert({"metadata": metadata, "spec": spec, "status": status or {}}, Pod))


def about_agent(rule, key):
    return {rule: {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": "agent"}}}]}}


def shunning(key, node):
    return pod("web", "ReplicaSet", nodeName=node, affinity=about_agent("podAntiAffinity", key))


def sure_among(*pods):
    view = ClusterView()
    for each in pods:
        view.apply(PodRecord, each.uid, each)
    return [each.name for each in WaitingDaemons(view).sure_of(NODE)]


@pytest.mark.parametrize(
    "doubt",
    [
        {"tolerations": []},
        {"nodeSelector": {"disk": "hdd"}},
        {"nodeSelector": {"topology.ebs.csi.aws.com/zone": "a"}},
        {"schedulerName": "other"},
        {"schedulingGates": [{"name": "quota"}]},
        {"status": REFUSED},
        {"owner": "ReplicaSet"},
        {"affinity": pin_to("other")["affinity"]},
        {"volumes": [{"name": "data", "ephemeral": {"volumeClaimTemplate": {}}}]},
        {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]},
        {"affinity": about_agent("podAffinity", ZONE)},
        {"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}]},
    ],
)
def test_a_pod_in_doubt_is_left_to_the_scheduler_and_holds_up_no_other(doubt):
    assert sure_among(pod("agent"), pod("logs", **doubt)) == ["agent"]


@pytest.mark.parametrize(
    ("other", "sure"),
    [
        (pod("logs", cpu="1500m", port=81), ["agent", "logs"]),
        (pod("logs", cpu="1501m"), []),
        (pod("logs", cpu="1501m", nodeName="new"), []),
        (pod("logs", cpu="1501m", status=REFUSED), []),
        (pod("logs", port=80), []),
        (shunning(names.HOSTNAME, "new"), []),
        (shunning(names.HOSTNAME, "other"), ["agent"]),
        (shunning(ZONE, "other"), []),
        (pod("web", "ReplicaSet"), ["agent"]),
        (pod("web", "ReplicaSet", tolerations=[{"operator": "Exists"}]), []),
        (pod("web", "ReplicaSet", cpu="3", tolerations=[{"operator": "Exists"}]), ["agent"]),
    ],
)
def test_the_scheduler_chooses_between_pods_that_cannot_all_be_there(other, sure):
    assert sure_among(pod("agent", port=80), other) == sure


def test_it_follows_the_pods():
    view, agent, web = ClusterView(), pod("agent"), shunning(ZONE, "other")
    waiting = WaitingDaemons(view)
    for uid, state, sure in [
        ("agent", agent, [agent]),
        ("web", web, []),
        ("web", None, [agent]),
        ("agent", pod("agent", nodeName="new"), []),
        ("agent", None, []),
    ]:
        view.apply(PodRecord, uid, state)
        assert waiting.sure_of(NODE) == sure
