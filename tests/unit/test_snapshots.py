"""What the provisioner tells the planner: learned sizes, reservations, pools, and nodes from its cache."""

import random
from datetime import timedelta

import msgspec
import pydantic
import pytest

from services.provisioner.pools import PoolChecks
from services.provisioner.proposals import forsaken_claims
from services.provisioner.settings import ProvisionerSettings
from services.provisioner.sizes import size_news
from shared.capacity.census import Census
from shared.capacity.snapshot import Snapshots
from shared.catalogs.ec2 import ec2_catalog
from shared.events import types as ev
from shared.events.revisions import current_revision
from shared.model import names
from shared.model.cluster import Node
from shared.model.karpenter import KWOKNodeClass, NodeClaim, NodePool
from shared.model.pod_spec import Pod
from shared.model.pods import PodRecord, record_of
from shared.model.selectors import Requirement
from shared.model.storage import CSINode, PersistentVolume, PersistentVolumeClaim, StorageClass, VolumeAttachment
from shared.planning.barren_pools import pools_without_types
from shared.planning.inputs import problem_of, running_node
from shared.planning.problem import Plan, PoolState, Problem
from tests.support import manifests
from tests.support.spine import NOW, PURCHASE, MemoryLog, claim, edited, fresh_view, node_class, planned, pool

LISTED = {"cpu": "4", "memory": "1000"}


class World(MemoryLog):
    def __init__(self):
        super().__init__()
        self.view = fresh_view(pool(), node_class())
        self.snapshots = Snapshots(self.view, self.state, ProvisionerSettings.model_construct())

    def launch(self, name):
        launched = claim(name, status={"providerID": name, "allocatable": LISTED}, uid=name)
        self.record(planned(name), ev.ClaimLaunched(name, name, PURCHASE, current_revision(self.view, launched)))
        self.view.apply(NodeClaim, name, launched)

    def join(self, name, **allocatable):
        if name not in self.state.claims:
            self.launch(name)
        node = {"metadata": {"name": name, "uid": name}, "spec": {"providerID": name}}
        self.view.apply(Node, name, msgspec.convert(node | {"status": {"allocatable": LISTED | allocatable}}, Node))

    def write_down(self):
        self.record(*size_news(self.view, self.state))

    @property
    def problem(self):
        return self.snapshots.take((), NOW).problem

    @property
    def observed(self):
        return self.problem.pools[0].observed


@pytest.fixture
def world():
    return World()


@pytest.mark.parametrize("allocatable", [{}, {"memory": "2000"}, {"cpu": "0", "memory": "0"}, {"memory": "0"}])
def test_a_node_that_is_large_enough_or_reports_zeros_teaches_nothing(world, allocatable):
    world.join("a", **allocatable)
    world.write_down()
    assert (world.observed, world.count(ev.SizeLearned)) == ({}, 0)


def test_the_least_size_counts_at_once_and_is_written_down_once(world):
    world.join("a", memory="900")
    assert world.observed == {"small": {"cpu": 4000, "memory": 900}}
    for index, memory in enumerate(["900", "950", "0", "800", "900", "800"]):
        world.join(f"n{index}", memory=memory)
        world.write_down()
    assert world.count(ev.SizeLearned) == 2

    for node in list(world.view.all(Node)):
        world.view.apply(Node, node.uid, None)
    assert world.observed == {"small": {"cpu": 4000, "memory": 800}}
    assert {node.allocatable["memory"] for node in world.problem.nodes} == {800}


@pytest.mark.parametrize("successor", [edited(node_class()), None])
def test_sizes_go_with_their_class_though_its_old_nodes_stay(world, successor):
    world.join("a", memory="900")
    world.write_down()
    world.view.apply(KWOKNodeClass, node_class().uid, successor)
    assert world.observed == {}
    world.write_down()
    world.write_down()
    assert (world.state.sizes, world.count(ev.SizeLearned), world.count(ev.SizesForgotten)) == ({}, 1, 1)


def test_a_claim_that_is_only_planned_holds_its_reservations_slot(world):
    pins = {names.CAPACITY_TYPE: "reserved", "example.com/reservation-id": "r"}
    event = planned("a")
    requirements = tuple(Requirement(key, "In", (value,)) for key, value in pins.items())
    spec = msgspec.structs.replace(event.manifest.spec, requirements=requirements)
    world.record(msgspec.structs.replace(event, manifest=msgspec.structs.replace(event.manifest, spec=spec)))
    world.record(planned("b"))
    assert world.problem.reservations_used == {"r": 1}


@pytest.mark.parametrize(
    ("seat", "forsaken"), [("stuck", []), ("untried", []), ("launched", ["stuck"]), ("unmanaged", ["stuck"])]
)
def test_a_failing_claim_goes_once_its_pod_has_room_that_is_sure(world, seat, forsaken):
    web = msgspec.structs.replace(record_of(msgspec.convert(manifests.pod("web"), Pod)), unschedulable=True)
    world.view.apply(PodRecord, web.uid, web)
    stuck = planned("stuck")
    stuck.expected.promised[web.shape.fingerprint] = 1
    world.record(stuck, ev.LaunchDoubted("stuck"), planned("untried"))
    world.launch("launched")
    found = forsaken_claims(Plan(seated={seat: (web.key,)}), world.snapshots.take((), NOW))
    assert [each.name for each in found] == forsaken


def test_an_edited_pool_is_waited_for_but_not_for_long():
    def checked(found):
        ready = {"type": "Ready", "status": "True", "observedGeneration": found.metadata.generation}
        return msgspec.convert(msgspec.to_builtins(found) | {"status": {"conditions": [ready]}}, NodePool)

    def waits_at(seconds, found):
        view.apply(NodePool, found.uid, found)
        return checks.worth_waiting_for(NOW + timedelta(seconds=seconds))

    checks, first = PoolChecks(view := fresh_view()), checked(pool())
    assert not waits_at(0, first)
    assert waits_at(60, second := edited(first))
    assert not waits_at(61, checked(second))
    assert [waits_at(seconds, edited(second)) for seconds in (90, 92, 93, 100)] == [True, True, False, False]
    assert waits_at(101, edited(edited(second)))


@pytest.mark.parametrize(("policy", "warned"), [("Strict", ["nowhere", "few"]), ("BestEffort", ["nowhere"])])
def test_pools_that_could_never_launch(policy, warned):
    nowhere = pool("nowhere", requirements=[manifests.requirement(names.ZONE, "atlantis")])
    few = pool("few", requirements=[manifests.requirement(names.ZONE, operator="Exists") | {"minValues": 4}])
    problem = Problem((), tuple(map(PoolState, (pool(), nowhere, few))), min_values_policy=policy)
    assert [found.name for found, _ in pools_without_types(problem, ec2_catalog())] == warned


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("PREFERENCE_POLICY", "respect", "'Respect' or 'Ignore'"),
        ("MIN_VALUES_POLICY", "Lax", "'Strict' or 'BestEffort'"),
        ("SCHEDULER_CONFIG", "profiles: []", "unknown field `profiles`"),
        ("SCHEDULER_CONFIG", "{", "neither YAML nor JSON"),
    ],
)
def test_a_bad_planning_setting_is_named(monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value)
    with pytest.raises(pydantic.ValidationError) as raised:
        ProvisionerSettings(database_url="postgres://", nats_url="nats://")
    (error,) = raised.value.errors()
    assert error["loc"] == (name.lower(),) and cause in error["msg"]


def random_change(rng):
    def any_of(prefix):
        return f"{prefix}{rng.randrange(3)}"

    name, driver = rng.randrange(3), rng.choice(["ebs.csi.aws.com", "other"])
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": any_of("claim")}}]
    running = manifests.pod(f"pod{name}", cpu=any_of(""), nodeName=any_of("node"), volumes=volumes)
    running["metadata"]["ownerReferences"] = rng.choice([[], [{"apiVersion": "v1", "kind": "DaemonSet", "name": "d"}]])
    kind, prefix, body = rng.choice(
        [
            (Pod, "pod", running),
            (Node, "node", {"status": {"allocatable": {"cpu": any_of("")}}}),
            (CSINode, "node", {"spec": {"drivers": [{"name": driver, "allocatable": {"count": rng.randrange(9)}}]}}),
            (PersistentVolume, "volume", {"spec": {"csi": {"driver": driver, "volumeHandle": any_of("handle")}}}),
            (PersistentVolumeClaim, "claim", {"spec": {"volumeName": any_of("volume"), "storageClassName": "class0"}}),
            (StorageClass, "class", {"provisioner": driver}),
            (
                VolumeAttachment,
                "link",
                {"spec": {"nodeName": any_of("node"), "source": {"persistentVolumeName": any_of("volume")}}},
            ),
        ]
    )
    uid, scope = f"{prefix}{name}", {"namespace": "default"} if kind is PersistentVolumeClaim else {}
    fact = msgspec.convert(body | {"metadata": body.get("metadata", scope) | {"name": uid, "uid": uid}}, kind)
    fact = record_of(fact) if kind is Pod else fact
    return type(fact), uid, fact if rng.random() < 0.75 else None


@pytest.mark.parametrize("seed", range(5))
def test_the_cache_of_nodes_always_agrees_with_a_fresh_count(seed):
    rng, view = random.Random(seed), fresh_view()
    census = Census(view)
    for _ in range(500):
        view.apply(*random_change(rng))
        nodes = sorted(view.all(Node), key=lambda node: node.name)
        fresh = problem_of(view, (), map(running_node, nodes), ())
        assert census.count(nodes, ()) == (list(fresh.nodes), fresh.resident_shapes)
        assert {pod.uid for pod in census.daemon_pods} == {pod.uid for pod in view.all(PodRecord) if pod.daemon}
