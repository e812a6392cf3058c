"""Dynamic resource allocation through all the services. The real kube-scheduler allocates the devices."""

import json
from collections import Counter
from contextlib import closing

import pytest

from shared.model import names
from shared.model.calm import CALM_AFTER_GROWTH, MIN_NODE_AGE
from tests.conftest import STACKS
from tests.support import devices
from tests.support.autoscaling import Team, name_of
from tests.support.scenarios import state
from tests.support.stack import Stack
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("devices")


def machine(name, usd, count=0, memory="16Gi"):
    place = {names.ZONE: "a", names.CAPACITY_TYPE: "on-demand"}
    offering = {"price": usd, "requirements": [{"key": k, "operator": "In", "values": [v]} for k, v in place.items()]}
    gpus = [devices.gpu(memory, driver=devices.DRIVER, count=count)] if count else []
    return {"name": name, "resources": {"cpu": "16", "memory": "64Gi"}, "offerings": [offering], "devices": gpus}


TYPES = [
    machine("plain", 0.1),
    machine("small-gpus", 1, 4),
    machine("one-big", 3, 1, "80Gi"),
    machine("two-big", 5, 2, "80Gi"),
]


@pytest.fixture
def stack(tmp_path, request):
    (catalog := tmp_path / "types.json").write_text(json.dumps(TYPES))
    env = {"IGNORE_DRA_REQUESTS": "false", "FEATURE_GATES": "StaticCapacity=true"}
    with closing(Stack(env=env, catalog=catalog)) as stack:
        request.node.stash[STACKS] = [stack]
        stack.start()
        yield stack


def test_devices_are_allocated_on_the_nodes_that_were_launched_for_them_and_survive_consolidation(stack):
    kube = stack.kube
    # No type has five, so the second alternative is bought, and two small GPUs are allocated.
    either = devices.matched(devices.either({"count": 5}, {"count": 2}), f"{devices.DRIVER}/model", "gpu/way1")
    kube.apply(
        devices.device_class(),
        devices.template(devices=devices.asking(devices.BIG_MEMORY)),
        devices.template("either", either),
    )
    fixed = Team(stack, "fixed", types=["plain"], replicas=0)
    waits = {"metadata": {"annotations": {names.REQUESTED_DRA_DRIVERS: "absent.example.com"}}}
    kube.patch("NodePool", "fixed", {"spec": {"replicas": 1, "template": waits}})
    team = Team(stack, "train", types=[each["name"] for each in TYPES], consolidate_after="Never")
    team.scale(2, resourceClaims=devices.FROM_TEMPLATE).wait_until_running(2)

    def allocated_by_type():
        results = (each["status"].get("allocation") for each in kube.list("ResourceClaim"))
        pools = [each["devices"]["results"][0]["pool"] for each in results if each]
        assert sorted(pools) == sorted(pod["spec"]["nodeName"] for pod in team.running())
        types = {name_of(each): each["metadata"]["labels"][names.INSTANCE_TYPE] for each in team.nodes()}
        assert set(types) == set(pools)
        return Counter(types[each] for each in pools)

    assert allocated_by_type() == {"two-big": 2}
    (claim,) = team.claims()
    assert claim["metadata"]["annotations"][names.REQUESTED_DRA_DRIVERS] == devices.DRIVER

    # Cheaper types have room for the last pod, but only one has its device.
    kube.scale("train", 1)
    kube.patch("NodePool", "train", {"metadata": {"annotations": {MIN_NODE_AGE: "0s", CALM_AFTER_GROWTH: "0s"}}})
    team.set_disruption(consolidateAfter="0s", consolidationPolicy="WhenEmptyOrUnderutilized")
    eventually(lambda: allocated_by_type() == {"one-big": 1}, timeout=90)
    assert len(team.planned()) == 2

    picky = Team(stack, "picky", types=[each["name"] for each in TYPES], consolidate_after="Never")
    picky.scale(2, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "either"}]).wait_until_running(2)
    assert [each["metadata"]["labels"][names.INSTANCE_TYPE] for each in picky.claims()] == ["small-gpus"]
    paired = (each for each in kube.list("ResourceClaim") if name_of(each).startswith("picky"))
    results = [one["request"] for each in paired for one in each["status"]["allocation"]["devices"]["results"]]
    assert results == ["gpu/way1"] * 4

    # A static pool's node waits for the drivers that its template names.
    assert [state(each, "Initialized") for each in fixed.claims()] == [("Unknown", "DRADriverPoolsNotPublished")]
