"""Plays the device drivers of simulated machines: once a Node is Ready, they publish what the catalog promised."""

from collections.abc import Iterator, Sequence
from http import HTTPStatus

from services.cloud_gateway.simulated.kube_writes import write
from services.cloud_gateway.simulated.store import MachineStore
from shared.model.catalog import Catalog
from shared.model.cluster import Node
from shared.model.devices import Device
from shared.model.dra import ResourceSlice
from shared.model.meta import Json
from shared.model.view import ClusterView
from shared.runtime.kube import Kube, path_of
from shared.runtime.work_queue import WorkQueue

_DEVICES_PER_SLICE = 128  # Kubernetes' limit


class DeviceDrivers:
    def __init__(self, catalog: Catalog, store: MachineStore, kube: Kube, view: ClusterView) -> None:
        self._devices = {each.name: each.devices for each in catalog.types if each.devices}
        self._store, self._kube, self._view = store, kube, view
        self._queue = WorkQueue("simulated-device-drivers", self._reconcile, workers=4)
        self._published: set[str] = set()

    async def run(self) -> None:
        self._view.observe(Node, lambda node: self._queue.add(node.name))
        await self._queue.run()

    async def _reconcile(self, name: str) -> None:
        node, machine = self._view.get(Node, name), self._store.named(name)
        if not (node and machine):
            self._published.discard(name)
        elif node.ready and name not in self._published:
            for each in _slices(node, self._devices.get(machine.instance.purchase.instance_type, ())):
                await write(self._kube, "POST", path_of(ResourceSlice), each, unless=HTTPStatus.CONFLICT)
            self._published.add(name)


def _slices(node: Node, devices: Sequence[Device]) -> Iterator[Json]:
    """The Node owns them, so Kubernetes deletes them with it."""
    owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
    for driver in sorted({each.driver for each in devices}):
        listed = [_listed(index, each) for index, each in enumerate(devices) if each.driver == driver]
        starts = range(0, len(listed), _DEVICES_PER_SLICE)
        for start in starts:
            yield {
                "metadata": {"name": f"{node.name}-{driver}-{start}", "ownerReferences": [owner]},
                "spec": {
                    "driver": driver,
                    "nodeName": node.name,
                    "pool": {"name": node.name, "generation": 1, "resourceSliceCount": len(starts)},
                    "devices": listed[start : start + _DEVICES_PER_SLICE],
                },
            }


def _listed(index: int, device: Device) -> Json:
    capacity = {name: {"value": amount} for name, amount in device.capacity}
    return {"name": f"device-{index}", "attributes": dict(device.attributes), "capacity": capacity}
