"""Rounds of faults under moving load. A round is a storm, the loss of every leader, and the loss of stores."""

import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from services.cli.stack.probes import answers_ok
from tests.faults.replicated import LEADERS, replicas_of
from tests.faults.storm import Storm, forecast
from tests.faults.witness import AWAY, BUDGET, LIMIT_CPU, MIN_AVAILABLE, Witness
from tests.support.autoscaling import PODS_PER_NODE, Team, instance_owners, nothing_is_left
from tests.support.manifests import disruption_budget, pod
from tests.support.waiting import eventually

LOSSES = ("wipe NATS", "restore Postgres", "wipe Postgres")
_MOST_PODS = LIMIT_CPU // 2 * PODS_PER_NODE
_PATIENCE = 240


class FaultRun:
    def __init__(self, stack, seed, lease_seconds):
        self._stack, self._seed, self._lease_seconds = stack, seed, lease_seconds
        self._dice, self._began = random.Random(seed), time.monotonic()
        self._over, self._calm = threading.Event(), threading.Event()
        self.faults, self.takeovers, self.recoveries = 0, defaultdict(list), defaultdict(list)

        self._steady = Team(stack, "steady").scale(PODS_PER_NODE)
        self._rolling = Team(stack, "rolling", budget=str(BUDGET)).scale(MIN_AVAILABLE + 1)
        self._moving = Team(stack, "moving", budget=str(BUDGET), limits={"cpu": str(LIMIT_CPU)})
        self._moving.set_disruption(consolidationPolicy="WhenEmpty")
        self._moving.scale(_MOST_PODS + PODS_PER_NODE)
        stack.kube.apply(disruption_budget("rolling", minAvailable=MIN_AVAILABLE))
        self._steady.wait_until_running(PODS_PER_NODE)
        self._rolling.wait_until_running(MIN_AVAILABLE + 1)
        self.witness = Witness(stack, self._over)
        self._storm = Storm(stack, self.witness, (self._moving, self._rolling), self.say)

    def say(self, text):
        print(f"{time.strftime('%X')} {time.monotonic() - self._began:6.1f} {text}", flush=True)

    @contextmanager
    def under_load(self):
        """Afterwards every pod must be served, and nothing may be left once they have gone."""
        witness = self.witness
        with ThreadPoolExecutor(4) as threads:
            jobs = [threads.submit(each) for each in (witness.follow_claims, witness.follow_pods, witness.follow_log)]
            load = threads.submit(self._move_load)
            try:
                yield
                self._calm.set()
                load.result()
                self._serve_all()
            finally:
                self._calm.set()
                self._over.set()
        for job in jobs:
            job.result()
        for name in self._stack.kube.names("Deployment"):
            self._stack.kube.scale(name, 0)
        for team in (self._moving, self._rolling):
            team.set_disruption(budgets=[{"nodes": "100%"}])
        eventually(lambda: nothing_is_left(self._stack), timeout=_PATIENCE, poll_s=0.5)
        witness.audit_log()
        self.say("nothing is left")

    def storm(self, extra=0):
        faults = forecast(self._dice, extra, self._lease_seconds)
        self._storm.blow(faults)
        self.faults += len(faults)

    def lose_leaders(self):
        """All at once. A takeover ends when the standby has started its work and is ready."""
        stack = self._stack
        stack.wait_until_whole()
        for service in LEADERS:
            eventually(lambda service=service: sum(map(stack.leads, replicas_of(service))) == 1)
        pairs = [(*stack.leader_first(service), self._dice.choice(("kill", "freeze"))) for service in LEADERS]
        with ThreadPoolExecutor(len(pairs)) as threads:
            list(threads.map(lambda pair: self._hand_over(*pair), pairs))
        self.faults += len(pairs)

    def _hand_over(self, old, new, verb):
        stack = self._stack

        def starts():
            return stack.log(new).count('"started"')

        before, pid, port = starts(), stack.process(old).pid, stack.process(new).command.ports["health"]
        began = time.monotonic()
        if verb == "kill":
            stack.kill(old, keep_down=True)
        else:
            stack.freeze(old)
        eventually(lambda: starts() > before and answers_ok(port, "/readyz"), _PATIENCE, f"{new} did not take over")
        self.takeovers[verb].append(seconds := time.monotonic() - began)
        self.say(f"{verb} {old}: {new} took over in {seconds:.1f} s")
        stack.thaw(old)
        stack.process(old).start()
        eventually(lambda: stack.process(old).pid != pid, message=f"{old} did not step down")

    def lose_store(self, loss):
        """Recovery runs from the store's return until a new pod runs on a new node."""
        stack, witness = self._stack, self.witness
        probe = Team(stack, f"probe-{self.faults}")
        if loss == "wipe NATS":
            stack.nats.wipe()
        else:
            with witness.log_lock:
                witness.audit_log()
                stack.replace_postgres(from_backup=loss == "restore Postgres")
                witness.committed = list(self._storm.backed_up) if loss == "restore Postgres" else []
        began = time.monotonic()
        self.say(loss)
        # A bare pod: after the API server's outages, the controller manager may take a minute to make one.
        stack.kube.apply(pod(probe.name, nodeSelector=probe.selector))
        eventually(probe.running, _PATIENCE, f"no scaling after {loss}", poll_s=0.25)
        self.recoveries[loss].append(seconds := time.monotonic() - began)
        self.say(f"scaling again {seconds:.1f} s after {loss}")
        stack.kube.delete("Pod", probe.name)
        self.faults += 1

    def _move_load(self):
        dice, step = random.Random(self._seed), 0
        while not self._calm.wait(dice.uniform(0.3, 1.2) * self._lease_seconds):
            pods, step = dice.choice((0, 2, 5, 8, _MOST_PODS + PODS_PER_NODE)), step + 1
            with suppress(*AWAY):
                self._moving.scale(pods)
                drift = {"template": {"metadata": {"labels": {"release": str(step // 5)}}}}
                self._stack.kube.patch("NodePool", "rolling", {"spec": drift})

    def _serve_all(self):
        kube = self._stack.kube
        self._moving.scale(_MOST_PODS)

        def all_is_in_order():
            assert len(self._moving.running()) == _MOST_PODS
            assert len(kube.running_pods()) == len(kube.list("Pod")) == _MOST_PODS + PODS_PER_NODE + MIN_AVAILABLE + 1
            claims, nodes = kube.list("NodeClaim"), kube.list("Node")
            assert instance_owners(self._stack) == sorted(each["metadata"]["uid"] for each in claims)
            assert {each.get("status", {}).get("providerID") for each in claims} == {
                each["spec"]["providerID"] for each in nodes
            }
            return True

        eventually(all_is_in_order, _PATIENCE, poll_s=0.5)
        self.say("every pod is served")
