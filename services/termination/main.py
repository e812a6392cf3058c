"""Wires termination."""

from datetime import timedelta

from services.termination.claims import ClaimTerminator
from services.termination.nodes import NodeTerminator
from shared.model.cluster import Node, PersistentVolumeClaim, VolumeAttachment
from shared.model.karpenter import NodeClaim
from shared.runtime.service import Process, run_service
from shared.runtime.settings import Duration, Settings


class TerminationSettings(Settings):
    drain_room_wait: Duration = timedelta(minutes=3)


async def start(process: Process[TerminationSettings]) -> None:
    context, _ = await process.lead_with_view([NodeClaim, Node, PersistentVolumeClaim, VolumeAttachment])
    process.spawn(NodeTerminator(context, process.settings.drain_room_wait).run(), ClaimTerminator(context).run())


def main() -> None:
    run_service("termination", TerminationSettings, start)
