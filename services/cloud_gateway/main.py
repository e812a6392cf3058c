"""Wires cloud-gateway."""

import sqlite3
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_settings import BaseSettings

from services.cloud_gateway.aws.settings import AwsSettings
from services.cloud_gateway.fencing import Fence
from services.cloud_gateway.interruptions import handle_interruptions
from services.cloud_gateway.metrics import catalog_gauges
from services.cloud_gateway.provider import Provider
from services.cloud_gateway.server import CloudServer
from services.cloud_gateway.simulated.cloud import SimulatedCloud
from services.cloud_gateway.simulated.device_drivers import DeviceDrivers
from services.cloud_gateway.simulated.kubelets import Kubelets
from services.cloud_gateway.simulated.machines import Machines
from services.cloud_gateway.simulated.store import MachineStore
from shared.catalogs import CatalogError, load_catalog
from shared.model.cluster import Node
from shared.model.ec2 import EC2NodeClass
from shared.model.karpenter import KWOKNodeClass, NodeClaim
from shared.model.pods import PodRecord
from shared.model.view import Fact
from shared.runtime.context import Context
from shared.runtime.exposition import expose
from shared.runtime.facts import overlay_kinds
from shared.runtime.leadership import Lease
from shared.runtime.service import Process, StartupError, run_service
from shared.runtime.settings import Settings
from shared.runtime.work_queue import periodic


class _Choice(BaseSettings):
    """Read first, as it decides which other settings are required."""

    cloud_provider: str = ""


class AwsGatewaySettings(Settings, AwsSettings):
    pass


class GatewaySettings(Settings):
    simulator_state_path: Path
    instance_types_file_path: Path | None = None
    external_kubelet: bool = False


async def start(process: Process[GatewaySettings]) -> None:
    settings = process.settings
    try:
        catalog = load_catalog(settings.instance_types_file_path)
    except CatalogError as error:
        raise StartupError(str(error)) from error
    kinds: list[type[Fact]] = [KWOKNodeClass, NodeClaim, *overlay_kinds(settings.feature_gates), Node]
    context, lease = await process.lead_with_view(
        kinds if settings.external_kubelet or settings.observe else [*kinds, PodRecord]
    )
    try:
        store = MachineStore(settings.simulator_state_path, context.now)
    except sqlite3.Error as error:
        raise StartupError(f"cannot open {settings.simulator_state_path}: {error}") from error

    provider = SimulatedCloud(catalog, store, context.kube, context.view, context.now)
    _serve(process, context, lease, provider)
    if settings.observe:
        return
    process.spawn(Machines(store, context.kube, context.view, context.now, settings.external_kubelet).run())
    if not settings.ignore_dra_requests:
        process.spawn(DeviceDrivers(catalog, store, context.kube, context.view).run())
    if not settings.external_kubelet:
        process.spawn(Kubelets(store, context.kube, context.view, context.now).run())


async def start_on_aws(process: Process[AwsGatewaySettings]) -> None:
    # Here, so that the simulated cloud never loads boto3.
    from services.cloud_gateway.aws.clients import Aws
    from services.cloud_gateway.aws.provider import AwsCloud

    context, lease = await process.lead_with_view(
        [EC2NodeClass, NodeClaim, *overlay_kinds(process.settings.feature_gates), Node]
    )
    provider = AwsCloud(Aws(process.settings), context)
    process.spawn(provider.run())
    _serve(process, context, lease, provider)


def _serve(process: Process[Any], context: Context, lease: Lease, provider: Provider) -> None:
    settings: Settings = process.settings
    server = CloudServer(
        provider, Fence(process.database), lease.confirm, observe=settings.observe, serves=settings.cloud_provider
    )
    process.spawn(server.serve(process.bus))
    if not settings.observe:  # even reading interruptions could take them from the autoscaler in charge
        process.spawn(periodic("interruptions", partial(handle_interruptions, context, provider)).run())
        process.spawn(expose(partial(catalog_gauges, provider)))


def main() -> None:
    if _Choice().cloud_provider == "aws":
        run_service("cloud-gateway", AwsGatewaySettings, start_on_aws)
    else:
        run_service("cloud-gateway", GatewaySettings, start)
