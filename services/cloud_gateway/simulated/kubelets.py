"""Starts and stops the pods that are bound to simulated machines. Nothing really runs."""

from collections.abc import Callable
from datetime import datetime

from services.cloud_gateway.simulated import faults
from services.cloud_gateway.simulated.kube_writes import STRATEGIC_PATCH, write
from services.cloud_gateway.simulated.store import MachineStore
from shared.model.cluster import Node
from shared.model.meta import Json, timestamp
from shared.model.pod_spec import Pod
from shared.model.pods import PodRecord
from shared.model.view import ClusterView
from shared.runtime.kube import Kube, path_of
from shared.runtime.work_queue import WorkQueue

_POD_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready")


class Kubelets:
    def __init__(self, store: MachineStore, kube: Kube, view: ClusterView, now: Callable[[], datetime]) -> None:
        self._store, self._kube, self._view, self._now = store, kube, view, now
        self._queue = WorkQueue("simulated-pods", self._reconcile, workers=16)

    async def run(self) -> None:
        self._view.observe(PodRecord, self._on_pod)
        self._view.on_change(Node, self._on_node)
        await self._queue.run()

    def _on_pod(self, pod: PodRecord) -> None:
        if self._store.named(pod.node_name):
            self._queue.add(pod.key)

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if new and new.ready and not (old and old.ready):
            for pod in self._view.pods_on(new.name):
                self._on_pod(pod)

    async def _reconcile(self, key: str) -> float | None:
        pod = self._view.get(PodRecord, key)
        if not (pod and self._store.named(pod.node_name)):
            return None
        if pod.deletion_deadline:
            seconds_left = (pod.deletion_deadline - self._now()).total_seconds()
            if (pod.annotations or {}).get(faults.SLOW_STOP) == "true" and seconds_left > 0:
                return seconds_left
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}}
            await write(self._kube, "DELETE", path_of(Pod, key), options)
        elif pod.phase == "Pending" and (node := self._view.get(Node, pod.node_name)) and node.ready:
            live = await self._kube.get(Pod, key)  # for the names of its containers
            if live and live.uid == pod.uid and live.status.phase == "Pending":
                patch = {"metadata": {"uid": pod.uid}, "status": self._running(live)}
                await write(self._kube, "PATCH", f"{path_of(Pod, key)}/status", patch, STRATEGIC_PATCH)
        return None

    def _running(self, pod: Pod) -> Json:
        now = timestamp(self._now())
        return {
            "phase": "Running",
            "startTime": now,
            "conditions": [{"type": each, "status": "True", "lastTransitionTime": now} for each in _POD_CONDITIONS],
            "containerStatuses": [
                {"name": each.name, "ready": True, "started": True, "state": {"running": {"startedAt": now}}}
                for each in pod.spec.containers
            ],
        }
