"""Wires the provisioner."""

from services.provisioner.buffers import BufferFiller
from services.provisioner.creation import ClaimCreator
from services.provisioner.provisioning import Provisioner
from services.provisioner.replicas import ScaleUp
from services.provisioner.settings import ProvisionerSettings
from services.provisioner.sizes import SizeRecorder
from shared.capacity.snapshot import kinds_for
from shared.runtime.service import Process, run_service


async def start(process: Process[ProvisionerSettings]) -> None:
    if process.settings.observe:
        return
    context, _ = await process.lead_with_view(kinds_for(process.settings))
    provisioner = Provisioner(context, process.settings)
    process.spawn(ClaimCreator(context).run(), SizeRecorder(context).run(), provisioner.run())
    if process.settings.feature_gates.capacity_buffer:
        process.spawn(BufferFiller(context, process.settings).run())
    if process.settings.feature_gates.static_capacity:
        process.spawn(ScaleUp(context, process.settings, provisioner.market).run())


def main() -> None:
    run_service("provisioner", ProvisionerSettings, start)
