"""Static pools and NodeOverlays, on one whole stack."""

from contextlib import closing

import pytest

from tests.conftest import STACKS
from tests.support import manifests
from tests.support.autoscaling import Team, decisions, name_of
from tests.support.kube import KubeError, condition
from tests.support.overlays import node_overlay
from tests.support.stack import Stack
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("static")

TYPE, POOL, SEAT = "node.kubernetes.io/instance-type", "karpenter.sh/nodepool", "example.com/seat"


def ready_claims(team):
    claims = team.claims()
    return set(map(name_of, claims)) if all(condition(each, "Initialized") == "True" for each in claims) else set()


def scale(team, replicas):
    team.kube.patch("NodePool", team.name, {"spec": {"replicas": replicas}}, subresource="scale")
    eventually(lambda: len(ready_claims(team)) == len(team.claims()) == replicas, 60)


def test_static_pools_are_scaled_and_rolled_and_overlays_steer_launches(request):
    with closing(Stack(env={"FEATURE_GATES": "StaticCapacity=true,NodeOverlay=true"})) as stack:
        request.node.stash[STACKS] = [stack]
        stack.start()
        kube, where = stack.kube, {POOL: "seated", TYPE: "m5.xlarge"}
        with pytest.raises(KubeError, match="cannot set cpu"):
            kube.apply(node_overlay("refused", capacity={"cpu": 1}))
        kube.apply(
            node_overlay("loses", where, price="9"),
            node_overlay("wins", where, priceAdjustment="-75%"),
            node_overlay("seats", {POOL: "seated"}, capacity={SEAT: 2}),
        )
        fixed = Team(stack, "fixed", replicas=1, limits={"nodes": 2})
        seated = Team(stack, "seated", types=("m5.large", "m5.xlarge"))
        workload = manifests.deployment("seated", 2, cpu="100m")
        workload["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {SEAT: 1}
        kube.apply(workload)
        scale(fixed, 2)

        seated.wait_until_running(2)
        (claim,) = seated.claims()
        assert claim["metadata"]["labels"][TYPE] == "m5.xlarge"
        assert claim["metadata"]["annotations"]["karpenter.sh/price-overlay-applied"] == "true"
        eventually(lambda: seated.told()["usd_per_hour"] == pytest.approx(0.048))
        ready = {name_of(each): condition(each, "Ready") for each in kube.list("NodeOverlay")}
        assert ready == {"loses": "False", "wins": "True", "seats": "True"}

        scale(fixed, 1)
        (old,) = ready_claims(fixed)
        edit = {"limits": {"nodes": 1}, "template": {"metadata": {"labels": {"revision": "2"}}}}
        kube.patch("NodePool", "fixed", {"spec": edit})
        counts = set()
        eventually(lambda: counts.add(len(fixed.claims())) or ready_claims(fixed) - {old}, 60)
        assert max(counts) == 1

        told = stack.api.get(f"/api/v1/why/nodes/{name_of(fixed.claims()[0])}").json()
        assert told["origin"]["code"] == "replicas"
        made = decisions(stack)
        assert "remove" in {each["kind"] for each in made}
        for each in made:
            assert stack.api.post(f"/api/v1/decisions/{each['id']}/replay").json()["matches"], each
