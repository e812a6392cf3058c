"""Answers the other services' calls on `cloud.<operation>`."""

import asyncio
import contextlib
import zlib
from collections.abc import Awaitable, Callable

import msgspec
import structlog
from nats.aio.msg import Msg

from services.cloud_gateway.fencing import Fence
from services.cloud_gateway.metrics import count_error, duration_of
from services.cloud_gateway.provider import Provider, RegistrationHook
from shared.events.admission import Input
from shared.events.log import DeposedError
from shared.model.catalog import Catalog
from shared.model.karpenter import NodeClaim
from shared.model.providers import CloudProvider
from shared.runtime.bus import BUS_ERRORS, Bus
from shared.runtime.cloud import (
    OBSERVING,
    CloudError,
    HookResult,
    InstanceRef,
    Market,
    RebootOrder,
    Reply,
    Request,
    pack,
    unpack,
)

_READS = ("market", "sold_out", "list", "exists", "check", "repair_policies")
_CONCURRENT_CALLS = 64
_HOOK_SECONDS = 5  # within the caller's own timeout, so that it learns which hook hangs

logger = structlog.get_logger()


class CloudServer:
    def __init__(
        self,
        provider: Provider,
        fence: Fence,
        confirm_lease: Callable[[], Awaitable[None]],
        *,
        observe: bool = False,
        serves: CloudProvider = "simulated",
    ) -> None:
        self._observe, self._serves = observe, serves
        self._provider, self._fence, self._confirm_lease = provider, fence, confirm_lease
        self._digested: tuple[Catalog, str] | None = None
        self._slots = asyncio.Semaphore(_CONCURRENT_CALLS)

    async def serve(self, bus: Bus) -> None:
        subscription = await bus.subscribe("cloud.*")
        async with asyncio.TaskGroup() as calls:
            async for message in subscription.messages:
                await self._slots.acquire()
                calls.create_task(self._answer(message)).add_done_callback(lambda _: self._slots.release())

    async def _answer(self, message: Msg) -> None:
        operation = message.subject.removeprefix("cloud.")
        try:
            request = unpack(message.data, Request)
        except (zlib.error, msgspec.DecodeError, RecursionError) as error:
            logger.error("setting aside an unreadable request", subject=message.subject, error=str(error))
            return
        try:
            await self._confirm_lease()
            with duration_of(request.service, operation, self._provider).time():
                reply = Reply(msgspec.Raw(msgspec.json.encode(await self._call(operation, request))))
        except DeposedError:
            raise  # unanswered, so that the caller hears from our successor
        except CloudError as error:
            reply = Reply(error=(error.kind, error.message, error.reason))
        except Exception as error:  # one bad call must not stall the others
            logger.exception("a call to the cloud failed", operation=operation)
            reply = Reply(error=("failed", str(error), ""))
        if reply.error:
            count_error(request.service, operation, self._provider, reply.error[0])
        with contextlib.suppress(*BUS_ERRORS):  # the caller asks again
            await message.respond(pack(reply))

    async def _call(self, operation: str, request: Request) -> object:
        if request.provider != self._serves:  # our answer would be about another cloud
            raise CloudError("unavailable", f"cloud-gateway's CLOUD_PROVIDER is {self._serves}, not {request.provider}")
        if self._observe and operation not in _READS:
            raise CloudError("failed", OBSERVING)
        provider, decode = self._provider, msgspec.json.decode
        match operation:
            case "market":
                return await self._market(decode(request.argument, type=str))
            case "sold_out":
                return await provider.sold_out()
            case "list":
                return await provider.instances()
            case "exists":
                return await provider.exists(decode(request.argument, type=str))
            case "check":
                return await provider.check()
            case "repair_policies":
                return provider.repair_policies
            case "reboot":
                await self._fence.check(request, needs_postgres=False)
                await provider.reboot(decode(request.argument, type=RebootOrder))
                return None
            case "hooks":
                claim = decode(request.argument, type=NodeClaim)
                return await asyncio.gather(*(_run_hook(*hook, claim) for hook in provider.registration_hooks.items()))
            case "launch":
                await self._fence.check(request, needs_postgres=True)
                return await provider.launch(decode(request.argument, type=NodeClaim))
            case "terminate":
                await self._fence.check(request, needs_postgres=False)
                return await provider.terminate(decode(request.argument, type=InstanceRef))
        raise CloudError("failed", f"there is no operation {operation!r}")

    async def _market(self, known_digest: str) -> Market:
        catalog = await self._provider.catalog()
        if not self._digested or self._digested[0] is not catalog:
            self._digested = catalog, Input.of(catalog).digest
        digest = self._digested[1]
        return Market(digest, None if digest == known_digest else catalog, tuple(await self._provider.sold_out()))


async def _run_hook(name: str, hook: RegistrationHook, claim: NodeClaim) -> HookResult:
    try:
        return await asyncio.wait_for(hook(claim), _HOOK_SECONDS)
    except Exception as error:  # the other hooks still count
        return HookResult(name, passed=False, error=str(error) or type(error).__name__)
