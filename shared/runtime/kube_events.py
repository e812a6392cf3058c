"""Kubernetes Events, so that `kubectl describe` tells what we did. They are best effort, and never hold up work."""

import asyncio
import secrets
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NoReturn

import structlog
from prometheus_client import Counter

from shared.model.meta import KubeObject, timestamp
from shared.model.pod_spec import Pod
from shared.model.pods import PodRecord
from shared.model.view import Fact
from shared.runtime.kube import Kube, KubeError

_PER_SECOND = 20
_BACKLOG = 500
_REMEMBERED = 50_000
_LONGEST_MESSAGE = 1024

logger = structlog.get_logger()
_DROPPED = Counter("joiner_kubernetes_events_dropped_total", "Kubernetes Events that were not sent")


@dataclass(frozen=True)
class Notice:
    reason: str
    message: str
    warning: bool = False
    quiet_for: timedelta = timedelta(minutes=2)  # before this reason is repeated on the same object
    cause: str = ""  # a notice with another cause is no repeat


class EventRecorder:
    def __init__(self, kube: Kube, now: Callable[[], datetime]) -> None:
        self._kube, self._now = kube, now
        self._quiet_until: OrderedDict[tuple[str, str], datetime] = OrderedDict()
        self._warnings: deque[tuple[Fact, Notice]] = deque()
        self._others: deque[tuple[Fact, Notice]] = deque()
        self._posted = asyncio.Event()

    def post(self, about: Fact, notice: Notice) -> None:
        key, now = (about.uid, notice.reason + notice.cause), self._now()
        if self._quiet_until.get(key, now) > now:
            return
        backlog = self._warnings if notice.warning else self._others
        if len(backlog) >= _BACKLOG:
            _DROPPED.inc()
            return
        backlog.append((about, notice))
        self._posted.set()
        self._quiet_until[key] = now + notice.quiet_for
        self._quiet_until.move_to_end(key)
        if len(self._quiet_until) > _REMEMBERED:
            self._quiet_until.popitem(last=False)

    async def run(self) -> NoReturn:
        while True:
            await self._posted.wait()
            self._posted.clear()
            while backlog := self._warnings or self._others:
                try:
                    await self._send(*backlog.popleft())
                except KubeError as error:
                    _DROPPED.inc()
                    logger.debug("an Event was not accepted", error=str(error))
                await asyncio.sleep(1 / _PER_SECOND)

    async def _send(self, about: Fact, notice: Notice) -> None:
        kind: type[KubeObject] = Pod if isinstance(about, PodRecord) else type(about)
        namespace, now = about.key.rpartition("/")[0], timestamp(self._now())
        event = {
            "metadata": {"name": f"{about.uid}.{secrets.token_hex(6)}"},
            "involvedObject": {
                "apiVersion": kind.API_VERSION,
                "kind": kind.KIND,
                "namespace": namespace,
                "name": about.name,
                "uid": about.uid,
            },
            "type": "Warning" if notice.warning else "Normal",
            "reason": notice.reason,
            "message": notice.message[:_LONGEST_MESSAGE],
            "source": {"component": "joiner"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        await self._kube.request("POST", f"/api/v1/namespaces/{namespace or 'default'}/events", event)
