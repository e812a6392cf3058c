"""The cloud does not do as the catalog said: Nodes come out small, launches fail, reservations run out."""

import json
from concurrent.futures import wait

import pytest

from services.cloud_gateway.simulated.faults import LAUNCH_ERROR, NEVER_JOIN, SHORTFALL
from tests.support.autoscaling import POOL_LABEL, Team, logged, name_of, notices, sql
from tests.support.kube import KubeError, condition
from tests.support.manifests import deployment, pod, requirement
from tests.support.scenarios import message, scenario, stack_with_scenarios, taint
from tests.support.waiting import consistently, eventually

pytestmark = pytest.mark.xdist_group("surprises")

ZONE, CAPACITY_TYPE = "topology.kubernetes.io/zone", "karpenter.sh/capacity-type"
INSTANCE_TYPE, RESERVATION = "node.kubernetes.io/instance-type", "example.com/reservation-id"
ON_DEMAND = [requirement(ZONE, "a", "b", "c"), requirement(CAPACITY_TYPE, "on-demand")]
RESERVED = [requirement(ZONE, "a"), requirement(CAPACITY_TYPE, "reserved"), requirement(RESERVATION, "r-1")]
SIZES = {"m5.large": ("2", "8Gi", 0.1), "m6.large": ("2", "8Gi", 0.11), "r5.large": ("2", "16Gi", 0.15)}
CATALOG = [
    {
        "name": name,
        "resources": {"cpu": cpu, "memory": memory, "ephemeral-storage": "20Gi"},
        "offerings": [{"Price": price, "Requirements": ON_DEMAND}],
    }
    for name, (cpu, memory, price) in SIZES.items()
]
CATALOG[0]["offerings"].append({"Price": 0.001, "Requirements": RESERVED, "ReservationCapacity": 2})
RACK = "example.com/rack"  # only one scenario's nodes have it, so the default spread steers no other
DEFAULT_SPREAD = {"maxSkew": 1, "topologyKey": RACK, "whenUnsatisfiable": "ScheduleAnyway"}


@pytest.fixture(scope="module")
def stack(request, tmp_path_factory):
    catalog = tmp_path_factory.mktemp("catalog") / "types.json"
    catalog.write_text(json.dumps(CATALOG))
    env = {
        "REGISTRATION_TIMEOUT": "20s",
        "MIN_VALUES_POLICY": "BestEffort",
        "SCHEDULER_CONFIG": json.dumps({"podTopologySpread": {"defaultConstraints": [DEFAULT_SPREAD]}}),
    }
    yield from stack_with_scenarios(request, catalog=catalog, env=env)


def two_pools(site):
    group = {"group": site.name}
    preferred = Team(site.stack, site.name, labels=group, weight=50)
    preferred.selector = group
    return preferred, Team(site.stack, f"{site.name}-next", labels=group, weight=10)


def require(team, *requirements):
    team.kube.patch("NodePool", team.name, {"spec": {"template": {"spec": {"requirements": requirements}}}})


def is_refused(stack, pod_name, words):
    return any(words in message for message in notices(stack, pod_name, "FailedScheduling"))


def disk_hog(name, team):
    manifest = pod(name, nodeSelector=team.selector)
    manifest["spec"]["containers"][0]["resources"]["requests"]["ephemeral-storage"] = "15Gi"
    return manifest


@scenario
def test_a_pool_whose_nodes_never_join_backs_off_and_says_so_until_its_class_is_edited(site):
    team = Team(site.stack, site.name)
    team.simulate(NEVER_JOIN, "true")
    (waiting,) = map(name_of, eventually(team.scale(1).pods))

    told = eventually(lambda: (pool := team.told())["backoff_until"] and pool, 120)
    assert "timed out 2 times in a row" in told["trouble"]
    assert site.event(site.name, "BackingOff") == told["trouble"]
    eventually(lambda: is_refused(site.stack, waiting, told["trouble"]))
    assert len(team.planned()) == 2
    site.reaches("NodeRegistrationHealthy", "False", "RegistrationFailed", of="NodePool")

    team.simulate(NEVER_JOIN, None)
    site.kube.patch("KWOKNodeClass", site.name, {"spec": {"nodeRegistrationDelay": "1s"}})
    team.wait_until_running(1)
    assert team.told()["trouble"] is None
    site.reaches("NodeRegistrationHealthy", "True", of="NodePool")
    eventually(
        lambda: [e["cause"] for e in logged(site.stack, "SetbacksEnded") if e["nodepool"] == site.name] == ["edit"]
    )


@scenario
def test_nodes_short_of_memory_cost_one_miss(site):
    team = Team(site.stack, site.name, types=SIZES)
    team.simulate(SHORTFALL, "memory=1Gi")
    team.scale(1, memory="7500Mi").wait_until_running(1)
    assert list(team.pods_by(INSTANCE_TYPE)) == ["r5.large"]
    assert len(team.planned()) == 2


@scenario
def test_an_invalid_pool_launches_nothing_until_it_is_mended(site):
    team, twice = Team(site.stack, site.name), [taint("spare", "PreferNoSchedule")]
    site.kube.patch("NodePool", site.name, {"spec": {"template": {"spec": {"taints": twice, "startupTaints": twice}}}})
    pool = site.reaches("ValidationSucceeded", "False", "NodePoolValidationFailed", of="NodePool")
    assert "startupTaints[0]: spare:PreferNoSchedule repeats" in message(pool, "ValidationSucceeded")
    (waiting,) = map(name_of, eventually(team.scale(1).pods))
    eventually(lambda: is_refused(site.stack, waiting, f"NodePool {site.name}: it is not Ready"))
    assert not team.planned()

    site.kube.patch("NodePool", site.name, {"spec": {"template": {"spec": {"startupTaints": None}}}})
    team.wait_until_running(1)
    site.reaches("ValidationSucceeded", "True", of="NodePool")


@scenario
def test_a_node_with_far_less_than_was_promised_is_inconsistent(site):
    sound, short = Team(site.stack, f"{site.name}-sound"), Team(site.stack, site.name)
    short.simulate(SHORTFALL, "memory=2Gi")
    for team in (sound.scale(1), short.scale(1)):
        team.wait_until_running(1)

    eventually(
        lambda: [condition(c, "ConsistentStateFound") for c in sound.claims() + short.claims()] == ["True", "False"]
    )
    assert site.event(*short.planned(), "FailedConsistencyCheck") == "the Node has under 90% of the expected memory"


@scenario
def test_the_next_pool_is_tried_when_the_preferred_one_cannot_launch(site):
    preferred, fallback = two_pools(site)
    preferred.simulate(LAUNCH_ERROR, "the subnet is full")
    preferred.scale(1).wait_until_running(1)

    assert (len(preferred.planned()), len(fallback.planned())) == (1, 1)
    assert not preferred.claims()
    site.goes_because("forsaken", preferred.planned()[0].removeprefix(site.name))
    assert "the subnet is full" in preferred.told()["trouble"]
    assert "the subnet is full" in site.event(site.name, "Troubled")

    preferred.scale(4).wait_until_running(4)
    assert (len(preferred.planned()), len(fallback.planned())) == (1, 2)


@scenario
def test_the_next_pool_is_tried_when_the_api_server_refuses_the_preferred_ones_claims(site):
    preferred, fallback = two_pools(site)
    rule = {"apiGroups": ["karpenter.sh"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["nodeclaims"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "objectSelector": {"matchLabels": {POOL_LABEL: site.name}}},
        "validations": [{"expression": "false", "message": "not this month"}],
    }
    binding = {"policyName": site.name, "validationActions": ["Deny"]}
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": site.name}}
    site.kube.apply(
        head | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )
    trial = {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {"name": site.name, "labels": {POOL_LABEL: site.name}},
        "spec": site.kube.get("NodePool", site.name)["spec"]["template"]["spec"],
    }

    def is_in_force():
        try:
            site.kube.request("POST", site.kube.path("NodeClaim"), trial, params={"dryRun": "All"})
        except KubeError as error:
            return "not this month" in str(error)

    eventually(is_in_force)
    preferred.scale(1).wait_until_running(1)
    assert (len(preferred.planned()), len(fallback.planned())) == (1, 1)
    assert "not this month" in preferred.told()["trouble"]


@scenario
def test_with_one_pool_a_claim_that_cannot_launch_is_kept_and_takes_no_other_pod(site):
    team = Team(site.stack, site.name)
    team.simulate(LAUNCH_ERROR, "no quota")
    (stuck,) = eventually(team.scale(1).planned)
    eventually(lambda: site.recorded("LaunchDoubted", stuck.removeprefix(site.name)))

    site.kube.apply(pod(f"{site.name}-other", cpu="100m", nodeSelector=team.selector))
    eventually(lambda: len(team.claims()) == 2)

    def timed_out():
        """On a busy machine, this stack's short timeout may end a claim, which is then rightly replaced."""
        return {
            each["claim"] for each in logged(site.stack, "ClaimDeleting") if each["reason"] == "registration_timeout"
        }

    consistently(lambda: len(set(team.planned()) - timed_out()) <= 2, 3)

    team.simulate(LAUNCH_ERROR, None)
    team.wait_until_running(1)
    eventually(lambda: team.told()["trouble"] is None)


@scenario
def test_reservations_are_used_up_before_the_fallback(site):
    team = Team(site.stack, site.name, consolidate_after="Never")
    require(team, requirement(INSTANCE_TYPE, "m5.large"), requirement(CAPACITY_TYPE, "reserved", "on-demand"))
    team.scale(1, cpu="1500m").wait_until_running(1)
    team.scale(3, cpu="1500m").wait_until_running(3)
    team.scale(4, cpu="1500m").wait_until_running(4)
    assert team.pods_by(CAPACITY_TYPE) == {"reserved": 2, "on-demand": 2}
    assert team.pods_by(RESERVATION) == {"r-1": 2, None: 2}
    assert len(team.planned()) == 4

    site.add_claim("-extra", requirements=[requirement(CAPACITY_TYPE, "reserved")])
    site.goes_because("insufficient_capacity", "-extra")


@scenario
def test_a_claim_says_that_min_values_was_relaxed(site):
    team = Team(site.stack, site.name)
    require(team, requirement(INSTANCE_TYPE, *SIZES) | {"minValues": 2}, requirement(CAPACITY_TYPE, "on-demand"))
    (claim,) = team.scale(1, memory="12Gi").wait_until_running(1).claims()
    assert claim["metadata"]["annotations"]["karpenter.sh/nodeclaim-min-values-relaxed"] == "true"
    assert f'min_values_relaxed="true",nodepool="{site.name}"' in site.stack.metrics("nodeclaim-lifecycle")


@scenario
def test_the_default_spread_steers_purchases(site):
    site.kube.apply(deployment(site.name, 2, cpu="100m", nodeSelector={POOL_LABEL: site.name}))
    eventually(
        lambda: sum(is_refused(site.stack, name, "") for name in site.kube.names("Pod", labels=f"app={site.name}")) == 2
    )
    site.add_class()
    site.add_pool(
        {"taints": []},
        requirements=[requirement(RACK, "left", "right"), requirement(CAPACITY_TYPE, "on-demand")],
        consolidate_after="Never",
    )

    def racks():
        return sorted(each["metadata"]["labels"][RACK] for each in site.kube.list("NodeClaim", labels=RACK))

    eventually(lambda: racks() == ["left", "right"])


def test_disks_that_are_all_short_cost_one_miss_and_the_lesson_outlasts_the_node_and_a_restart(stack):
    wait(stack.outcomes.values())
    team = Team(stack, "disk", types=SIZES)
    team.simulate(SHORTFALL, "ephemeral-storage=10Gi")
    stack.kube.apply(disk_hog("first", team))
    eventually(lambda: is_refused(stack, "first", "the largest instance type that it could use has 10Gi"))

    def lessons():
        node_class = stack.kube.get("KWOKNodeClass", team.name)["metadata"]["uid"]
        return [row["type"] for row in sql(stack, "SELECT type FROM events WHERE stream ^@ $1", f"sizes/{node_class}")]

    eventually(lessons)
    stack.kube.delete("NodeClaim", *team.planned())
    eventually(lambda: not team.claims())
    stack.stop("provisioner")
    stack.revive("provisioner")
    stack.kube.apply(disk_hog("second", team))
    eventually(lambda: is_refused(stack, "second", "has 10Gi"))
    assert (len(team.planned()), lessons()) == (1, ["SizeLearned"])

    team.simulate(SHORTFALL, None)
    stack.kube.patch("KWOKNodeClass", team.name, {"spec": {"nodeRegistrationDelay": "1s"}})
    eventually(lambda: {"first", "second"} <= set(map(name_of, stack.kube.running_pods())))
    assert sorted(lessons()) == ["SizeLearned", "SizesForgotten"]
