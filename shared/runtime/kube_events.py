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

_PER_SECOND, _ROUTINE_PER_SECOND = 20, 2
_BACKLOG, _ROUTINE_BACKLOG = 500, 60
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
    routine: bool = False  # every node has a few of these, so they wait in a slow lane of their own


class EventRecorder:
    def __init__(self, kube: Kube, now: Callable[[], datetime]) -> None:
        self._kube, self._now = kube, now
        self._quiet_until: OrderedDict[tuple[str, str], datetime] = OrderedDict()
        self._warnings: deque[tuple[Fact, Notice]] = deque()
        self._others: deque[tuple[Fact, Notice]] = deque()
        self._routine: deque[tuple[Fact, Notice]] = deque()
        self._posted, self._routine_posted = asyncio.Event(), asyncio.Event()

    def post(self, about: Fact, notice: Notice) -> None:
        key, now = (about.uid, notice.reason + notice.cause), self._now()
        if self._quiet_until.get(key, now) > now:
            return
        backlog = self._routine if notice.routine else self._warnings if notice.warning else self._others
        if len(backlog) >= (_ROUTINE_BACKLOG if notice.routine else _BACKLOG):
            _DROPPED.inc()
            return
        backlog.append((about, notice))
        (self._routine_posted if notice.routine else self._posted).set()
        if not notice.quiet_for:  # remembering it would push out one that has to stay quiet
            return
        self._quiet_until[key] = now + notice.quiet_for
        self._quiet_until.move_to_end(key)
        if len(self._quiet_until) > _REMEMBERED:
            self._quiet_until.popitem(last=False)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as lanes:
            lanes.create_task(self._drain(self._posted, _PER_SECOND, self._warnings, self._others))
            lanes.create_task(self._drain(self._routine_posted, _ROUTINE_PER_SECOND, self._routine))

    async def _drain(self, posted: asyncio.Event, per_second: int, *backlogs: deque[tuple[Fact, Notice]]) -> NoReturn:
        """The first backlog that holds anything is served."""
        while True:
            await posted.wait()
            posted.clear()
            while backlog := next(filter(None, backlogs), None):
                try:
                    await self._send(*backlog.popleft())
                except KubeError as error:
                    _DROPPED.inc()
                    logger.debug("an Event was not accepted", error=str(error))
                await asyncio.sleep(1 / per_second)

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
