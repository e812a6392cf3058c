"""Runs the checks, and prints the report."""

import asyncio
import os
from pathlib import Path

import msgspec
import typer

from services.cli.ask.text import Heading
from services.cli.cluster import Addresses, ClusterError, addresses_of, connect
from services.cli.doctor import cluster_checks, outlook
from services.cli.doctor.report import Check, Report, describe
from services.cli.doctor.server_checks import check_bus_and_cloud, check_postgres
from services.cli.options import Output
from shared.manifests.wording import printable
from shared.model.providers import CLASS_KINDS, CloudProvider
from shared.model.view import ClusterView
from shared.runtime.service import utc_now


def run_doctor(kubeconfig: Path | None, state_dir: Path | None, output: Output) -> int:
    named = os.environ.get("CLOUD_PROVIDER") or "simulated"
    if not (provider := next((each for each in CLASS_KINDS if each == named), None)):
        raise typer.BadParameter(f"CLOUD_PROVIDER must be one of {', '.join(CLASS_KINDS)}")
    try:
        report = asyncio.run(_examine(addresses_of(kubeconfig, state_dir), provider))
    except ClusterError as error:
        raise typer.BadParameter(str(error)) from error
    if output == Output.JSON:
        typer.echo(msgspec.json.format(msgspec.json.encode(report)).decode())
    else:
        for line in describe(report):
            typer.secho(printable(line).rstrip(), bold=isinstance(line, Heading) or None)
    return int(report.failed)


async def _examine(addresses: Addresses, provider: CloudProvider) -> Report:
    report, view, waiting = Report(), ClusterView(provider), False
    try:
        async with connect(addresses.kubeconfig) as kube:
            report.checks.append(await cluster_checks.check_version(kube))
            report.checks.append(await cluster_checks.check_crds(kube, view))
            report.checks.append(await cluster_checks.check_rights(kube, view))
            await cluster_checks.read_objects(kube, view, report)
            report.checks.append(karpenter := await cluster_checks.check_karpenter(kube, view))
            waiting = karpenter.status == "warning"
    except ClusterError as error:
        report.checks.append(Check("cluster", "failed", str(error)))
    report.checks.append(await check_postgres(addresses.database_url))
    catalog = await check_bus_and_cloud(addresses.nats_url, provider, waiting, report)
    report.pools += outlook.outlooks(view, catalog, utc_now())
    report.unsupported += outlook.unsupported(view)
    return report
