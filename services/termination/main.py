"""Wires termination."""

from collections.abc import Coroutine
from typing import Any

from services.termination.claims import ClaimTerminator
from services.termination.handover import Handover
from services.termination.nodes import NodeTerminator
from services.termination.reboots import Reboots
from services.termination.settings import TerminationSettings
from services.termination.surges import Surges
from services.termination.turns import Turns
from shared.model.cluster import Node, PodDisruptionBudget
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.pods import PodRecord
from shared.model.storage import PersistentVolumeClaim, VolumeAttachment
from shared.model.surge import SURGE_KINDS
from shared.model.view import Fact
from shared.runtime.context import Context
from shared.runtime.service import Process, run_service

KINDS: tuple[type[Fact], ...] = (
    NodePool,
    NodeClaim,
    Node,
    PodRecord,
    PodDisruptionBudget,
    PersistentVolumeClaim,
    VolumeAttachment,
    *SURGE_KINDS,
)


def jobs(context: Context, settings: TerminationSettings) -> list[Coroutine[Any, Any, None]]:
    surges = Surges(context) if settings.surge else None
    handover = Handover(context, surges, settings.drain_successor_wait)
    return [
        NodeTerminator(context, handover, settings.drain_room_wait).run(),
        ClaimTerminator(context).run(),
        Turns(context).run(),
        Reboots(context, handover).run(),  # one that was decided is finished, even if repair is off by now
        *([surges.run()] if surges else []),
    ]


async def start(process: Process[TerminationSettings]) -> None:
    if process.settings.observe:
        return
    context, _ = await process.lead_with_view(KINDS)
    process.spawn(*jobs(context, process.settings))


def main() -> None:
    run_service("termination", TerminationSettings, start)
