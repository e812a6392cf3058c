"""Plays the kubelets for the fleet benchmark, so that their work does not count as Joiner's. Nothing really runs."""

import asyncio
import random
from datetime import UTC, datetime

from services.cloud_gateway.simulated.kube_writes import STRATEGIC_PATCH, write
from shared.model.cluster import Node
from shared.model.meta import timestamp
from shared.model.pod_spec import Pod
from shared.runtime.kube import path_of

_BOOT_SECONDS, _POD_START_SECONDS = (2, 8), 2


class Kubelets:
    """Hand it each change that a watch reports. Its writes run in `tasks`."""

    def __init__(self, kube, tasks):
        self._kube, self._tasks, self._rng = kube, tasks, random.Random(0)
        self._asked_for = {}  # by pod UID
        self._writing = asyncio.Semaphore(32)

    def on_node(self, change, node):
        if change == "ADDED":
            path = path_of(Node, node["metadata"]["name"])
            self._tasks.create_task(self._report_ready(path, self._rng.uniform(*_BOOT_SECONDS)))

    def on_pod(self, change, pod):
        meta = pod["metadata"]
        step = "stop" if "deletionTimestamp" in meta else "start"
        if change == "DELETED" or "nodeName" not in pod["spec"] or self._asked_for.get(meta["uid"]) == step:
            return
        self._asked_for[meta["uid"]], path = step, path_of(Pod, f"{meta['namespace']}/{meta['name']}")
        if step == "stop":
            self._tasks.create_task(self._write("DELETE", path, {"gracePeriodSeconds": 0}))
        else:
            started = {"phase": "Running", "startTime": timestamp(datetime.now(UTC))}
            self._tasks.create_task(self._report_ready(path, _POD_START_SECONDS, **started))

    async def _report_ready(self, path, after_seconds, **status):
        await asyncio.sleep(after_seconds)
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp(datetime.now(UTC))}
        await self._write("PATCH", f"{path}/status", {"status": status | {"conditions": [ready]}}, STRATEGIC_PATCH)

    async def _write(self, *request):
        async with self._writing:
            await write(self._kube, *request)
