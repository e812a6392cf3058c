"""How the services call cloud-gateway: request and reply on `cloud.<operation>`."""

import zlib
from datetime import datetime
from typing import Any, Literal, TypeVar

import msgspec

from shared.events.log import Writer
from shared.events.types import Purchase
from shared.model.catalog import Catalog, OfferingKey
from shared.model.karpenter import NodeClaim
from shared.model.meta import Labels, Value
from shared.model.providers import CloudProvider
from shared.model.quantities import Resources
from shared.model.repair import RepairPolicy
from shared.runtime.bus import BUS_ERRORS, Bus

T = TypeVar("T")
CloudErrorKind = Literal["insufficient_capacity", "nodeclass_not_ready", "failed", "fenced", "unavailable"]

OBSERVING = "in observe mode, Joiner changes nothing"
NOT_OWNED = "NotOwned"  # the reason for refusing to terminate another's instance
CALL_TIMEOUT_SECONDS = 10
_LARGEST_MESSAGE_BYTES = 64 << 20  # once unpacked


class CloudError(Exception):
    """`unavailable` means that there was no answer: the call may or may not have been carried out."""

    def __init__(self, kind: CloudErrorKind, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.kind, self.message, self.reason = kind, message, reason


class InstanceSummary(Value, frozen=True):
    provider_id: str
    claim_uid: str
    launched_at: datetime
    terminating: bool = False
    registered: bool = False  # the cloud's own record shows that it has been a Node, in whichever cluster


class Instance(Value, frozen=True):
    provider_id: str
    purchase: Purchase
    labels: Labels
    capacity: Resources
    allocatable: Resources
    annotations: Labels = {}
    image_id: str = ""


class InstanceRef(Value, frozen=True):
    """Either is enough. The claim's UID finds an instance whose launch was never written down."""

    provider_id: str = ""
    claim_uid: str = ""


class RebootOrder(Value, frozen=True):
    provider_id: str
    operation: str  # the same for every try


class HookResult(Value, frozen=True):
    """One registration hook's answer. Its labels and annotations go on the claim and the Node."""

    name: str
    passed: bool
    retry_after_seconds: float | None = None  # None: retry with back-off
    error: str = ""
    labels: Labels = {}
    annotations: Labels = {}


class Market(Value, frozen=True):
    catalog_digest: str
    catalog: Catalog | None  # left out if the caller has this one
    sold_out: tuple[OfferingKey, ...]


class Request(Value, frozen=True):
    service: str
    epoch: int
    argument: msgspec.Raw
    provider: CloudProvider = "simulated"


class Reply(Value, frozen=True):
    result: msgspec.Raw = msgspec.Raw(b"null")
    error: tuple[CloudErrorKind, str, str] | None = None


def pack(value: object) -> bytes:
    """Compressed, since a catalog or a list of instances can pass NATS's limit of 1 MiB."""
    return zlib.compress(msgspec.json.encode(value), 1)


def unpack(message: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(zlib.decompressobj().decompress(message, _LARGEST_MESSAGE_BYTES), type=kind)


class CloudClient:
    """The reads. Launching and terminating are effects."""

    def __init__(self, bus: Bus, writer: Writer, provider: CloudProvider = "simulated") -> None:
        self._bus, self._writer, self._provider = bus, writer, provider

    async def market(self, known_digest: str = "") -> Market:
        return await self.call("market", known_digest, Market)

    async def sold_out(self) -> list[OfferingKey]:
        return await self.call("sold_out", None, list[OfferingKey])

    async def instances(self) -> list[InstanceSummary]:
        return await self.call("list", None, list[InstanceSummary])

    async def repair_policies(self) -> tuple[RepairPolicy, ...]:
        return await self.call("repair_policies", None, tuple[RepairPolicy, ...])

    async def exists(self, provider_id: str) -> bool:
        """False only when the instance is certainly gone."""
        return await self.call("exists", provider_id, bool)

    async def call(
        self, operation: str, argument: NodeClaim | InstanceRef | RebootOrder | str | None, result_type: type[T]
    ) -> T:
        encoded = msgspec.Raw(msgspec.json.encode(argument))
        request = Request(self._writer.service, self._writer.epoch, encoded, self._provider)
        try:
            message: Any = await self._bus.request(f"cloud.{operation}", pack(request), timeout=CALL_TIMEOUT_SECONDS)
        except BUS_ERRORS as error:
            raise CloudError("unavailable", f"cloud-gateway did not answer: {error}") from error
        reply = unpack(message.data, Reply)
        if reply.error:
            raise CloudError(*reply.error)
        return msgspec.json.decode(reply.result, type=result_type)
