"""Wires the provisioner."""

from services.provisioner.creation import ClaimCreator
from services.provisioner.provisioning import Provisioner
from services.provisioner.settings import ProvisionerSettings
from services.provisioner.sizes import SizeRecorder
from shared.model.cluster import PodDisruptionBudget
from shared.model.karpenter import KWOKNodeClass, NodeClaim, NodePool
from shared.model.pods import PodRecord
from shared.planning.inputs import DEFAULT_SPREAD_KINDS, INPUT_KINDS
from shared.runtime.service import Process, run_service


async def start(process: Process[ProvisionerSettings]) -> None:
    selectors = DEFAULT_SPREAD_KINDS if process.settings.scheduler_config else ()
    context, _ = await process.lead_with_view(
        [NodePool, KWOKNodeClass, NodeClaim, PodDisruptionBudget, PodRecord, *INPUT_KINDS, *selectors]
    )
    provisioner = Provisioner(context, process.settings)
    process.spawn(ClaimCreator(context).run(), SizeRecorder(context).run(), provisioner.run())


def main() -> None:
    run_service("provisioner", ProvisionerSettings, start)
