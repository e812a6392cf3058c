"""`joiner hand-back`: undoes the marks that only Joiner would ever clear."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path

import msgspec
import typer

from services.cli.cluster import ClusterError, addresses_of, connect
from services.disruption.deletion_costs import cost_patch
from services.nodeclaim_lifecycle.opening import opening_patch
from services.termination.surges import replica_set_of, restore_patch
from shared.model.cluster import Node
from shared.model.karpenter import NodePool
from shared.model.meta import Json
from shared.model.pod_spec import Pod
from shared.model.pods import record_of
from shared.model.surge import is_surged
from shared.model.taints import LEAVING, REBOOTING
from shared.model.takeover import MANAGED, TAKEN_OVER_AT
from shared.runtime.effects import edit_object
from shared.runtime.kube import K, Kube, KubeError
from shared.runtime.patches import taints_patch


def run_hand_back(kubeconfig: Path | None, state_dir: Path | None) -> int:
    try:
        failures = asyncio.run(_hand_back(addresses_of(kubeconfig, state_dir).kubeconfig))
    except ClusterError as error:
        typer.echo(str(error), err=True)
        return 1
    typer.echo("Some marks are left. Run it again." if failures else "Nothing is left in Karpenter's way.")
    return int(bool(failures))


async def _hand_back(kubeconfig: str) -> int:
    failures = 0
    async with connect(kubeconfig) as kube:

        async def undo(target: K, change: Callable[[K], Json], done: str) -> None:
            nonlocal failures
            try:
                if change(target) and await edit_object(kube, target, change):
                    typer.echo(f"{target.KIND} {target.key}: {done}")
            except KubeError as error:
                failures += 1
                typer.echo(f"{target.KIND} {target.key}: {error}", err=True)

        for node in await kube.all(Node):
            await undo(node, _untaint, "removed Joiner's taints")
            await undo(node, opening_patch, "lifted the cordon that it started under")
        for pod in [each async for each in _marked_pods(kube)]:  # the list would expire among many writes
            if is_surged(record_of(pod)):
                restore = partial(restore_patch, replica_set=await replica_set_of(kube, pod))
                await undo(pod, restore, "put back in its ReplicaSet")
            # To Karpenter, a node whose pods all have the lowest cost is empty.
            await undo(pod, cost_patch, "removed Joiner's deletion cost")
        for pool in await kube.all(NodePool):
            await undo(pool, _unmark, "handed back")
    return failures


async def _marked_pods(kube: Kube) -> AsyncIterator[Pod]:
    async for page in kube.pages(Pod):
        for pod in (msgspec.json.decode(item, type=Pod) for item in page.items or ()):
            if cost_patch(pod) or is_surged(record_of(pod)):
                yield pod


def _untaint(node: Node) -> Json:
    return taints_patch(node, remove=[LEAVING, REBOOTING])


def _unmark(pool: NodePool) -> Json:
    """So the next takeover pauses it, whatever has become of Karpenter's lease by then."""
    marks = {key: None for key in (MANAGED, TAKEN_OVER_AT) if key in pool.annotations}
    return {"metadata": {"annotations": marks}} if marks else {}
