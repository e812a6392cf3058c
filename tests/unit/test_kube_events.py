"""The pace of Kubernetes Events, on a fake clock."""

import asyncio
from datetime import timedelta
from types import SimpleNamespace

from shared.model.cluster import Node
from shared.model.meta import ObjectMeta
from shared.runtime.kube_events import EventRecorder, Notice
from tests.simulation import clock


def test_a_scale_ups_routine_events_are_few_and_hold_up_no_other():
    sent = []

    async def request(_method, _path, event):
        sent.append((event["reason"], clock.seconds()))

    async def scale_up():
        recorder = EventRecorder(SimpleNamespace(request=request), clock.now)
        sending = asyncio.create_task(recorder.run())
        for index in range(2000):
            node = Node(metadata=ObjectMeta(str(index), uid=str(index)))
            recorder.post(node, Notice("Ready", "", quiet_for=timedelta(), routine=True))
        await asyncio.sleep(0.1)
        recorder.post(node, Notice("Kept", ""))
        recorder.post(node, Notice("FailedDraining", "", warning=True))
        await asyncio.sleep(9.8)
        sending.cancel()

    with asyncio.Runner(loop_factory=clock.VirtualLoop) as runner:
        runner.run(scale_up())
    assert [reason for reason, _ in sent] == ["Ready", "FailedDraining", "Kept", *["Ready"] * 19]
