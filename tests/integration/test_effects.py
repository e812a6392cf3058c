"""Writes to a real API server."""

import uuid
from datetime import timedelta
from unittest.mock import AsyncMock

import pytest

from shared.events.log import DeposedError
from shared.model.karpenter import NodeClaim
from shared.model.pod_spec import Pod
from shared.model.pods import record_of
from shared.runtime.effects import LiveEffects
from shared.runtime.kube import Kube
from shared.runtime.kube_events import EventRecorder, Notice
from shared.runtime.patches import metadata_patch
from tests.support import manifests
from tests.support.spine import NOW, claim, running, until


@pytest.fixture
async def client(control_plane):
    async with Kube.connect(control_plane.kubeconfig) as client:
        yield client


@pytest.fixture
def effects(client):
    return LiveEffects(client, cloud=None, lease=AsyncMock(), recorder=None)


@pytest.fixture
def name(kube):
    yield (name := f"effects-{uuid.uuid4().hex[:8]}")
    if kube.get("NodeClaim", name):
        kube.patch("NodeClaim", name, {"metadata": {"finalizers": None}})
    for kind in ("NodeClaim", "Pod"):
        kube.delete(kind, name, grace_seconds=0)


def add_finalizer(live):
    return metadata_patch(live, finalizer=True)


async def test_an_edit_of_an_outdated_object_keeps_what_others_wrote(effects, kube, name):
    known = await effects.create(claim(name))
    assert await effects.create(claim(name)) is None
    kube.patch("NodeClaim", name, {"metadata": {"finalizers": ["example.com/theirs"]}})
    edited = await effects.edit(known, add_finalizer)
    assert edited.metadata.finalizers == ("example.com/theirs", "karpenter.sh/termination")
    assert (await effects.edit_status(known, lambda _: {"providerID": "p"})).provider_id == "p"


async def test_a_namesake_is_never_touched(effects, client, name):
    old = await effects.create(claim(name))
    await effects.delete(old)
    assert await effects.edit(old, add_finalizer) is None
    await effects.delete(old)
    namesake = await effects.create(claim(name))
    assert await effects.edit(old, add_finalizer) is None
    assert await effects.edit_status(old, lambda _: {"providerID": "p"}) is None
    await effects.delete(old)
    assert await client.get(NodeClaim, name) == namesake


async def test_an_eviction_spares_a_namesake(effects, client, kube, name):
    async def make():
        kube.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
        kube.apply(manifests.pod(name, schedulerName="nobody"))
        kube.patch("Pod", name, {"status": {"phase": "Running"}}, subresource="status")
        return record_of(await client.get(Pod, f"default/{name}"))

    old = await make()
    assert (await effects.evict(old)).outcome == "evicted"
    assert (await effects.evict(old)).outcome == "gone"
    namesake = await make()
    assert (await effects.evict(old)).outcome == "gone"
    await effects.delete(old, grace_seconds=0)
    assert record_of(await client.get(Pod, old.key)) == namesake


async def test_a_deposed_leader_writes_nothing(effects, client, name):
    known = await effects.create(claim(name))
    deposed = LiveEffects(client, None, AsyncMock(confirm=AsyncMock(side_effect=DeposedError)), None)
    for write in (deposed.create(claim(name)), deposed.edit(known, add_finalizer), deposed.delete(known)):
        with pytest.raises(DeposedError):
            await write
    assert await client.get(NodeClaim, name) == known


async def test_an_event_is_repeated_only_after_its_quiet_time(effects, client, kube, name):
    def messages():
        return sorted(each["message"] for each in kube.list("Event", fields=f"involvedObject.name={name}"))

    about, now = await effects.create(claim(name)), NOW
    recorder = EventRecorder(client, lambda: now)
    for message, minutes in (("first", 0), ("repeat", 1), ("later", 3)):
        now = NOW + timedelta(minutes=minutes)
        recorder.post(about, Notice("Reason", message))
    recorder.post(about, Notice("Other", "z" * 5000))
    async with running(recorder.run()):
        await until(lambda: len(messages()) >= 3)
    assert messages() == ["first", "later", "z" * 1024]
