"""Lists one kind, then watches it, into the mirror."""

import asyncio
import math
import re
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from http import HTTPStatus
from typing import NoReturn

import msgspec
import structlog
from prometheus_client import Counter

from services.watcher.mirror import Mirror
from services.watcher.trimming import trimmed
from shared.model.cluster import Node
from shared.model.meta import KubeObject, KubeValue
from shared.model.view import Fact
from shared.runtime.deep_json import decode
from shared.runtime.feature_gates import FeatureGates
from shared.runtime.kube import Kube, KubeError
from shared.runtime.work_queue import Backoff

_BACKOFF = Backoff(0.25, 5)
_CATCH_UP_SECONDS = 0.5  # a new watch first delivers what was missed, or says that it cannot
_VERSION = re.compile(rb'"resourceVersion":"[^"]*"')

logger = structlog.get_logger()
_LISTS = Counter("joiner_watcher_lists_total", "Full lists", ["kind"])
_FAILURES = Counter("joiner_watcher_failures_total", "Lists and watches that broke, by HTTP status", ["kind", "status"])
SET_ASIDE = Counter("joiner_watcher_set_aside_total", "Objects that could not be read or published", ["kind"])


@dataclass(frozen=True)
class WatchTiming:
    """The server is asked to end each watch soon. That it does so on time is the proof that nothing was missed."""

    seconds: int = 10
    patience_seconds: float = 5


class _Identity(KubeValue, frozen=True):
    uid: str = ""
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class _Header(KubeValue, frozen=True):
    metadata: _Identity = _Identity()
    code: int = 0  # of an error's Status
    message: str = ""


class _WatchEvent(KubeValue, frozen=True):
    type: str
    object: msgspec.Raw


class KindWatch:
    def __init__(
        self,
        kind: type[KubeObject],
        kube: Kube,
        mirror: Mirror,
        timing: WatchTiming,
        *,
        optional: bool = False,
        gates: FeatureGates | None = None,
    ) -> None:
        """An `optional` kind that the server does not know counts as having no objects, until its CRD comes."""
        self._optional, self._gates = optional, gates or FeatureGates()
        self._kind, self._kube, self._mirror, self._timing = kind, kube, mirror, timing
        self._resource_version = ""
        self._live_from = math.inf
        self._live_until = 0.0
        self._missing = False
        self.listed = asyncio.Event()
        self.on_change: Callable[[str, Fact | None], None] | None = None

    @property
    def live(self) -> bool:
        """Whether the mirror can be trusted to follow this kind."""
        return self._live_from <= _clock() < self._live_until

    async def run(self) -> NoReturn:
        failures = 0
        while True:
            try:
                if not self._resource_version or await self._server_went_back():
                    await self._list()
                await self._watch()
                failures = 0
            except (KubeError, msgspec.DecodeError) as error:
                status = error.status if isinstance(error, KubeError) else 0
                if status == HTTPStatus.NOT_FOUND and self._optional:
                    await self._do_without()
                    continue
                # 504: the server has not reached our version.
                if status in (HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT):
                    self._resource_version = ""
                self._live_from, failures = math.inf, failures + 1
                _FAILURES.labels(self._kind.KIND, status).inc()
                logger.warning("a watch broke", kind=self._kind.KIND, error=str(error))
                await asyncio.sleep(_BACKOFF.seconds(failures))

    async def _do_without(self) -> None:
        if not self._missing:
            logger.info("the cluster has no such CRD", kind=self._kind.KIND)
        self._missing = True
        for uid in list(self._mirror.uids(self._kind.PLURAL)):
            self._drop(uid)
        self._resource_version, self._live_from = "", min(self._live_from, _clock())
        self._live_until = _clock() + self._timing.seconds + self._timing.patience_seconds
        self.listed.set()
        await asyncio.sleep(self._timing.seconds)

    async def _server_went_back(self) -> bool:
        """Asked after a break. Once etcd is restored, a watch from our version looks healthy and says nothing."""
        if self._live_from < math.inf:
            return False
        newest = await self._kube.newest_version(self._kind)
        return (len(newest), newest) < (len(self._resource_version), self._resource_version)  # as numbers

    async def _list(self) -> None:
        _LISTS.labels(self._kind.KIND).inc()
        missing, resource_version = set(self._mirror.uids(self._kind.PLURAL)), ""
        async for page in self._kube.pages(self._kind):
            resource_version = page.metadata.resource_version
            for item in page.items or ():
                identity = decode(item, _Header).metadata
                missing.discard(identity.uid)
                self._put(identity, item)
        for uid in missing:
            self._drop(uid)
        self._resource_version = resource_version
        if self._missing:
            logger.info("the CRD has been installed", kind=self._kind.KIND)
        self._missing = False
        self.listed.set()

    async def _watch(self) -> None:
        timing, started = self._timing, _clock()
        lines = self._kube.watch(self._kind, self._resource_version, timing.seconds, timing.patience_seconds)
        async with aclosing(lines):
            async for line in lines:
                if line:
                    self._on_event(decode(line, _WatchEvent))
                    continue
                if _clock() >= self._live_until:  # we were frozen, or kept waiting
                    self._live_from = math.inf
                self._live_from = min(self._live_from, _clock() + _CATCH_UP_SECONDS)
                self._live_until = started + timing.seconds + timing.patience_seconds
        if _clock() < started + timing.seconds / 2:  # an early end proves nothing, and must not become a tight loop
            self._live_from = math.inf
            await asyncio.sleep(_BACKOFF.first_seconds)

    def _on_event(self, event: _WatchEvent) -> None:
        header = decode(event.object, _Header)
        if event.type == "ERROR":
            raise KubeError(header.code, header.message)
        if event.type == "DELETED":
            self._drop(header.metadata.uid)
        elif event.type != "BOOKMARK":
            self._put(header.metadata, event.object)
        self._resource_version = header.metadata.resource_version

    def _put(self, identity: _Identity, raw: msgspec.Raw) -> None:
        try:
            fact = trimmed(self._kind, raw, self._gates)
            body = msgspec.json.encode(fact)
        except Exception as error:  # whatever it trips over, the others go on, and its last readable version stays
            SET_ASIDE.labels(self._kind.KIND).inc()
            logger.error(
                "setting aside an unreadable object",
                kind=self._kind.KIND,
                namespace=identity.namespace,
                name=identity.name,
                error=str(error),
            )
            return
        if isinstance(fact, Node) and fact.ready and is_heartbeat(self._mirror.get(Node.PLURAL, identity.uid), body):
            return
        self._mirror.put(self._kind.PLURAL, identity.uid, body)
        if self.on_change:
            self.on_change(identity.uid, fact)

    def _drop(self, uid: str) -> None:
        self._mirror.drop(self._kind.PLURAL, uid)
        if self.on_change:
            self.on_change(uid, None)


def is_heartbeat(old: bytes, new: bytes) -> bool:
    """Each would wake every service. Without it, the next edit of that Node meets a conflict, and reads it live."""
    return _VERSION.sub(b"", old, 1) == _VERSION.sub(b"", new, 1)


def _clock() -> float:
    return asyncio.get_running_loop().time()
