"""Wires the provisioner."""

from datetime import timedelta

from services.provisioner.creation import ClaimCreator
from services.provisioner.provisioning import Provisioner
from shared.model.cluster import DaemonSet, Node, PodDisruptionBudget
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.pods import PodRecord
from shared.runtime.service import Process, run_service
from shared.runtime.settings import Duration, Settings


class ProvisionerSettings(Settings):
    batch_idle_duration: Duration = timedelta(seconds=1)
    batch_max_duration: Duration = timedelta(seconds=10)


async def start(process: Process[ProvisionerSettings]) -> None:
    context, _ = await process.lead_with_view([NodePool, NodeClaim, Node, DaemonSet, PodDisruptionBudget, PodRecord])
    provisioner = Provisioner(context, process.settings.batch_idle_duration, process.settings.batch_max_duration)
    process.spawn(ClaimCreator(context).run(), provisioner.run())


def main() -> None:
    run_service("provisioner", ProvisionerSettings, start)
