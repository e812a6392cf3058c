"""What the cluster's users do, and what goes wrong meanwhile."""

import asyncio
import itertools
import math
import random
from dataclasses import dataclass

from services.cloud_gateway.simulated import faults
from shared.events import types as ev
from shared.model import names
from tests.simulation import clock
from tests.simulation.api_server import merged
from tests.simulation.clock import HOUR, MINUTE
from tests.simulation.controllers import RUNS_FOR
from tests.simulation.objects import is_active, is_deleting, key_of, name_of
from tests.simulation.processes import SERVICES
from tests.simulation.scheduler import REQUIRED, is_open
from tests.support import manifests

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
REVISION = "simulation/revision"
FREEZE_EVERY, FREEZE_FOR = 6 * HOUR, HOUR
_PROTECTED = {names.DO_NOT_DISRUPT: "true"}
_REPLICAS = {"web": (2, 9), "api": (1, 5), "cache": (0, 3), "worker": (0, 10)}


@dataclass(frozen=True)
class PoolRules:
    cpu_limit: int
    budget: str
    frozen: tuple[str, ...] = ()  # reasons for which nothing may go in the first hour of every six

    def budgets(self):
        freeze = {"nodes": "0", "schedule": "0 */6 * * *", "duration": "1h", "reasons": list(self.frozen)}
        return [{"nodes": self.budget}, *([freeze] if self.frozen else [])]


class Story:
    def __init__(self, world, seed):
        self._world, self._server, self._random = world, world.server, random.Random(f"story {seed}")
        self._serial, self._stormy = itertools.count(1), True
        choice = self._random.choice
        frozen = choice((("Underutilized",), ("Underutilized", "Drifted"), ("Underutilized", "Drifted", "Empty")))
        self.rules = {
            "general": PoolRules(choice((32, 40, 64)), choice(("1", "2", "10%", "34%")), frozen),
            "batch": PoolRules(choice((8, 12)), choice(("1", "50%"))),
        }
        self.cap = choice(({}, {}, {"cpu": 44}, {"nodes": 12, "usdPerHour": 2}))
        world.event_listeners.append(self._on_event)

    def set_up(self):
        choice = self._random.choice
        ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
        self._create(manifests.node_class(nodeRegistrationDelay="40s") | ready)
        self._server.create("clusterpolicies", {"metadata": {"name": "default"}, "spec": {"cap": self.cap}})
        self._pool("general", [names.ON_DEMAND], choice(("9h", "14h", "30h")), weight=10)
        self._pool("batch", [names.SPOT, names.ON_DEMAND], "Never")
        general, batch = ({"nodeSelector": {names.NODEPOOL: name}} for name in self.rules)
        spread = {"maxSkew": 1, "topologyKey": names.ZONE, "whenUnsatisfiable": "DoNotSchedule", **_own("api")}
        apart = {"podAntiAffinity": {REQUIRED: [{"topologyKey": names.HOSTNAME, **_own("db")}]}}
        self._deployment("web", 4, cpu="900m", **general)
        self._deployment("api", 2, cpu="500m", memory="1500Mi", topologySpreadConstraints=[spread], **general)
        self._deployment("cache", 1, cpu="300m", memory="5Gi", **general)
        self._deployment("worker", 2, cpu="1500m", **batch)
        self._deployment("single", 1, cpu="250m")
        self._deployment("guarded", 1, cpu="250m", **general)
        self._deployment("legacy", 1, cpu="250m", strategy={"type": "Recreate"})
        self._create(manifests.deployment("db", 2, cpu="700m", affinity=apart, **general) | {"kind": "StatefulSet"})
        self._create(manifests.daemon_set("agent"))
        self._create(manifests.disruption_budget("web", maxUnavailable=1))
        self._create(manifests.disruption_budget("db", maxUnavailable=1))
        self._create(manifests.disruption_budget("guarded", minAvailable=1))

    async def unfold(self, duration, lull_seconds):
        """Things happen in bursts, so that they run into each other."""
        acts = {self._scale: 12, self._run_job: 4, self._edit_pool: 1.5}
        acts |= {self._delete_node: 0.5, self._add_daemon: 0.3, self._pause: 0.5}
        end = clock.seconds() + duration
        while clock.seconds() < end:
            for act in self._random.choices(list(acts), list(acts.values()), k=self._random.randint(1, 4)):
                act()
                if self._random.random() < 0.4:
                    self._strike(self._random)
                await asyncio.sleep(self._random.expovariate(1 / (2 * MINUTE)))
            await asyncio.sleep(min(self._random.uniform(0, 2 * lull_seconds), end - clock.seconds()))

    async def calm_down(self):
        """Faults stop, the load comes well under the limits, and nodes no longer expire."""
        self._stormy = False
        for process in self._world.processes.values():
            process.link.fuse = math.inf
        for app, (least, most) in _REPLICAS.items():
            self._set_replicas(app, self._random.randint(least, least + (most - least) // 3))
        self._server.patch("nodepools", "general", {"spec": {"template": {"spec": {"expireAfter": "Never"}}}})
        self._world.note("calm")
        while self._server.all("jobs") or any(is_active(pod) for pod in self._server.all("pods") if _is_guest(pod)):
            await asyncio.sleep(10 * MINUTE)

    def _create(self, manifest):
        kind = manifest["kind"].lower()
        self._server.create(f"{kind}es" if kind.endswith("s") else f"{kind}s", manifest)

    def _pool(self, name, capacity_types, expire_after, **spec):
        rules = self.rules[name]
        pool = manifests.node_pool(
            name,
            requirements=[manifests.requirement(names.CAPACITY_TYPE, *capacity_types)],
            consolidate_after=self._random.choice(("0s", "30s", "5m")),
            template={"expireAfter": expire_after},
            limits={"cpu": str(rules.cpu_limit)},
            **spec,
        )
        self._create(merged(pool, {"spec": {"disruption": {"budgets": rules.budgets()}}}))

    def _deployment(self, name, replicas, strategy=None, **template):
        rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}}
        spec = {"strategy": strategy or rolling}
        self._create(merged(manifests.deployment(name, replicas, **template), {"spec": spec}))

    def _scale(self):
        app = self._random.choice(list(_REPLICAS))
        self._set_replicas(app, self._random.randint(*_REPLICAS[app]))

    def _set_replicas(self, app, replicas):
        self._world.note("scale", f"{app} to {replicas}")
        self._server.patch("deployments", f"default/{app}", {"spec": {"replicas": replicas}})

    def _run_job(self):
        notes = self._random.choice(({}, _PROTECTED, _PROTECTED, {names.DO_NOT_DISRUPT: "yes"}))
        notes = notes | {RUNS_FOR: str(self._random.randint(5, 90) * MINUTE)}
        job = manifests.deployment(f"job{next(self._serial)}", cpu=self._random.choice("123"), annotations=notes)
        self._world.note("job", f"{name_of(job)} {notes}")
        self._create(job | {"apiVersion": "batch/v1", "kind": "Job"})

    def _edit_pool(self):
        pool, labels = self._random.choice(list(self.rules)), {REVISION: str(next(self._serial))}
        self._world.note("pool edit", pool)
        self._server.patch("nodepools", pool, {"spec": {"template": {"metadata": {"labels": labels}}}})

    def _pause(self):
        def set_brake(paused):
            self._world.note("paused" if paused else "resumed")
            self._server.patch("clusterpolicies", "default", {"spec": {"paused": paused}})

        set_brake(True)
        clock.later(self._random.uniform(MINUTE, HOUR), set_brake, False)

    def _add_daemon(self):
        if not self._server.get("daemonsets", "default/logs"):
            self._world.note("new daemon")
            self._create(manifests.daemon_set("logs", cpu="300m"))

    def _delete_node(self):
        if node := self._some_node(self._random):
            self._world.note("node deleted by hand", node)
            self._server.delete("nodes", node)

    def _some_node(self, chance):
        nodes, draw = [name_of(each) for each in self._server.all("nodes") if not is_deleting(each)], chance.random()
        return nodes[int(draw * len(nodes))] if nodes else None

    def _on_event(self, event):
        """A fault at a random time would mostly find the services idle, so faults follow their decisions."""
        chance = self._world.random
        if self._stormy and isinstance(event, ev.RemovalDecided | ev.RemovalStarted | ev.ClaimPlanned):
            if chance.random() < 0.2:
                clock.later(chance.choice((0, 0, 5, 40)) * chance.random(), self._strike, chance)
            if isinstance(event, ev.RemovalDecided) and chance.random() < 0.1:
                clock.later(0, self._land_guest, event.targets[0].node, chance)

    def _land_guest(self, node_name, chance):
        """A pod that must not be moved gets there just before the taint."""
        if (node := self._server.get("nodes", node_name)) and is_open(node):
            notes = chance.choice((_PROTECTED, {SAFE_TO_EVICT: "false"})) | {RUNS_FOR: str(20 * MINUTE)}
            pod = manifests.pod(f"guest{next(self._serial)}", cpu="0", memory="0", annotations=notes)
            self._world.note("guest", f"{key_of(pod)} on {node_name}")
            self._create(merged(pod, {"spec": {"nodeName": node_name}, "status": {"phase": "Pending"}}))

    def _strike(self, chance):
        if not self._stormy:
            return
        world, process = self._world, self._world.processes[chance.choice([*SERVICES, "disruption"])]
        fault, duration = chance.choices(*zip(*_FAULTS.items(), strict=True))[0], chance.choice((8, 40, 200))
        world.note(f"fault: {fault}", f"{process.name} {duration} s")
        match fault:
            case "crash at a write":
                process.link.fuse = chance.randint(1, 14)
            case "crash":
                process.link.crashed.set()
            case "stale view" if process.feed:
                process.feed.cut_off(duration)
            case "watcher outage":
                for feed in world.watcher.feeds:
                    feed.cut_off(duration)
            case "shortage":
                self._trouble_cloud(faults.SOLD_OUT, chance.choice(("*", "c*", "*/a", "*/*/spot")), 5 * duration)
            case "launch errors":
                self._trouble_cloud(faults.LAUNCH_ERROR, "internal error", duration)
            case "nodes never join":
                self._trouble_cloud(faults.NEVER_JOIN, "true", 3 * duration)
            case "power loss" if node := self._some_node(chance):
                self._server.patch("nodes", node, {"metadata": {"annotations": {faults.POWER_LOSS: "true"}}})
            case "slow" | "lossy" | "gateway outage":
                world.weather.start(fault, duration)
            case "log outage":
                world.weather.start(fault, duration)
                for each in world.processes.values():
                    if each.database:
                        each.database.wake()

    def _trouble_cloud(self, annotation, value, duration):
        def annotate(value):
            self._server.patch("kwoknodeclasses", "default", {"metadata": {"annotations": {annotation: value}}})

        annotate(value)
        clock.later(duration, annotate, None)


_FAULTS = {
    "crash at a write": 8,
    "crash": 2,
    "stale view": 2,
    "watcher outage": 1,
    "slow": 3,
    "lossy": 3,
    "log outage": 2,
    "gateway outage": 1,
    "shortage": 2,
    "launch errors": 1,
    "nodes never join": 1,
    "power loss": 0.5,
}


def _own(app):
    return {"labelSelector": {"matchLabels": {"app": app}}}


def _is_guest(pod):
    return name_of(pod).startswith("guest")
