"""Launch, registration, initialisation, pool status and garbage collection, with hand-made claims."""

import uuid
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from shared.runtime.cloud import CloudError, InstanceRef, Market
from tests.support.kube import KubeError
from tests.support.manifests import requirement
from tests.support.scenarios import (
    FINALIZER,
    HOLD,
    OUR_CLASS,
    Site,
    deleting,
    message,
    scenario,
    stack_with_scenarios,
    state,
    taint,
    taint_keys,
)
from tests.support.waiting import consistently, eventually

pytestmark = pytest.mark.xdist_group("claim-lifecycle")

TYPE, ZONE = "node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"
CLASS_LABEL, UNREGISTERED = "karpenter.kwok.sh/kwoknodeclass", "karpenter.sh/unregistered"
HASH, HASH_VERSION = "karpenter.sh/nodepool-hash", "karpenter.sh/nodepool-hash-version"


@pytest.fixture(scope="module")
def stack(request):
    yield from stack_with_scenarios(
        request,
        services=["watcher", "nodeclaim-lifecycle", "termination", "cloud-gateway"],
        env={"GARBAGE_COLLECTION_INTERVAL": "2s", "ORPHAN_GRACE_PERIOD": "3s", "LEASE_DURATION": "5s"},
    )


def set_taints(site, change):
    def attempt():
        node = site.node()
        patch = {
            "metadata": {"resourceVersion": node["metadata"]["resourceVersion"]},
            "spec": {"taints": change(node["spec"].get("taints", []))},
        }
        try:
            return site.kube.patch("Node", node["metadata"]["name"], patch)
        except KubeError as error:
            assert error.status != 409
            raise

    eventually(attempt)


def without(key):
    return lambda taints: [each for each in taints if each["key"] != key]


def unstored_claim(site):
    return {
        "metadata": {"name": site.name, "uid": str(uuid.uuid4())},
        "spec": {"nodeClassRef": OUR_CLASS | {"name": site.name}, "requirements": [requirement(TYPE, "m5.large")]},
    }


@scenario
def test_a_claim_gets_the_cheapest_offering_that_fits_and_a_node_like_itself(site):
    site.add_node(
        labels={"team": "a"},
        annotations={"example.com/note": "kept"},
        taints=[taint("dedicated")],
        resources={"requests": {"cpu": "3"}},
        requirements=[
            requirement(TYPE, "m5.large", "m5.xlarge", "m5.2xlarge"),
            requirement("failure-domain.beta.kubernetes.io/zone", "us-east-1b"),
            requirement("karpenter.sh/capacity-type", "on-demand"),
        ],
    )
    claim, node = site.reaches("ConsistentStateFound", "True"), site.node()
    wanted = {"team": "a", TYPE: "m5.xlarge", ZONE: "us-east-1b", CLASS_LABEL: site.name}
    for each in (claim, node):
        assert wanted.items() <= each["metadata"]["labels"].items()
        assert each["metadata"]["finalizers"] == [FINALIZER]
        assert each["metadata"]["annotations"]["example.com/note"] == "kept"
        assert each["status"]["capacity"]["cpu"] == "4"
    assert node["spec"]["providerID"] == claim["status"]["providerID"]
    assert {node["metadata"]["labels"][f"karpenter.sh/{each}"] for each in ("registered", "initialized")} == {"true"}
    assert [(each["uid"], each["blockOwnerDeletion"]) for each in node["metadata"]["ownerReferences"]] == [
        (claim["metadata"]["uid"], True)
    ]
    assert taint_keys(node) == {"dedicated"}
    eventually(lambda: site.recorded("ClaimInitialized"))

    site.kube.patch("Node", node["metadata"]["name"], {"metadata": {"labels": {CLASS_LABEL: None}}})
    eventually(lambda: CLASS_LABEL in site.node()["metadata"]["labels"])
    site.kube.patch("Node", node["metadata"]["name"], {"status": {"capacity": {"cpu": "3"}}}, subresource="status")
    site.reaches("ConsistentStateFound", "False", "ConsistencyCheckFailed")
    assert "cpu" in site.event(site.name, "FailedConsistencyCheck")


@scenario
def test_a_sold_out_offering_is_passed_over_and_a_claim_with_no_other_is_deleted(site):
    site.add_class({"sold-out": "c5.large, c5.xlarge/*/spot"})
    site.add_claim("-other", requirements=[requirement(TYPE, "c5.large", "c5.xlarge")])
    labels = site.reaches("Launched", "True", suffix="-other")["metadata"]["labels"]
    assert (labels[TYPE], labels["karpenter.sh/capacity-type"]) == ("c5.xlarge", "on-demand")

    site.add_claim(requirements=[requirement(TYPE, "c5.large")])
    site.goes_because("insufficient_capacity")
    assert "sold out" in site.event(site.name, "InsufficientCapacityError")
    assert ("c5.large", "us-east-1a", "spot") in site.call_cloud("market", "", Market).sold_out
    site.add_class()
    eventually(lambda: not site.call_cloud("market", "", Market).sold_out)


@scenario
def test_a_claim_without_its_class_is_deleted(site):
    site.add_claim()
    site.goes_because("nodeclass_not_ready")
    assert site.instances() == []


@scenario
def test_a_launch_error_is_shown_and_retried(site):
    site.add_class({"launch-error": "x" * 400})
    site.add_claim()
    claim = site.reaches("Launched", "Unknown", "SimulatedLaunchError")
    assert message(claim, "Launched") == "x" * 300 + "..."
    assert state(claim, "Ready") == ("Unknown", "ReconcilingDependents")
    site.add_class({"slow-boot": "soon"})
    assert "'soon' is not a duration" in message(site.reaches("Launched", "Unknown", "InvalidNodeClass"), "Launched")
    site.add_class()
    site.reaches("Ready", "True")
    assert len(site.instances()) == 1


@scenario
def test_a_claim_never_gets_a_second_instance(site):
    site.add_class({"never-join": "true"})
    claim = site.add_claim()
    with ThreadPoolExecutor(3) as threads:
        launched = {each.provider_id for each in threads.map(site.launch, [claim] * 3)}
    assert [site.reaches("Registered", "Unknown", "NodeNotFound")["status"]["providerID"]] == list(launched)
    assert site.instances() == list(launched)

    site.kube.delete("NodeClaim", site.name)
    site.goes()
    with pytest.raises(CloudError, match="has been terminated"):
        site.launch(claim)
    assert site.instances() == []


@scenario
def test_a_deposed_leader_can_neither_launch_nor_terminate(site):
    site.add_node()
    (instance,) = site.instances()
    with pytest.raises(CloudError) as launch:
        site.launch(unstored_claim(site), epochs_ago=1)
    with pytest.raises(CloudError) as terminate:
        site.call_cloud("terminate", InstanceRef(instance), bool, epochs_ago=1)
    assert (launch.value.kind, terminate.value.kind) == ("fenced", "fenced")
    consistently(lambda: site.instances() == [instance], 1)


@scenario
def test_a_pending_hook_keeps_pods_off_and_startup_taints_are_copied_once(site):
    site.add_class({"pending-hook": "true"})
    site.add_claim(taints=[taint("lasting")], startupTaints=[taint("startup")])
    claim = site.reaches("Registered", "Unknown", "RegistrationHookPending")
    assert message(claim, "Registered") == "simulated-attestation"
    node = site.node()
    assert {UNREGISTERED, "lasting", "startup"} <= taint_keys(node)
    assert node["metadata"]["finalizers"] == [FINALIZER]
    assert "karpenter.sh/registered" not in node["metadata"]["labels"]

    set_taints(site, without("startup"))
    site.add_class()
    site.reaches("Ready", "True")
    assert taint_keys(site.node()) == {"lasting"}


@scenario
def test_a_node_may_opt_out_of_the_taints(site):
    site.add_node(labels={"karpenter.sh/do-not-sync-taints": "true"}, taints=[taint("a")], startupTaints=[taint("b")])
    assert taint_keys(site.node()) == set()


def join_by_hand(site, suffix):
    provider_id = site.reaches("Launched", "True")["status"]["providerID"]
    metadata = {"name": site.name + suffix}
    site.kube.apply({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"providerID": provider_id}})


@scenario
def test_a_node_that_joins_untainted_registers_with_a_warning(site):
    site.add_class({"never-join": "true"})
    site.add_claim()
    join_by_hand(site, "-a")
    assert site.reaches("Registered", "True")["status"]["nodeName"] == f"{site.name}-a"
    assert UNREGISTERED in site.event(site.name, "UnregisteredTaintMissing")


@scenario
def test_two_nodes_with_one_provider_id_fail_the_registration(site):
    site.add_class({"pending-hook": "true"})
    site.add_claim()
    join_by_hand(site, "-twin")
    assert state(site.reaches("Registered", "False", "MultipleNodesFound"), "Ready") == ("False", "UnhealthyDependents")


@scenario
def test_initialisation_names_what_it_waits_for(site):
    site.add_class({"slow-boot": "1h"})
    site.add_claim(
        startupTaints=[taint("startup")],
        requirements=[requirement(TYPE, "g4dn.xlarge")],
        resources={"requests": {"nvidia.com/gpu": "1"}},
    )
    node = site.reaches("Initialized", "Unknown", "NodeNotReady")["status"]["nodeName"]

    def report(**status):
        site.kube.patch("Node", node, {"status": status}, subresource="status")

    set_taints(site, lambda taints: [*taints, taint("readiness.k8s.io/network")])
    report(allocatable={"nvidia.com/gpu": "0"}, conditions=[{"type": "Ready", "status": "True", "reason": "ByHand"}])
    site.reaches("Initialized", "Unknown", "StartupTaintsExist")
    set_taints(site, without("startup"))
    site.reaches("Initialized", "Unknown", "KnownEphemeralTaintsExist")
    set_taints(site, without("readiness.k8s.io/network"))
    site.reaches("Initialized", "Unknown", "ResourceNotRegistered")
    assert "karpenter.sh/initialized" not in site.node()["metadata"]["labels"]
    report(allocatable={"nvidia.com/gpu": "1"})
    site.reaches("Ready", "True")

    report(conditions=[{"type": "Ready", "status": "False", "reason": "ByHand"}])
    consistently(lambda: state(site.claim(), "Ready") == ("True", "Ready"))


@scenario
def test_a_slow_machine_joins_and_boots_in_the_end(site):
    site.add_class({"slow-boot": "2s"}, nodeRegistrationDelay="2s")
    site.add_claim()
    assert state(site.kube.get("Node", site.reaches("Ready", "True")["status"]["nodeName"]), "Ready")[0] == "True"


@scenario
def test_a_pool_is_ready_when_it_is_valid_and_its_class_is_ready(site):
    def class_says(status, reason):
        ready = {"type": "Ready", "status": status, "reason": reason, "message": "why"}
        patch = {"status": {"conditions": [ready | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]}}
        site.kube.patch("KWOKNodeClass", site.name, patch, subresource="status")

    def pool_says(*expected):
        return site.reaches(*expected, of="NodePool")

    site.add_pool()
    assert state(pool_says("NodeClassReady", "False", "NodeClassNotFound"), "Ready")[0] == "False"
    site.add_class()
    pool_says("Ready", "True")
    class_says("Unknown", "Thinking")
    pool_says("NodeClassReady", "False", "NodeClassReadinessUnknown")
    class_says("False", "NoSubnets")
    assert message(pool_says("NodeClassReady", "False", "NoSubnets"), "NodeClassReady") == "why"
    class_says("True", "Ready")
    site.add_pool({"startupTaints": [taint(site.name)]})
    pool = pool_says("ValidationSucceeded", "False", "NodePoolValidationFailed")
    assert site.name in message(pool, "ValidationSucceeded")
    assert state(pool, "Ready")[0] == "False"
    site.kube.patch("KWOKNodeClass", site.name, {"metadata": {"finalizers": [HOLD]}})
    site.kube.delete("KWOKNodeClass", site.name)
    pool_says("NodeClassReady", "False", "NodeClassTerminating")


@scenario
def test_a_pool_counts_its_nodes_down_to_zero(site):
    def counters():
        status = site.kube.get("NodePool", site.name).get("status", {})
        return status.get("nodes", 0), status.get("resources", {})

    site.add_class()
    pool = site.add_pool()
    site.add_claim("-a", pool=pool)
    site.add_claim("-b", pool=pool, requirements=[requirement(TYPE, "g4dn.xlarge")])
    eventually(lambda: counters()[0] == 2)
    assert {"cpu": "6", "nodes": "2", "nvidia.com/gpu": "1"}.items() <= counters()[1].items()
    site.reaches("NodeRegistrationHealthy", "True", of="NodePool")
    for suffix in ("-a", "-b"):
        site.kube.delete("NodeClaim", site.name + suffix)
    zeros = dict.fromkeys(("cpu", "memory", "pods", "ephemeral-storage", "nodes"), "0")
    eventually(lambda: counters() == (0, zeros))


@scenario
def test_the_hash_follows_the_template_and_a_new_version_restamps_the_claims(site):
    def stamp(kind, suffix=""):
        annotations = site.kube.get(kind, site.name + suffix)["metadata"].get("annotations", {})
        return annotations.get(HASH), annotations.get(HASH_VERSION)

    site.add_class({"never-join": "true"})
    pool = site.add_pool()
    first = eventually(lambda: stamp("NodePool")[0])
    for suffix, version in (("-old", "v2"), ("-drifted", "v2"), ("-current", "v3")):
        site.add_claim(suffix, pool=pool, annotations={HASH: "1", HASH_VERSION: version})
        site.reaches("Registered", "Unknown", "NodeNotFound", suffix=suffix)
    drifted = {"type": "Drifted", "status": "True", "reason": "Drifted", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    path = site.kube.path("NodeClaim", f"{site.name}-drifted") + "/status"
    append = [{"op": "add", "path": "/status/conditions/-", "value": drifted}]
    site.kube.request("PATCH", path, append, "application/json-patch+json")

    site.add_pool({"expireAfter": "1h"})
    second = eventually(lambda: stamp("NodePool")[0] != first and stamp("NodePool")[0])
    assert stamp("NodeClaim", "-old") == ("1", "v2")
    site.annotate("NodePool", site.name, {HASH_VERSION: "v2"})
    eventually(lambda: stamp("NodePool") == (second, "v3"))
    stamps = [stamp("NodeClaim", suffix) for suffix in ("-old", "-drifted", "-current")]
    assert stamps == [(second, "v3"), ("1", "v3"), ("1", "v3")]


@scenario
def test_another_providers_objects_are_left_alone(site):
    foreign = {"group": "example.com", "kind": "OtherNodeClass", "name": site.name}
    site.add_pool({"nodeClassRef": foreign})
    site.add_claim(nodeClassRef=foreign, expireAfter="1s")
    site.add_claim("-deleted", nodeClassRef=foreign)
    site.kube.patch("NodeClaim", f"{site.name}-deleted", {"metadata": {"finalizers": [FINALIZER]}})
    site.kube.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": site.name, "finalizers": [FINALIZER]}})
    site.kube.delete("NodeClaim", f"{site.name}-deleted")
    site.kube.delete("Node", site.name)

    def versions():
        ours = [site.kube.get("NodePool", site.name), site.claim(), site.claim("-deleted")]
        return [each["metadata"]["resourceVersion"] for each in ours]

    before = versions()
    consistently(lambda: versions() == before, 4)
    assert "finalizers" not in site.claim()["metadata"]
    assert state(site.kube.get("NodePool", site.name), "Ready") is None
    assert "karpenter.sh/disrupted" not in taint_keys(site.kube.get("Node", site.name))


@scenario
def test_a_claim_whose_machine_lost_power_is_collected(site):
    node = site.add_node()
    site.add_pod("stranded", node, annotations={"karpenter.sh/do-not-disrupt": "true"})
    site.annotate("Node", node, {"joiner.sh/simulate-power-loss": "true"})
    site.goes_because("garbage_collected")
    assert site.kube.get("Node", node) is None


@scenario
def test_a_ready_node_is_kept_though_the_cloud_has_lost_its_instance(site):
    site.add_class({"never-join": "true"})
    site.add_claim()
    join_by_hand(site, "")

    def report(status):
        patch = {"status": {"conditions": [{"type": "Ready", "status": status}]}}
        site.kube.patch("Node", site.name, patch, subresource="status")

    report("True")
    instance = InstanceRef(site.reaches("Ready", "True")["status"]["providerID"])
    eventually(lambda: site.call_cloud("terminate", instance, bool))
    consistently(lambda: not deleting(site.claim()), 5)
    report("False")
    site.goes_because("garbage_collected")


@scenario
def test_an_instance_without_a_claim_is_collected_with_its_node(site):
    site.add_class()
    provider_id = site.launch(unstored_claim(site)).provider_id
    eventually(lambda: site.sql("SELECT 1 FROM events WHERE stream = $1", f"instance/{provider_id}"))
    eventually(lambda: site.instances() == [])
    site.goes("Node", provider_id.removeprefix("kwok://"))


def test_instances_outlast_the_gateway_and_launches_wait_for_it(stack):
    wait(stack.outcomes.values())
    site = Site(stack, "restart")
    node = site.add_node()
    before = site.instances()
    stack.kill("cloud-gateway", keep_down=True)
    site.add_claim("-late")
    site.reaches("Launched", "Unknown", "CloudUnavailable", suffix="-late")
    stack.revive("cloud-gateway")
    late = site.reaches("Ready", "True", suffix="-late")["status"]["providerID"]
    assert sorted(site.instances()) == sorted([*before, late])
    site.add_pod("after", node)
