"""What the deciding code writes to Kubernetes or asks of the cloud. It sees only the `Effects` protocol."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Literal, Protocol

import msgspec
from prometheus_client import Counter

from shared.model.karpenter import NodeClaim
from shared.model.meta import Json, KubeObject
from shared.model.pod_spec import Pod
from shared.model.pods import PodRecord
from shared.model.view import Fact
from shared.runtime.cloud import OBSERVING, CloudClient, CloudError, HookResult, Instance, InstanceRef, RebootOrder
from shared.runtime.deep_json import decode
from shared.runtime.kube import MERGE_PATCH, K, Kube, KubeError, path_of
from shared.runtime.kube_events import EventRecorder, Notice
from shared.runtime.leadership import Lease

_CONFLICT_ATTEMPTS = 8
_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)  # with a UID precondition, a conflict means a namesake

_EVICTIONS = Counter("karpenter_pods_eviction_requests_total", "By HTTP status; 0 is no answer", ["code"])


class Eviction(msgspec.Struct, frozen=True):
    outcome: Literal["evicted", "gone", "refused"]
    message: str = ""


class Effects(Protocol):
    async def create(self, new: K) -> K | None:
        """Returns None if the name is taken."""

    async def edit(self, known: K, change: Callable[[K], Json]) -> K | None:
        """Merge-patches an object with `change(object)`, unless that is empty. Returns None if the object is gone.

        If `known` is out of date, `change` is asked again about the live object, so a list is never overwritten blind.
        """

    async def edit_status(self, known: K, change: Callable[[K], Json]) -> K | None:
        """As `edit`, where `change` gives fields of the status."""

    async def delete(self, target: Fact, grace_seconds: int | None = None) -> None:
        """Deletes that very object, never a namesake. It may be gone already."""

    async def evict(self, pod: PodRecord) -> Eviction: ...

    def notify(self, about: Fact, notice: Notice) -> None:
        """Posts a Kubernetes Event, in the background and unless it is a repeat."""

    async def launch(self, claim: NodeClaim) -> Instance:
        """Gives the same instance however often it is called for one claim."""

    async def run_registration_hooks(self, claim: NodeClaim) -> list[HookResult]: ...

    async def terminate(self, instance: InstanceRef) -> bool:
        """Starts the termination. Returns True once the instance is gone."""

    async def reboot(self, order: RebootOrder) -> None:
        """Reboots once, however often it is called for one operation."""


async def edit_object(
    kube: Kube,
    known: K,
    change: Callable[[K], Json],
    subresource: str = "",
    before_write: Callable[[], Awaitable[None]] | None = None,
) -> K | None:
    """`Effects.edit`, for the command line too."""
    kind, current = type(known), known
    for _ in range(_CONFLICT_ATTEMPTS):
        if not (patch := change(current)):
            return current
        patch["metadata"] = patch.get("metadata", {}) | {"resourceVersion": current.metadata.resource_version}
        if before_write:
            await before_write()
        try:
            path = path_of(kind, known.key) + subresource
            return decode(await kube.request("PATCH", path, patch, content_type=MERGE_PATCH), kind)
        except KubeError as error:
            if error.status not in _GONE:
                raise
        live = await kube.get(kind, known.key)
        if live is None or live.uid != known.uid:
            return None
        current = live
    raise KubeError(HTTPStatus.CONFLICT, f"{kind.KIND} {known.key} keeps changing")


class LiveEffects:
    def __init__(self, kube: Kube, cloud: CloudClient, lease: Lease, recorder: EventRecorder) -> None:
        self._kube, self._cloud, self._lease, self._recorder = kube, cloud, lease, recorder

    async def create(self, new: K) -> K | None:
        await self._lease.confirm()
        body = {"apiVersion": new.API_VERSION, "kind": new.KIND, **msgspec.to_builtins(new)}
        try:
            reply = await self._kube.request("POST", path_of(type(new), f"{new.metadata.namespace}/"), body)
        except KubeError as error:
            if error.status == HTTPStatus.CONFLICT:
                return None
            raise
        return decode(reply, type(new))

    async def edit(self, known: K, change: Callable[[K], Json]) -> K | None:
        return await self._patch(known, change, "")

    async def edit_status(self, known: K, change: Callable[[K], Json]) -> K | None:
        return await self._patch(known, lambda live: {"status": fields} if (fields := change(live)) else {}, "/status")

    async def _patch(self, known: K, change: Callable[[K], Json], subresource: str) -> K | None:
        return await edit_object(self._kube, known, change, subresource, self._lease.confirm)

    async def delete(self, target: Fact, grace_seconds: int | None = None) -> None:
        await self._lease.confirm()
        kind: type[KubeObject] = Pod if isinstance(target, PodRecord) else type(target)
        options = {"preconditions": {"uid": target.uid}, "gracePeriodSeconds": grace_seconds}
        try:
            await self._kube.request("DELETE", path_of(kind, target.key), options)
        except KubeError as error:
            if error.status not in _GONE:
                raise

    async def evict(self, pod: PodRecord) -> Eviction:
        await self._lease.confirm()
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        try:
            await self._kube.request("POST", f"{path_of(Pod, pod.key)}/eviction", eviction, wait_if_throttled=False)
        except KubeError as error:
            _EVICTIONS.labels(int(error.status)).inc()
            # A PDB refuses with 429; several PDBs on one pod, with 500.
            return Eviction("gone") if error.status in _GONE else Eviction("refused", error.message)
        _EVICTIONS.labels(200).inc()
        return Eviction("evicted")

    def notify(self, about: Fact, notice: Notice) -> None:
        self._recorder.post(about, notice)

    async def launch(self, claim: NodeClaim) -> Instance:
        return await self._cloud.call("launch", claim, Instance)

    async def run_registration_hooks(self, claim: NodeClaim) -> list[HookResult]:
        return await self._cloud.call("hooks", claim, list[HookResult])

    async def terminate(self, instance: InstanceRef) -> bool:
        return await self._cloud.call("terminate", instance, bool)

    async def reboot(self, order: RebootOrder) -> None:
        await self._cloud.call("reboot", order, type(None))


class ObservingEffects:
    """Holds no client, so it can change nothing. What cannot be passed over in silence is refused."""

    def __init__(self, listener: Callable[[Fact, Notice], None] | None = None) -> None:
        self._listener = listener

    async def create(self, new: K) -> K | None:
        raise KubeError(HTTPStatus.FORBIDDEN, OBSERVING)

    async def edit(self, known: K, change: Callable[[K], Json]) -> K | None:
        return known

    async def edit_status(self, known: K, change: Callable[[K], Json]) -> K | None:
        return known

    async def delete(self, target: Fact, grace_seconds: int | None = None) -> None:
        raise KubeError(HTTPStatus.FORBIDDEN, OBSERVING)

    async def evict(self, pod: PodRecord) -> Eviction:
        return Eviction("refused", OBSERVING)

    def notify(self, about: Fact, notice: Notice) -> None:
        if self._listener:
            self._listener(about, notice)

    async def launch(self, claim: NodeClaim) -> Instance:
        raise CloudError("failed", OBSERVING)

    async def run_registration_hooks(self, claim: NodeClaim) -> list[HookResult]:
        raise CloudError("failed", OBSERVING)

    async def terminate(self, instance: InstanceRef) -> bool:
        raise CloudError("failed", OBSERVING)

    async def reboot(self, order: RebootOrder) -> None:
        raise CloudError("failed", OBSERVING)
