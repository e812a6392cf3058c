"""The node debug log: a plain line whenever one of a pool's nodes comes, goes, or changes in a way that matters."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from typing import NoReturn, TextIO

import msgspec

from shared.model import names
from shared.model.cluster import Node
from shared.model.conditions import READY
from shared.model.meta import timestamp
from shared.model.view import Fact
from shared.runtime.kube import Kube, KubeError


class NodeLog:
    def __init__(self, kube: Kube, now: Callable[[], datetime], output: TextIO) -> None:
        self._kube, self._now, self._output = kube, now, output
        self._changes: asyncio.Queue[tuple[str, Fact | None]] = asyncio.Queue()
        self._printed: dict[str, tuple[str, str, str]] = {}  # UID -> name, state and taints

    def on_change(self, uid: str, node: Fact | None) -> None:
        self._changes.put_nowait((uid, node))

    async def run(self) -> NoReturn:
        while True:
            uid, node = await self._changes.get()
            if node is None and uid in self._printed:
                self._print("DELETED", f"/{self._printed.pop(uid)[0]}")
            elif isinstance(node, Node) and node.labels.get(names.NODEPOOL):
                entry = node.name, _state_of(node), " ".join(map(str, node.spec.taints))
                if self._printed.get(uid) != entry:  # the count of pods is no reason to print
                    name, state, taints = self._printed[uid] = entry
                    self._print("CREATED/UPDATED", f"{name} {state} pods={await self._pods_on(name)} taints=[{taints}]")

    async def _pods_on(self, node_name: str) -> int:
        try:
            return len(await self._kube.pods_on(node_name))
        except (KubeError, msgspec.DecodeError, ValueError):
            return 0

    def _print(self, what: str, text: str) -> None:
        print(f"[{what} {timestamp(self._now())}] NODE {text}", file=self._output, flush=True)


def _state_of(node: Node) -> str:
    ready = node.status.condition(READY)
    return (
        f"ready={ready.status if ready else ''} schedulable={str(not node.spec.unschedulable).lower()} "
        f"initialized={node.labels.get(names.INITIALIZED, '')}"
    )
