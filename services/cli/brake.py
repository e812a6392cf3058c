"""`joiner pause` and `joiner resume`. They write to Kubernetes, so they work while Joiner's own services are down."""

import asyncio
from http import HTTPStatus
from pathlib import Path

import typer

from services.cli.cluster import ClusterError, addresses_of, connect
from shared.model import names
from shared.model.halts import is_paused
from shared.model.karpenter import NodePool
from shared.model.policy import POLICY_NAME, ClusterPolicy
from shared.runtime.kube import MERGE_PATCH, Kube, KubeError, path_of


def run_brake(pool: str | None, kubeconfig: Path | None, state_dir: Path | None, *, paused: bool) -> int:
    try:
        typer.echo(asyncio.run(_set_brake(addresses_of(kubeconfig, state_dir).kubeconfig, pool, paused)))
    except ClusterError as error:
        typer.echo(str(error), err=True)
        return 1
    return 0


async def _set_brake(kubeconfig: str, pool: str | None, paused: bool) -> str:
    async with connect(kubeconfig) as kube:
        await (_set_for_all(kube, paused) if pool is None else _set_for_pool(kube, pool, paused))
        whom = "all pools" if pool is None else f"NodePool {pool}"
        if paused:
            return f"Paused voluntary disruption for {whom}. Drains under way finish, and scale-up goes on."
        return await _still_paused(kube, pool) or f"Resumed voluntary disruption for {whom}."


async def _set_for_pool(kube: Kube, name: str, paused: bool) -> None:
    known = sorted(each.name for each in await kube.all(NodePool))
    if name not in known:
        raise ClusterError(f"There is no NodePool {name!r}. The cluster has: {', '.join(known) or 'none'}.")
    patch = {"metadata": {"annotations": {names.PAUSED: "true" if paused else None}}}
    await kube.request("PATCH", path_of(NodePool, name), patch, content_type=MERGE_PATCH)


async def _set_for_all(kube: Kube, paused: bool) -> None:
    """The policy's other fields stay as they are."""
    if not await kube.get(ClusterPolicy, POLICY_NAME):
        if not paused:
            return
        await _create_policy(kube)
    patch = {"spec": {"paused": paused or None}}
    await kube.request("PATCH", path_of(ClusterPolicy, POLICY_NAME), patch, content_type=MERGE_PATCH)


async def _create_policy(kube: Kube) -> None:
    empty = {"apiVersion": ClusterPolicy.API_VERSION, "kind": ClusterPolicy.KIND, "metadata": {"name": POLICY_NAME}}
    try:
        await kube.request("POST", path_of(ClusterPolicy), empty)
    except KubeError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            raise ClusterError("The cluster lacks the ClusterPolicy CRD. Is Joiner installed there?") from error
        if error.status != HTTPStatus.CONFLICT:  # someone else was quicker
            raise


async def _still_paused(kube: Kube, resumed: str | None) -> str:
    """Each brake is lifted by itself, so that resuming all pools does not undo someone else's pause of one."""
    if resumed is not None:
        policy = await kube.get(ClusterPolicy, POLICY_NAME)
        held = policy and policy.spec.paused
        return f"NodePool {resumed} stays paused, as all pools are. Run `joiner resume` too." if held else ""
    pools = ", ".join(sorted(each.name for each in await kube.all(NodePool) if is_paused(each)))
    return pools and f"Resumed voluntary disruption, except for the pools that were paused by name: {pools}."
