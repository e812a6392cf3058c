"""`joiner demo`: the local stack scales a sample workload out and in."""

import asyncio
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import aiohttp

from services.cli.demo_cluster import APPS, Census, apply_app, apply_node_pool
from services.cli.demo_display import Display, describe
from services.cli.stack.errors import StackError
from services.cli.stack.local import LocalStack, StackOptions, no_proxy_for_loopback
from services.cli.up import kubectl_command, stay_up, with_stack
from shared.runtime.kube import Kube, KubeError

PHASE_TIMEOUT_S = 180.0
POLL_S = 0.25
UNFINISHED = 130


def run_demo(state_dir: Path | None, *, once: bool) -> int:
    def use(stack: LocalStack) -> None:
        os.environ.update(no_proxy_for_loopback(os.environ))  # the demo is a client of the stack too
        try:
            asyncio.run(_play(stack))
        except (KubeError, aiohttp.ClientError, TimeoutError) as error:
            raise StackError(f"The demo's request failed: {str(error) or 'no answer in time'}") from error
        if not once:
            print(f"\nYour turn:\n\n  Scale out  {kubectl_command(stack)} scale deployment web --replicas 200", end="")
            stay_up(stack)

    return with_stack(StackOptions(state_dir), use, status_if_interrupted=UNFINISHED if once else 0)


async def _play(stack: LocalStack) -> None:
    display, wanted = Display(), sum(app.replicas for app in APPS)
    async with Kube.connect(stack.kubeconfig) as kube:

        async def follow(goal: str, reached: Callable[[Census], bool]) -> Census:
            deadline = time.monotonic() + PHASE_TIMEOUT_S
            with display.progress() as show:
                while True:
                    show(census := await Census.take(kube))
                    if reached(census):
                        return census
                    if time.monotonic() > deadline:
                        raise StackError(_stuck(stack, goal, census))
                    await asyncio.sleep(POLL_S)
                    stack.supervisor.raise_if_interrupted()

        await apply_node_pool(kube)
        display.heading(f"Scaling out: {', '.join(f'{app.replicas} {app.name}' for app in APPS)} pods")
        for app in APPS:
            await apply_app(kube, app, app.replicas)
        peak = await follow("every pod to run", lambda census: len(census.running) == wanted)
        display.fleet(peak)

        display.heading("Scaling in: every deployment to zero")
        for app in APPS:
            await apply_app(kube, app, 0)
        await follow("every node to go", lambda census: not (census.pods or census.claims or census.nodes))

    display.heading("Decisions, from the REST API")
    display.decisions(await _read_decisions(stack, peak.decision_ids))


async def _read_decisions(stack: LocalStack, expected: set[str]) -> list[dict[str, Any]]:
    headers = {"Authorization": f"Bearer {stack.api_token}"}
    async with (
        aiohttp.ClientSession(stack.api_url, headers=headers, raise_for_status=True) as http,
        http.get("/api/v1/decisions") as reply,
    ):
        decisions: list[dict[str, Any]] = (await reply.json())["items"]
    if not expected or not expected <= {each["id"] for each in decisions}:
        raise StackError("The REST API lacks the decisions that launched the nodes.")
    return decisions


def _stuck(stack: LocalStack, goal: str, census: Census) -> str:
    """A temporary state directory is about to go, so the logs' ends go in the message."""
    processes = stack.supervisor.processes
    tails = [f"The end of {name}.log:\n{processes[name].log_tail(5)}" for name in stack.options.services]
    return "\n".join([f"Waited {PHASE_TIMEOUT_S:g} s for {goal}: {describe(census)}", *tails])
