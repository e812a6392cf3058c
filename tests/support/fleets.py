"""Disruption's pass for moves on a cluster in memory: the real survey, snapshot, search and admission, no servers."""

import asyncio
from datetime import timedelta
from functools import partial
from itertools import count
from types import SimpleNamespace

import msgspec
from msgspec.structs import replace

from services.disruption.blockers import Blockers
from services.disruption.health import Health
from services.disruption.moves import Moves
from services.disruption.pod_activity import PodActivity
from services.disruption.rolls import Rolls
from services.disruption.settings import DisruptionSettings
from services.disruption.survey import Survey
from services.disruption.turns import Turns
from shared.capacity.market import Market
from shared.capacity.snapshot import Snapshots
from shared.events import types as ev
from shared.events.admission import Input, admit
from shared.events.fleet import machine
from shared.model import names
from shared.model.catalog import Catalog
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.meta import Condition
from shared.model.pods import PodRecord
from shared.model.pool_hash import hash_annotations
from shared.model.quantities import format_resources
from shared.model.repair import standard_policies
from shared.model.view import ClusterView
from shared.planning.planner import plan
from shared.runtime.feature_gates import FeatureGates
from tests.support import manifests
from tests.support.spine import NOW, MemoryLog, node_class

LONG_AGO = timedelta(days=1)


def replicas(group, **fields):
    """Running pods of one ReplicaSet, from a group that `problems.pods` made."""
    owner = {"owner_kind": "ReplicaSet", "owner_name": group.shape.labels["app"], "phase": "Running", "ready": True}
    return [PodRecord(key.partition("/")[2], group.shape, uid=key, **owner | fields) for key in group.pods]


class Fleet:
    """Starts with one pool, `default`. It plays the parts of `Context` that the pass uses."""

    def __init__(self, types, **settings):
        settings["feature_gates"] = FeatureGates.model_validate(settings.get("feature_gates", {}))
        self.catalog, self.settings = Catalog(tuple(types)), DisruptionSettings.model_construct(**settings)
        self.view, self.log, self._serial = ClusterView(), MemoryLog(), count()
        self.notices, self.stored, self.pool_conditions, self.leaving = [], {}, {}, set()
        self.state, self._types = self.log.state, {each.name: each for each in types}
        self.view.fresh_until = NOW + timedelta(days=3650)
        self.health = Health()
        self.put(node_class())
        self.set_pool()

        self.feed = SimpleNamespace(is_fresh=lambda: True)
        self.fold = SimpleNamespace(log=SimpleNamespace(reachable=True), catch_up=partial(asyncio.sleep, 0))
        self.gate = SimpleNamespace(commit=self._commit, try_record=self._record)
        self.effects = SimpleNamespace(notify=lambda about, notice: self.notices.append((about.name, notice)))
        self.restart()

    def restart(self):
        """Disruption forgets all that is not in the log."""
        self.activity, self.rolls = PodActivity(self.view, self.now), Rolls(self.state, self.settings.drift_patience)
        latest = Market("", self.catalog, Input.of(self.catalog), ())
        market = SimpleNamespace(latest=latest, read=partial(asyncio.sleep, 0, latest))
        survey = partial(Survey, self, self.activity, Turns(), self.settings.surge, self.health)
        marks = SimpleNamespace(show=partial(setattr, self, "leaving"))
        self.moves = Moves(self, self.settings, survey, self.activity, self.rolls, market, marks)

    def now(self):
        return self.log.now

    def seconds_until(self, moment):
        return (moment - self.now()).total_seconds()

    async def set_conditions(self, pool, condition=None, without=()):
        self.pool_conditions[pool.name] = condition

    def wait(self, **time):
        self.log.now += timedelta(**time)

    def put(self, *facts):
        for each in facts:
            self.view.apply(type(each), each.uid, each)

    def add(self, kind, manifest):
        metadata = manifest["metadata"] | {"uid": manifest["metadata"]["name"]}
        self.put(found := msgspec.convert(manifest | {"metadata": metadata}, kind))
        return found

    def set_pool(self, name="default", *, annotations=None, policy=None, budgets=None, **fields):
        """Adds or edits a pool, checked and Ready."""
        manifest, before = manifests.node_pool(name, **{"consolidate_after": "0s"} | fields), self.pool(name)
        disruption = {"consolidationPolicy": policy, "budgets": budgets}
        manifest["spec"]["disruption"] |= {key: value for key, value in disruption.items() if value}
        generation = before.metadata.generation + 1 if before else 1
        hashes = hash_annotations(msgspec.convert(manifest, NodePool))
        manifest["metadata"] |= {"generation": generation, "annotations": hashes | (annotations or {})}
        ready = {"type": "Ready", "status": "True", "observedGeneration": generation}
        return self.add(NodePool, manifest | {"status": {"conditions": [ready]}})

    def pool(self, name="default"):
        return self.view.get(NodePool, name)

    def add_node(self, instance_type, pods=(), *, pool="default", zone=None, spot=False, age=LONG_AGO, name=None):
        """An initialised claim and its Node, both of the name that is returned."""
        name, found, born = name or f"node-{next(self._serial)}", self._types[instance_type], self.now() - age
        bought_as = names.SPOT if spot else names.ON_DEMAND
        offering = next(
            each for each in found.offerings if each.capacity_type == bought_as and zone in (None, each.zone)
        )
        owner, size = self.pool(pool), format_resources(found.allocatable)
        labels = {**found.node_labels(offering), **owner.node_labels, names.HOSTNAME: name, names.INITIALIZED: "true"}
        metadata = {"name": name, "labels": labels, "annotations": hash_annotations(owner), "creationTimestamp": born}
        done = [
            {"type": each, "status": "True", "lastTransitionTime": born}
            for each in ("Launched", "Registered", "Initialized", "Ready")
        ]
        status = {"conditions": done, "capacity": size, "allocatable": size}
        self.add(Node, {"metadata": metadata, "spec": {"providerID": name}, "status": status})
        spec = msgspec.to_builtins(owner.spec.template.spec)
        self.add(
            NodeClaim, {"metadata": metadata, "spec": spec, "status": status | {"providerID": name, "nodeName": name}}
        )
        self.log.record(ev.ClaimAdopted(name, name, pool))
        self.put(*(replace(pod, node_name=name) for pod in pods))
        return name

    def annotate(self, kind, name, annotations):
        found = self.view.get(kind, name)
        self.put(replace(found, metadata=replace(found.metadata, annotations={**found.annotations, **annotations})))

    def fall_ill(self, name, kind="Ready", status="False", ago=timedelta(hours=1)):
        """Also turns repair on."""
        self.health.policies = standard_policies(600, "reboot")
        node, fault = self.view.get(Node, name), Condition(kind, status, last_transition_time=self.now() - ago)
        others = (each for each in node.status.conditions if each.type != kind)
        self.put(replace(node, status=replace(node.status, conditions=(*others, fault))))

    def member(self, name):
        return machine(self.view, self.state, name)

    def blocker(self, name, reason="Underutilized"):
        return Blockers(self.view, self.state, self.activity, self.now(), self.settings.surge).of(
            self.member(name), reason
        )

    def told(self, name):
        return " ".join(notice.message for about, notice in self.notices if about == name)

    @property
    def usd_per_hour(self):
        return sum(self.price_of(node.labels) for node in self.view.all(Node))

    def price_of(self, labels):
        where = labels[names.ZONE], labels[names.CAPACITY_TYPE]
        offerings = self._types[labels[names.INSTANCE_TYPE]].offerings
        return next(each.usd_per_hour for each in offerings if (each.zone, each.capacity_type) == where)

    def decide(self):
        """One pass. Returns the removals that it committed."""
        known = len(self.log.events)
        asyncio.run(self.moves.one_pass())
        return [each for each in self.log.events[known:] if isinstance(each, ev.RemovalDecided)]

    def carry_out(self, decisions, *, end=True, avoiding=()):
        """Launches, removes and reschedules. The planner stands in for kube-scheduler, and for the provisioner."""
        for decided in decisions:
            self.log.record(ev.RemovalStarted(decided.decision))
            homes = {}
            for each in decided.replacements:
                homes |= dict.fromkeys(each.pods, self._launch(each))
            for target in decided.targets:
                self._remove(target.node, homes)
            if end:
                self.end(decided)
        problem = Snapshots(self.view, self.state, self.settings).take((), self.now()).problem
        nodes = tuple(replace(each, allocatable={}) if each.name in avoiding else each for each in problem.nodes)
        result = plan(replace(problem, nodes=nodes), self.catalog)
        bought = {self._launch(ev.ChosenNode("", each.nodepool, each, ())): each.pods for each in result.nodes}
        for node, keys in (result.seated | bought).items():
            self.put(*(replace(self.view.get(PodRecord, key), node_name=node, unschedulable=False) for key in keys))
        assert not result.unschedulable

    def end(self, decided):
        self.log.record(ev.RemovalEnded(decided.decision, "completed"))
        self.rolls.note_end(decided, went_well=True)

    def _launch(self, chosen):
        bought = chosen.purchase
        where = {"pool": chosen.nodepool, "zone": bought.zone, "spot": bought.capacity_type == names.SPOT}
        return self.add_node(bought.instance_type, name=chosen.claim, age=timedelta(), **where)

    def _remove(self, name, homes):
        for pod in list(self.view.pods_on(name)):
            home = homes.get(pod.key, "")
            moved = replace(pod, node_name=home, unschedulable=not home) if pod.reschedulable else None
            self.view.apply(PodRecord, pod.uid, moved)
        for kind in (Node, NodeClaim):
            self.view.apply(kind, name, None)
        self.log.record(ev.ClaimClosed(name, "deleted"))

    async def _record(self, *events):
        self.log.record(*events)

    async def _commit(self, proposal):
        if not (rejection := admit(proposal, self.view, self.state, self.now())):
            self.stored |= {each.digest: each.content for each in proposal.inputs}
            self.log.record(*proposal.events)
        return rejection
