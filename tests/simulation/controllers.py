"""What kube-controller-manager and the kubelets do, in small. All of it runs a moment after any change."""

import math

from shared.model.meta import timestamp
from tests.simulation import clock, pdbs, scheduler
from tests.simulation.api_server import merged
from tests.simulation.objects import (
    annotations_of,
    app_of,
    controller_of,
    is_active,
    is_deleting,
    is_serving,
    is_true,
    key_of,
    name_of,
    node_of,
    selects,
    uid_of,
)

RUNS_FOR = "simulation/runs-for-seconds"
HASH = "pod-template-hash"
ON_CORDONED = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}


class Controllers:
    def __init__(self, server, random):
        self._server, self._random = server, random
        self._due = False
        self.quotas = {}  # by app: the most pods that it may have
        self.is_broken = lambda node: False  # pods on such a node never become Ready
        server.watchers.append(self._on_change)

    def _on_change(self, plural, old, new):
        if plural == "pods" and new and node_of(new):
            if not (old and node_of(old)):
                clock.later(self._random.uniform(0.5, 3), self._as_kubelet, self._start, new)
            if is_deleting(new) and not is_deleting(old):
                clock.later(self._random.uniform(0.5, 15), self._as_kubelet, self._stop, new)
        if not self._due and plural not in ("nodeclaims", "nodepools", "leases"):
            self._due = True
            clock.later(self._random.uniform(0.02, 0.8), self._reconcile)

    def _reconcile(self):
        server = self._server
        for plural, reconcile in (
            ("pods", self._follow_node),
            ("deployments", self._deployment),
            ("replicasets", self._replica_set),
            ("statefulsets", self._stateful_set),
            ("daemonsets", self._daemon_set),
            ("jobs", self._job),
            ("poddisruptionbudgets", self._budget),
        ):
            for each in server.all(plural):
                reconcile(each)
        self._due = False
        scheduler.schedule(server, self._random)

    def _follow_node(self, pod):
        node = self._server.get("nodes", node_of(pod))
        if node_of(pod) and not node:
            self._server.delete("pods", key_of(pod), grace_seconds=0)
        elif node and is_true(pod, "Ready") and not is_true(node, "Ready"):
            self._set_status(pod, ready=False)

    def _deployment(self, deployment):
        spec, hashed = deployment["spec"], {HASH: "5d8f"}
        name = f"{name_of(deployment)}-{hashed[HASH]}"
        if self._server.get("replicasets", f"default/{name}"):
            self._server.patch("replicasets", f"default/{name}", {"spec": {"replicas": spec["replicas"]}})
            return
        template = merged(spec["template"], {"metadata": {"labels": hashed}})
        selector = merged(spec["selector"], {"matchLabels": hashed})
        metadata = {"name": name, "namespace": "default", "ownerReferences": [_reference(deployment)]}
        self._server.create(
            "replicasets",
            {
                "apiVersion": "apps/v1",
                "kind": "ReplicaSet",
                "metadata": metadata | {"labels": template["metadata"]["labels"]},
                "spec": {"replicas": spec["replicas"], "selector": selector, "template": template},
            },
        )

    def _replica_set(self, owner):
        """It lets go of pods that no longer match, and adopts those that do."""
        for pod in filter(is_active, self._server.all("pods")):
            matches, controller = selects(owner["spec"]["selector"], pod), controller_of(pod).get("uid")
            if controller == (None if matches else uid_of(owner)):
                others = [each for each in pod["metadata"].get("ownerReferences", ()) if each["uid"] != uid_of(owner)]
                references = [*others, _reference(owner)] if matches else others
                self._server.patch("pods", key_of(pod), {"metadata": {"ownerReferences": references}})
        pods = sorted(filter(is_active, self._pods_of(owner)), key=lambda pod: (not is_serving(pod), not node_of(pod)))
        for pod in pods[owner["spec"]["replicas"] :]:
            self._server.delete("pods", key_of(pod))
        for _ in range(owner["spec"]["replicas"] - len(pods)):
            self._create_pod(owner)

    def _stateful_set(self, owner):
        for name in (f"{name_of(owner)}-{ordinal}" for ordinal in range(owner["spec"]["replicas"])):
            if not (pod := self._server.get("pods", f"default/{name}")):
                self._create_pod(owner, name)
            if not (pod and is_serving(pod)):
                return

    def _daemon_set(self, owner):
        served = {scheduler.pinned_to(pod) for pod in self._pods_of(owner)}
        nodes = {name_of(node): node for node in self._server.all("nodes")}
        for name, node in nodes.items():
            if name not in served and scheduler.is_open(node):
                self._create_pod(owner, spec=scheduler.pin_to(name) | {"tolerations": [ON_CORDONED]})
        for pod in self._pods_of(owner):
            if scheduler.pinned_to(pod) not in nodes:
                self._server.delete("pods", key_of(pod))

    def _job(self, owner):
        pods = self._pods_of(owner)
        if any(pod["status"]["phase"] == "Succeeded" for pod in pods):
            self._server.delete("jobs", key_of(owner))
        elif not any(map(is_active, pods)):
            self._create_pod(owner)

    def _budget(self, budget):
        self._server.patch("poddisruptionbudgets", key_of(budget), {"status": pdbs.status_of(self._server, budget)})

    def _pods_of(self, owner):
        return [pod for pod in self._server.all("pods") if controller_of(pod).get("uid") == uid_of(owner)]

    def _create_pod(self, owner, name=None, spec=None):
        app = app_of(owner["spec"]["template"])
        if sum(app_of(pod) == app for pod in self._server.all("pods")) >= self.quotas.get(app, math.inf):
            return
        name = name or f"{name_of(owner)}-{self._random.getrandbits(24):06x}"
        metadata = {"name": name, "namespace": "default", "ownerReferences": [_reference(owner)]}
        own = {"metadata": metadata, "spec": spec or {}, "status": {"phase": "Pending"}}
        self._server.create("pods", merged(owner["spec"]["template"], own))

    def _as_kubelet(self, act, known):
        pod, node = self._server.get("pods", key_of(known)), self._server.get("nodes", node_of(known))
        if pod and uid_of(pod) == uid_of(known) and node and is_true(node, "Ready"):
            act(pod)

    def _start(self, pod):
        self._set_status(pod, ready=False, phase="Running", startTime=timestamp(clock.now()))
        clock.later(self._random.uniform(0, 20), self._as_kubelet, self._pass_probe, pod)
        if lifetime := annotations_of(pod).get(RUNS_FOR):
            clock.later(float(lifetime), self._as_kubelet, self._finish, pod)

    def _pass_probe(self, pod):
        self._set_status(pod, ready=is_active(pod) and not self.is_broken(self._server.get("nodes", node_of(pod))))

    def _finish(self, pod):
        self._set_status(pod, ready=False, phase="Succeeded")

    def _stop(self, pod):
        self._server.delete("pods", key_of(pod), grace_seconds=0)

    def _set_status(self, pod, ready, **fields):
        conditions = [
            {"type": "PodScheduled", "status": "True"},
            {"type": "Ready", "status": str(ready), "lastTransitionTime": timestamp(clock.now())},
        ]
        self._server.patch("pods", key_of(pod), {"status": {"conditions": conditions, **fields}})


def _reference(owner):
    identity = {"name": name_of(owner), "uid": uid_of(owner), "controller": True}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity}
