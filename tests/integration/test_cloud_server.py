"""cloud-gateway's server on real NATS, in front of a provider that misbehaves."""

import asyncio
import zlib
from types import SimpleNamespace

import msgspec
import nats
import pytest
import structlog

from services.cloud_gateway import server
from shared.events.log import Writer
from shared.model.karpenter import NodeClaim
from shared.runtime.cloud import CloudClient, CloudError, HookResult
from tests.support.manifests import node_pool
from tests.support.spine import running


async def labels_the_node(claim):
    return HookResult("labels", passed=True, labels={"checked": claim.name})


async def breaks(*_):
    raise RuntimeError("out of order")


async def hangs(*_):
    await asyncio.Event().wait()


async def is_throttled(*_):
    raise CloudError("failed", "slow down", "Throttled")


@pytest.fixture
async def cloud(nats_url, monkeypatch):
    monkeypatch.setattr(server, "_HOOK_SECONDS", 0.2)
    hooks = {"hangs": hangs, "breaks": breaks, "labels": labels_the_node}
    provider = SimpleNamespace(name="test", registration_hooks=hooks, instances=breaks, exists=is_throttled)
    async with await nats.connect(nats_url) as bus:
        serving = asyncio.create_task(server.CloudServer(provider, None, lambda: asyncio.sleep(0)).serve(bus))
        await bus.flush()
        yield CloudClient(bus, Writer("test", 1))
        serving.cancel()


async def test_a_hook_that_hangs_or_breaks_is_named_and_the_others_still_count(cloud):
    spec = node_pool()["spec"]["template"]["spec"]
    claim = msgspec.convert({"metadata": {"name": "claim"}, "spec": spec}, NodeClaim)
    assert await cloud.call("hooks", claim, list[HookResult]) == [
        HookResult("hangs", passed=False, error="TimeoutError"),
        HookResult("breaks", passed=False, error="out of order"),
        HookResult("labels", passed=True, labels={"checked": "claim"}),
    ]


async def test_errors_reach_the_caller_whole_and_the_server_goes_on(cloud):
    with pytest.raises(CloudError, match="out of order"):
        await cloud.instances()
    with pytest.raises(CloudError, match="no operation 'hibernate'"):
        await cloud.call("hibernate", None, bool)
    with pytest.raises(CloudError, match="slow down") as raised:
        await cloud.exists("kwok://any")
    assert (raised.value.kind, raised.value.reason) == ("failed", "Throttled")


async def test_unreadable_requests_are_set_aside_and_reported(cloud, nats_url):
    too_deep = b'{"service": "a", "epoch": 1, "argument": ' + b"[" * 50_000 + b"]" * 50_000 + b"}"
    requests = [b"", b"not packed", *map(zlib.compress, (b"\xff", b"{}", too_deep, b" " * 2**26 + b"{}"))]
    with structlog.testing.capture_logs() as said:
        async with await nats.connect(nats_url) as bus:
            for request in requests:
                await bus.publish("cloud.list", request)
            await bus.flush()
        with pytest.raises(CloudError, match="slow down"):
            await cloud.exists("kwok://any")
    assert [each["event"] for each in said] == ["setting aside an unreadable request"] * len(requests)


async def test_an_observing_gateway_answers_reads_and_nothing_else(nats_url):
    provider = SimpleNamespace(name="test", instances=lambda: asyncio.sleep(0, []))
    async with await nats.connect(nats_url) as bus:
        gateway = server.CloudServer(provider, None, lambda: asyncio.sleep(0), observe=True)
        async with running(gateway.serve(bus)):
            await bus.flush()
            cloud = CloudClient(bus, Writer("test", 1))
            assert await cloud.instances() == []
            for operation in ("launch", "terminate", "hooks"):
                with pytest.raises(CloudError, match="observe mode"):
                    await cloud.call(operation, None, bool)


async def test_a_caller_of_another_provider_gets_no_answer_to_act_on(cloud, nats_url):
    async with await nats.connect(nats_url) as bus:
        for operation in ("list", "exists", "terminate", "launch", "market"):
            with pytest.raises(CloudError, match="CLOUD_PROVIDER is simulated, not aws") as raised:
                await CloudClient(bus, Writer("test", 1), "aws").call(operation, None, bool)
            assert raised.value.kind == "unavailable"
