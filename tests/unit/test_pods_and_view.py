"""What a pod asks for, its record, and the view that holds it."""

import random
from datetime import timedelta

import msgspec
import pytest

from shared.model.pod_spec import Pod, PodSpec
from shared.model.pods import PodRecord, record_of, shape_of
from shared.model.view import ClusterView
from tests.support.spine import NOW, fresh_view, machine

SHAPE = shape_of("default", {}, PodSpec())
RESIZED = [{"name": "c", "resources": {"requests": {"cpu": 2}}}]
INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]


def container(cpu, sidecar=False, field="requests"):
    return {"name": "c", "resources": {field: {"cpu": cpu}}, "restartPolicy": "Always" if sidecar else ""}


def record(spec=None, status=None, **metadata):
    return record_of(msgspec.convert({"metadata": metadata, "spec": spec or {}, "status": status or {}}, Pod))


@pytest.mark.parametrize(
    ("spec", "status", "cpu"),
    [
        ({"containers": [container(1), container(2, field="limits")]}, {}, 3),
        ({"containers": [container(1)], "initContainers": [container(4), container(3)]}, {}, 4),
        ({"containers": [container(1)], "initContainers": [container(2, True), container(4)]}, {}, 6),
        ({"containers": [container(3)], "initContainers": [container(4), container(2, True)]}, {}, 5),
        ({"containers": [container(1)], "resources": {"requests": {"cpu": 4}}, "overhead": {"cpu": 1}}, {}, 5),
        ({"containers": [container(1)], "resources": {"limits": {"cpu": 4}}}, {}, 1),
        ({"containers": [{}], "resources": {"limits": {"cpu": 4}}}, {}, 4),
        ({"containers": [container(1)]}, {"containerStatuses": RESIZED}, 2),
        ({"containers": [container(9)]}, {"containerStatuses": RESIZED}, 9),
        ({"containers": [container(9)]}, {"containerStatuses": RESIZED, "conditions": INFEASIBLE}, 2),
    ],
)
def test_requests(spec, status, cpu):
    assert record(spec, status).shape.requests == {"cpu": cpu * 1000, "pods": 1}


def test_a_request_is_the_most_that_ever_runs_at_once():
    dice = random.Random(1)
    for _ in range(200):
        starting = [(dice.randint(1, 9), dice.random() < 0.5) for _ in range(dice.randrange(5))]
        steps = [*starting, (main := dice.randint(1, 9), False)]
        most = max(cpu + sum(other for other, stays in steps[:n] if stays) for n, (cpu, _) in enumerate(steps))
        spec = {"containers": [container(main)], "initContainers": [container(*each) for each in starting]}
        assert record(spec).shape.requests["cpu"] == most * 1000


def test_alike_pods_share_one_shape_even_after_the_wire():
    a, b = record(name="a", labels={"x": "1", "y": "2"}), record(name="b", labels={"y": "2", "x": "1"})
    assert msgspec.json.decode(msgspec.json.encode(a), type=PodRecord).shape is b.shape
    assert record(labels={"x": "1"}).shape.fingerprint != a.shape.fingerprint


@pytest.mark.parametrize(("value", "protected"), [("true", True), ("2h", True), ("1h", False), ("false", False)])
def test_do_not_disrupt_an_hour_after_the_start(value, protected):
    pod = record(status={"startTime": NOW}, annotations={"karpenter.sh/do-not-disrupt": value})
    assert pod.protected(NOW + timedelta(hours=1)) is protected


@pytest.mark.parametrize("seed", range(3))
def test_indexes_and_listeners_agree_with_a_plain_dict(seed):
    dice, view, truth, heard = random.Random(seed), ClusterView(), {}, {}

    def listen(old, new):
        assert old != new and heard.pop((old or new).uid, None) == old
        heard.update({new.uid: new} if new else {})

    view.on_change(PodRecord, listen)
    for _ in range(300):
        uid = dice.choice("abcdef")
        truth[uid] = PodRecord(uid, SHAPE, uid, node_name=dice.choice(["", "m", "n"]))
        if dice.random() < 0.3:
            del truth[uid]
        if dice.random() < 0.2:
            truth = {uid: pod for uid, pod in truth.items() if dice.random() < 0.7}
            view.replace({(PodRecord, uid): pod for uid, pod in truth.items()})
        else:
            view.apply(PodRecord, uid, truth.get(uid))
        assert {pod.uid: pod for pod in view.all(PodRecord)} == heard == truth
        for node, pods in (("", view.unbound_pods()), ("m", view.pods_on("m"))):
            assert {pod.uid: pod for pod in pods} == {uid: pod for uid, pod in truth.items() if pod.node_name == node}


@pytest.mark.parametrize("seed", range(3))
def test_a_copy_of_the_view_and_its_original_change_alone(seed):
    dice, claim_and_node = random.Random(seed), machine("a")
    truths = {fresh_view(*claim_and_node): {}}
    for step in range(200):
        view, truth = dice.choice(list(truths.items()))
        if step % 50 == 49:
            truths[view.copy([PodRecord])] = truth.copy()
        uid = dice.choice("abcdef")
        truth[uid] = PodRecord(uid, SHAPE, uid, node_name=dice.choice("mn")) if dice.random() < 0.7 else None
        view.apply(PodRecord, uid, truth[uid])
        for view, truth in truths.items():
            assert {uid: view.get(PodRecord, f"default/{uid}") for uid in truth} == truth
            assert {pod.uid for pod in view.pods_on("m")} == {
                u for u, pod in truth.items() if pod and pod.node_name == "m"
            }
    assert [bool(view.node_of(claim_and_node[0])) for view in truths] == [True, False, False, False, False]


def test_the_last_words_of_an_object_do_not_hide_its_namesake():
    view, namesake = fresh_view(PodRecord("a", SHAPE, "old")), PodRecord("a", SHAPE, "new")
    view.apply(PodRecord, "new", namesake)
    view.apply(PodRecord, "old", PodRecord("a", SHAPE, "old", phase="Failed"))
    view.apply(PodRecord, "old", None)
    assert view.get(PodRecord, "default/a") == namesake


def test_a_claim_with_two_nodes_has_none():
    claim, node = machine("a")
    twin = msgspec.structs.replace(machine("b")[1], spec=node.spec)
    assert fresh_view(claim, node).node_of(claim) == node
    assert fresh_view(claim, node, twin).node_of(claim) is None
