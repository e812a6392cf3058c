"""For the commands that speak to Kubernetes itself. The ambient kubeconfig is never used."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import msgspec
import typer

from services.cli.stack.errors import StackError
from services.cli.stack.local import no_proxy_for_loopback
from services.cli.stack.state import published
from shared.runtime.kube import Kube, KubeError


class ClusterError(Exception):
    """For the user to read."""


class Addresses(msgspec.Struct, frozen=True):
    kubeconfig: str
    database_url: str
    nats_url: str


def addresses_of(kubeconfig: Path | None, state_dir: Path | None) -> Addresses:
    if kubeconfig and not state_dir:
        return Addresses(str(kubeconfig), os.environ.get("DATABASE_URL", ""), os.environ.get("NATS_URL", ""))
    if kubeconfig or not state_dir:
        raise typer.BadParameter("name the cluster with either --kubeconfig or --state-dir")
    try:
        return Addresses(*published(state_dir, "kubeconfig", "database_url", "nats_url"))
    except StackError as error:
        raise ClusterError(str(error)) from error


@asynccontextmanager
async def connect(kubeconfig: str) -> AsyncIterator[Kube]:
    os.environ.update(no_proxy_for_loopback(os.environ))
    async with AsyncExitStack() as resources:
        try:
            kube = await resources.enter_async_context(Kube.connect(Path(kubeconfig)))
        except Exception as error:  # the client has no common base for what a bad file raises
            raise ClusterError(f"Cannot read the kubeconfig {kubeconfig}: {error}") from error
        try:
            yield kube
        except KubeError as error:
            raise ClusterError(f"Cannot use the cluster in {kubeconfig}: {error}") from error
