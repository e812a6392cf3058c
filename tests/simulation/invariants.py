"""What must hold at every step. It is judged on the world's own state, never on a service's view."""

import math
from collections import defaultdict

from services.cloud_gateway.simulated.faults import POWER_LOSS
from shared.events import types as ev
from shared.model import names
from tests.simulation import clock, pdbs
from tests.simulation.objects import (
    annotations_of,
    app_of,
    controller_of,
    is_active,
    is_daemon,
    is_deleting,
    is_serving,
    is_true,
    key_of,
    name_of,
    node_of,
    pool_of,
    uid_of,
)
from tests.simulation.story import FREEZE_EVERY, FREEZE_FOR, SAFE_TO_EVICT

# What others did this recently, a service may not have heard of when it sent its request.
_NEWS_SECONDS = 20


class Invariants:
    def __init__(self, world, rules, cap):
        self._world, self._server, self._rules, self._cap = world, world.server, rules, cap
        self._paused_since = math.inf
        self._launched = set()  # claim UIDs
        self._reasons = {}  # by claim: why disruption chose it last
        self._removed = {}  # by claim: why disruption deleted it
        self._down_since = {}  # by claim, if it is deleted or its Node is not Ready
        self._counted_until = defaultdict(dict)  # by pool and claim: until when it counts for a budget's percentage
        self._hurt_at = defaultdict(lambda: -math.inf)  # by app: when it last lost a ready pod, not through us
        world.server.watchers.append(self._on_change)
        world.event_listeners.append(self._on_event)
        world.cloud.store.on_launch, world.cloud.store.on_terminate = self._on_launch, self._on_terminate

    def _require(self, holds, complaint):
        if not holds:
            self._world.fail(complaint)

    def _on_event(self, event):
        if isinstance(event, ev.RemovalDecided):
            self._reasons |= dict.fromkeys((each.claim for each in event.targets), event.reason)

        elif isinstance(event, ev.ClaimDeleting) and event.reason == "scaled_down":
            self._reasons[event.claim] = event.reason

    def _on_change(self, plural, old, new):
        if plural == "pods" and old:
            self._on_pod(old, new)
        elif plural == "nodeclaims" and old:
            self._on_claim(old, new)
        elif plural == "nodes" and old and is_true(old, "Ready") and not (new and is_true(new, "Ready")):
            if claim := self._claim_on(name_of(old)):
                self._down_since.setdefault(name_of(claim), clock.seconds())
        elif plural == "clusterpolicies":
            self._paused_since = clock.seconds() if new["spec"].get("paused") else math.inf
        elif plural in ("deployments", "replicasets", "statefulsets"):
            self._require(not self._server.actor, f"{self._server.actor} edited {key_of(old or new)}")

    def _on_claim(self, old, new):
        name, counted = name_of(old), self._counted_until[pool_of(old)]
        if new and is_true(new, "Initialized") and not is_true(new, "InstanceTerminating"):
            counted[name] = math.inf
        elif counted.get(name) == math.inf:
            counted[name] = clock.seconds()
        if new and is_deleting(new) and not is_deleting(old):
            self._down_since.setdefault(name, clock.seconds())
            if self._server.actor == "disruption" and is_true(new, "Initialized"):
                self._removed[name] = reason = self._reasons.get(name)
                self._require(reason, f"{name} was removed without a decision")
                self._require(clock.seconds() < self._paused_since + _NEWS_SECONDS, f"{name} was removed in a pause")
                if reason == "scaled_down":  # asked for, so neither budgets nor protections hold it back
                    return
                self._check_budget(name, pool_of(new), reason)
                for pod in self._workers_on(new["status"]["nodeName"]):
                    self._require(reason != "Empty", f"{name} was removed as empty under {key_of(pod)}")
                    self._check_protection(pod, reason, f"{name} was removed under")

    def _check_budget(self, name, pool, reason):
        rules, known = self._rules[pool], clock.seconds() - _NEWS_SECONDS
        counted = self._counted_until[pool]
        size = sum(until > known for until in counted.values())
        allowed = math.ceil(int(rules.budget[:-1]) * size / 100) if rules.budget.endswith("%") else int(rules.budget)
        if reason in rules.frozen and _NEWS_SECONDS < clock.seconds() % FREEZE_EVERY < FREEZE_FOR:
            allowed = 0
        down = [
            each
            for each, until in counted.items()
            if until == math.inf and (each in self._removed or self._down_since.get(each, math.inf) < known)
        ]
        self._require(len(down) <= allowed, f"budget broken: {name} went as {reason}, with {down} over {allowed}")

    def _check_protection(self, pod, reason, what):
        notes = annotations_of(pod)
        precious = controller_of(pod).get("kind") == "Job" or notes.get(SAFE_TO_EVICT) == "false"
        protected = names.DO_NOT_DISRUPT in notes or (precious and reason == "Underutilized")
        self._require(not protected, f"{what} protected pod {key_of(pod)}")

    def _on_pod(self, old, new):
        stopped_serving = is_serving(old) and not (new and is_serving(new))
        if not self._server.actor:
            if stopped_serving:
                self._hurt_at[app_of(old)] = clock.seconds()
            return
        if not is_active(old) or (new and is_active(new)):
            self._world.note("pod patched", f"{key_of(old)} {annotations_of(new or old)}")
            return
        self._world.note("eviction", f"{key_of(old)} from {node_of(old)}")
        claim = self._claim_on(node_of(old))
        self._check_protection(old, claim and self._removed.get(name_of(claim)), "evicted")
        if not stopped_serving:
            return
        for budget in pdbs.covering(self._server, old):
            status = pdbs.status_of(self._server, budget)
            self._require(status["currentHealthy"] >= status["desiredHealthy"], f"PDB {key_of(budget)} broken")
        app = app_of(old)
        deployment = self._server.get("deployments", f"default/{app}")
        if deployment and deployment["spec"]["replicas"] and deployment["spec"]["strategy"]["type"] != "Recreate":
            left = any(is_serving(pod) for pod in self._server.all("pods") if app_of(pod) == app)
            unlucky = self._hurt_at[app] > clock.seconds() - _NEWS_SECONDS
            self._require(left or unlucky, f"outage: {key_of(old)} was the last ready pod of {app}")

    def _on_launch(self, machine):
        self._require(machine.claim_uid not in self._launched, f"claim {machine.claim_uid} got a second instance")
        self._launched.add(machine.claim_uid)
        pool = machine.instance.labels[names.NODEPOOL]
        staying = {uid_of(each) for each in self._server.all("nodeclaims") if self._stays(each, pool)}
        machines = (machine, *self._world.cloud.store.all())
        cpu = sum(each.instance.capacity["cpu"] for each in machines if each.claim_uid in staying) / 1000
        self._require(cpu <= self._rules[pool].cpu_limit, f"limit broken: {pool} has {cpu} CPUs")
        totals = {
            "nodes": len(machines),
            "cpu": sum(each.instance.capacity["cpu"] for each in machines) / 1000,
            "usdPerHour": round(sum(each.instance.purchase.usd_per_hour for each in machines), 6),
        }
        self._require(all(totals[name] <= most for name, most in self._cap.items()), f"cap broken: {totals}")

    def _on_terminate(self, machine):
        node = self._server.get("nodes", machine.node_name)
        if node and POWER_LOSS not in annotations_of(node):
            pods = [key_of(pod) for pod in self._workers_on(machine.node_name)]
            self._require(not pods, f"{machine.node_name} was terminated under {pods}")

    def _stays(self, claim, pool):
        node = self._server.get("nodes", claim.get("status", {}).get("nodeName"))
        return pool_of(claim) == pool and not (is_deleting(claim) or (node and is_deleting(node)))

    def _workers_on(self, node_name):
        pods = self._server.all("pods")
        return [pod for pod in pods if node_of(pod) == node_name and is_active(pod) and not is_daemon(pod)]

    def _claim_on(self, node_name):
        claims = self._server.all("nodeclaims")
        return next((each for each in claims if each.get("status", {}).get("nodeName") == node_name), None)
