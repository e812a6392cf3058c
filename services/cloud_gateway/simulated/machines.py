"""The life of each simulated machine: it joins as a Node, boots, beats, and stops."""

from collections.abc import Callable
from datetime import datetime, timedelta
from http import HTTPStatus

import structlog

from services.cloud_gateway.simulated import faults
from services.cloud_gateway.simulated.adoption import adopt_nodes
from services.cloud_gateway.simulated.kube_writes import STRATEGIC_PATCH, write
from services.cloud_gateway.simulated.store import MachineStore, SimulatedMachine
from shared.model.cluster import Node
from shared.model.conditions import READY
from shared.model.durations import parse_duration
from shared.model.meta import Json, timestamp
from shared.model.quantities import Quantities, Resources, format_resources
from shared.model.repair import ACCELERATORS_READY
from shared.model.taints import UNREGISTERED
from shared.model.view import ClusterView
from shared.runtime.kube import MERGE_PATCH, Kube, path_of
from shared.runtime.work_queue import WorkQueue

_HEARTBEAT = timedelta(seconds=15)
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
_BOOTING = "KubeletBooting"
_RECOVERABLE = (_BOOTING, "NodeStatusUnknown", "NodeStatusNeverUpdated")  # any other was set by hand, and stands

logger = structlog.get_logger()


class Machines:
    def __init__(
        self, store: MachineStore, kube: Kube, view: ClusterView, now: Callable[[], datetime], external_kubelet: bool
    ) -> None:
        self._store, self._kube, self._view, self._now = store, kube, view, now
        self._external_kubelet = external_kubelet
        self._queue = WorkQueue("simulated-machines", self._reconcile, workers=16)
        self._beat_at: dict[str, datetime] = {}

    async def run(self) -> None:
        self._store.on_change = self._queue.add
        adopt_nodes(self._store, self._view, self._now)
        self._view.observe(Node, lambda node: self._queue.add(node.name))
        for machine in self._store.all():
            self._queue.add(machine.node_name)
        await self._queue.run()

    async def _reconcile(self, name: str) -> float | None:
        if not (machine := self._store.named(name)):
            return None
        node, now = self._view.get(Node, name), self._now()
        if node:
            machine = self._apply_faults(machine, node)
        if any(end and end <= now for end in (machine.stops_at, machine.reclaim_at)):
            await self._stop(machine)
            return None
        if not machine.joined and machine.joins_at and machine.joins_at <= now:
            await write(self._kube, "POST", path_of(Node), self._node(machine), unless=HTTPStatus.CONFLICT)
            machine = self._store.update(machine, joined=True)
        elif node and machine.boots and node.status.node_info.boot_id != machine.boots[-1]:
            await self._boot_again(node, machine.boots[-1])
        elif node and not self._external_kubelet:
            await self._report_in(machine, node)

        upcoming = [machine.joins_at, machine.ready_at, machine.stops_at, machine.reclaim_at, self._beat_at.get(name)]
        return min(((each - now).total_seconds() for each in upcoming if each and each > now), default=None)

    def _apply_faults(self, machine: SimulatedMachine, node: Node) -> SimulatedMachine:
        if node.annotations.get(faults.POWER_LOSS) == "true" and not machine.stops_at:
            return self._store.update(machine, stops_at=self._now())
        if (notice := node.annotations.get(faults.INTERRUPTION)) and not machine.reclaim_at:
            try:
                return self._store.update(machine, reclaim_at=self._now() + parse_duration(notice))
            except ValueError as error:
                logger.error("ignoring an annotation", node=node.name, annotation=faults.INTERRUPTION, error=str(error))
        return machine

    async def _stop(self, machine: SimulatedMachine) -> None:
        """Also plays the cloud's controller manager, which deletes the Node of a machine that has gone."""
        node = await self._kube.get(Node, machine.node_name)
        if node and not self._external_kubelet:
            await self._set_ready(node.name, "False", "MachineStopped")
        if node and not node.deleting and node.annotations.get(faults.POWER_LOSS) != "true":
            await write(self._kube, "DELETE", path_of(Node, node.name), {"preconditions": {"uid": node.uid}})
        self._store.remove(machine)
        self._beat_at.pop(machine.node_name, None)

    async def _boot_again(self, node: Node, boot_id: str) -> None:
        """It resets the accelerators, which clears their fault."""
        mended = self._ready_condition("True", "Rebooted") | {"type": ACCELERATORS_READY}
        booting = [] if self._external_kubelet else [self._ready_condition("False", _BOOTING)]
        patch = {"status": {"nodeInfo": {"bootID": boot_id}, "conditions": [*booting, mended]}}
        await write(self._kube, "PATCH", f"{path_of(Node, node.name)}/status", patch, STRATEGIC_PATCH)

    async def _report_in(self, machine: SimulatedMachine, node: Node) -> None:
        now, ready = self._now(), node.status.condition(READY)
        if machine.ready_at <= now and (ready is None or ready.reason in _RECOVERABLE):
            await self._set_ready(node.name, "True", "KubeletReady")
        if self._beat_at.setdefault(node.name, now + _HEARTBEAT) > now:
            return
        renewal = {"spec": {"holderIdentity": node.name, "renewTime": now.strftime("%Y-%m-%dT%H:%M:%S.%fZ")}}
        if not await write(self._kube, "PATCH", f"{_LEASES}/{node.name}", renewal, MERGE_PATCH):
            owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
            lease = {"metadata": {"name": node.name, "ownerReferences": [owner]}, **renewal}
            await write(self._kube, "POST", _LEASES, lease, unless=HTTPStatus.CONFLICT)
        self._beat_at[node.name] = now + _HEARTBEAT

    async def _set_ready(self, name: str, status: str, reason: str) -> None:
        patch = {"status": {"conditions": [self._ready_condition(status, reason)]}}
        await write(self._kube, "PATCH", f"{path_of(Node, name)}/status", patch, STRATEGIC_PATCH)

    def _ready_condition(self, status: str, reason: str) -> Json:
        now = timestamp(self._now())
        return {"type": READY, "status": status, "reason": reason, "lastHeartbeatTime": now, "lastTransitionTime": now}

    def _node(self, machine: SimulatedMachine) -> Json:
        def reported(listed: Resources) -> Quantities:
            return format_resources({name: max(0, listed[name] - machine.shortfall.get(name, 0)) for name in listed})

        instance = machine.instance
        status: Json = {
            "capacity": reported(instance.capacity),
            "allocatable": reported(instance.allocatable),
            "phase": "Pending",
        }
        if not self._external_kubelet:
            state = ("True", "KubeletReady") if machine.ready_at <= self._now() else ("False", _BOOTING)
            status |= {"phase": "Running", "conditions": [self._ready_condition(*state)]}
        return {
            "metadata": {"name": machine.node_name, "labels": instance.labels, "annotations": instance.annotations},
            "spec": {"providerID": instance.provider_id, "taints": [UNREGISTERED]},
            "status": status,
        }
