"""Timeouts, expiry and registration health, on a KWOK catalog whose Nodes wait for a kubelet of someone else's."""

import json

import pytest

from tests.support.manifests import pod, requirement
from tests.support.scenarios import deleting, message, scenario, stack_with_scenarios, state
from tests.support.waiting import consistently, eventually

pytestmark = pytest.mark.xdist_group("claim-timeouts")

PLACE = [requirement("topology.kubernetes.io/zone", "moon-1"), requirement("karpenter.sh/capacity-type", "spot")]
CATALOG = [
    {"name": "m5.large", "resources": {"cpu": "7", "memory": "9Gi"}, "offerings": [{"Price": 2, "Requirements": PLACE}]}
]


@pytest.fixture(scope="module")
def stack(request, tmp_path_factory):
    catalog = tmp_path_factory.mktemp("catalog") / "types.json"
    catalog.write_text(json.dumps(CATALOG))
    yield from stack_with_scenarios(
        request,
        services=["watcher", "nodeclaim-lifecycle", "termination", "cloud-gateway"],
        env={"LAUNCH_TIMEOUT": "4s", "REGISTRATION_TIMEOUT": "10s", "INITIALIZATION_TIMEOUT": "10s"},
        catalog=catalog,
        external_kubelet=True,
    )


def play_kubelet(site):
    name = site.node()["metadata"]["name"]
    site.kube.patch(
        "Node", name, {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, subresource="status"
    )
    site.reaches("Ready", "True")
    return name


@scenario
def test_claims_that_cannot_launch_time_out_and_their_pool_says_why(site):
    site.add_class({"launch-error": "the quota is used up"})
    pool = site.add_pool()
    site.reaches("Ready", "True", of="NodePool")
    for suffix in ("-a", "-b"):
        site.add_claim(suffix, pool=pool)
    for suffix in ("-a", "-b"):
        site.goes_because("launch_timeout", suffix)
    pool = site.reaches("NodeRegistrationHealthy", "False", "SimulatedLaunchError", of="NodePool")
    assert message(pool, "NodeRegistrationHealthy") == "the quota is used up"
    assert state(pool, "Ready")[0] == "True"


@scenario
def test_nodes_that_never_join_time_out_and_an_edit_gives_their_pool_a_new_chance(site):
    site.add_class({"never-join": "true"})
    pool = site.add_pool()
    site.reaches("Ready", "True", of="NodePool")
    for suffix in ("-a", "-b"):
        site.add_claim(suffix, pool=pool)
    for suffix in ("-a", "-b"):
        site.goes_because("registration_timeout", suffix)
    assert site.instances() == []
    site.reaches("NodeRegistrationHealthy", "False", "RegistrationFailed", of="NodePool")
    rounds = site.sql("SELECT FROM events WHERE type = 'PoolSetBack' AND data->>'nodepool' = $1", site.name)
    assert len(rounds) == 1
    site.add_class(nodeRegistrationDelay="1s")
    pool = site.reaches("NodeRegistrationHealthy", "Unknown", "AwaitingReconciliation", of="NodePool")
    assert pool["status"]["nodeClassObservedGeneration"] == 2


@scenario
def test_a_hook_that_never_passes_runs_into_the_timeout(site):
    site.add_class({"pending-hook": "true"})
    site.add_claim()
    node = site.node()["metadata"]["name"]
    site.goes_because("registration_timeout")
    assert (site.kube.get("Node", node), site.instances()) == (None, [])


@scenario
def test_a_claim_whose_node_the_api_server_will_not_let_us_change_times_out(site):
    site.add_class()
    site.add_claim(taints=[{"key": "k" * 64, "effect": "NoSchedule"}])  # too long for a Node, not for a claim
    assert "63" in message(site.reaches("Registered", "Unknown", "WriteRefused"), "Registered")
    site.goes_because("registration_timeout")
    assert site.instances() == []


@scenario
def test_a_node_that_never_gets_ready_times_out(site):
    site.add_class()
    site.add_claim()
    site.reaches("Initialized", "Unknown", "NodeNotReady")
    assert state(site.node(), "Ready") is None
    site.goes_because("initialization_timeout")
    assert site.instances() == []


@scenario
def test_an_external_kubelet_brings_up_a_node_of_the_catalog_which_then_stays(site):
    site.add_class()
    site.add_claim(expireAfter="Never")
    name = play_kubelet(site)
    node = site.node()
    assert node["metadata"]["labels"]["topology.kubernetes.io/zone"] == "moon-1"
    assert node["metadata"]["annotations"]["kwok.x-k8s.io/node"] == "fake"
    assert (node["status"]["capacity"]["cpu"], node["status"]["allocatable"]["cpu"]) == ("7", "6900m")
    site.kube.apply(pod(site.name, nodeName=name))
    consistently(lambda: not deleting(site.claim()), 13)
    assert site.kube.get("Pod", site.name)["status"]["phase"] == "Pending"


@scenario
def test_a_claim_expires_though_it_is_marked_do_not_disrupt(site):
    site.add_class()
    site.add_claim(expireAfter="9s", annotations={"karpenter.sh/do-not-disrupt": "true"})
    site.goes_because("expired")
    eventually(lambda: site.recorded("ClaimClosed"))
    assert site.instances() == []
