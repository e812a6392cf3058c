"""Scales workloads out and in on the whole local stack, and scores the fleet from outside. It needs Linux's /proc."""

import argparse
import asyncio
import math
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import msgspec
import psutil

from services.cli.run import SERVICES
from shared.catalogs.ec2 import ec2_catalog
from shared.model import names
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim
from shared.model.pod_spec import Pod
from shared.model.quantities import parse_resources
from shared.planning.planner import plan
from shared.planning.problem import Problem
from shared.runtime.kube import Kube
from tests.benchmarks.fleet_kubelets import Kubelets
from tests.benchmarks.fleet_score import Scorer
from tests.benchmarks.fleet_workloads import DAEMONS, WORKLOADS, cluster, phases_of, pool_requirements, resized
from tests.support import problems
from tests.support.kube import condition
from tests.support.stack import Stack
from tests.support.waiting import eventually

_PROCESSES = (*SERVICES, "nats", "postgres")
_WARM_UP_SECONDS = 15
_HEADER = (
    "WORKLOAD   PHASE     PODS  FLOOR $/h  FIRST CLAIM s  ALL READY s  EXCESS THEN  AT THE END    MEAN  MOVED"
    "  LAST CHANGE s  OUTAGE s   CPU s  PEAK MiB"
)


def add_fleet_options(parser):
    group = parser.add_argument_group("fleet", "It runs only with --only fleet, and takes over an hour in full.")
    add = group.add_argument
    add("--workload", nargs="+", action="extend", choices=WORKLOADS, metavar="NAME", help=", ".join(WORKLOADS))
    add("--max-vcpu", type=_above_zero(int), metavar="N", help="allow no larger machine, and no pod that large")
    add("--size", type=_above_zero(float), default=1, metavar="FACTOR", help="multiply every application's replicas")
    add("--quiet", type=_above_zero(int), metavar="SECONDS", help="end phases sooner, which may miss late savings")


def _above_zero(kind):
    def number(text):
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
        return value

    return number


def _requests(deployment):
    return deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]


def _cores(deployment):
    return parse_resources(_requests(deployment))["cpu"] / 1000


def _floor(phase, max_vcpu):
    """Also refuses a phase that could never be ready."""
    if not phase.deployments:
        sys.exit(f"With --max-vcpu {max_vcpu}, no pod is left.")
    groups = [
        problems.pods(each["metadata"]["name"], each["spec"]["replicas"], **_requests(each))
        for each in phase.deployments
    ]
    pool = problems.pool("default", *pool_requirements(max_vcpu))
    daemons = tuple(problems.daemon(name, **requests) for name, requests in DAEMONS.items())
    planned = plan(Problem(tuple(groups), (pool,), daemons, sketch=True), ec2_catalog())
    for refused in planned.unschedulable:
        sys.exit(f"With --max-vcpu {max_vcpu}, no machine takes {refused.pods[0]}. {refused.reason}")
    return planned.floor_usd_per_hour


class _Run:
    """One workload on one stack. It follows the API server, and so takes none of Joiner's figures on trust."""

    def __init__(self, stack, max_vcpu):
        self._stack, self._max_vcpu, self._scorer, self._began = stack, max_vcpu, Scorer(), time.monotonic()
        self._prices = {
            each.name: offering.usd_per_hour
            for each in ec2_catalog().types
            for offering in each.offerings
            if offering.capacity_type == names.ON_DEMAND
        }

    async def play(self, phases, on_phase_end):
        async with Kube.connect(self._stack.kubeconfig) as kube, asyncio.TaskGroup() as tasks:
            kubelets = Kubelets(kube, tasks)
            watches = [
                tasks.create_task(_follow(kube, NodeClaim, self._on_claim)),
                tasks.create_task(_follow(kube, Node, self._on_node, kubelets.on_node)),
                tasks.create_task(_follow(kube, Pod, self._on_pod, kubelets.on_pod)),
            ]
            await asyncio.sleep(_WARM_UP_SECONDS)
            for phase in phases:
                on_phase_end(phase, *await self._phase(phase))
            for each in watches:
                each.cancel()

    async def _phase(self, phase):
        objects = [*phase.deployments, *phase.pdbs, *cluster(self._max_vcpu, phase.pool_labels)]
        cpu_before, peak_mib = self._cpu_seconds(), 0
        self._began = time.monotonic()
        self._scorer.begin(phase.replicas)
        await asyncio.to_thread(self._apply, objects)
        while True:
            peak_mib = max(peak_mib, await asyncio.to_thread(self._pss_mib))
            now = self._now()
            if now >= phase.limit_seconds or self._scorer.is_quiet(now, phase.quiet_seconds):
                return self._scorer.score(now, phase.limit_seconds), self._cpu_seconds() - cpu_before, peak_mib
            await asyncio.sleep(min(2, phase.limit_seconds - now))

    def _apply(self, objects):
        """At once: a workload that trickles in gets many small nodes."""
        with ThreadPoolExecutor(32) as threads:
            list(threads.map(self._stack.kube.apply, objects))

    def _on_claim(self, change, _):
        if change == "ADDED":
            self._scorer.claim_added(self._now())

    def _on_node(self, change, node):
        meta = node["metadata"]
        if change == "ADDED":
            self._scorer.node_added(self._now(), meta["name"], self._prices[meta["labels"][names.INSTANCE_TYPE]])
        elif change == "DELETED":
            self._scorer.node_removed(self._now(), meta["name"])

    def _on_pod(self, change, pod):
        meta = pod["metadata"]
        if (app := meta["labels"]["app"]) not in DAEMONS:
            ready = change != "DELETED" and "deletionTimestamp" not in meta and condition(pod, "Ready") == "True"
            self._scorer.pod_seen(self._now(), meta["uid"], app, ready=ready)

    def _now(self):
        return time.monotonic() - self._began

    def _cpu_seconds(self):
        return sum(map(self._stack.cpu_seconds, _PROCESSES))

    def _pss_mib(self):
        if exited := [name for name, each in self._stack.supervisor.processes.items() if each.exit_codes]:
            raise RuntimeError(f"{exited} exited: {self._stack.log_tails()}")
        total = 0
        for parent in (psutil.Process(self._stack.process(name).pid) for name in _PROCESSES):
            for process in (parent, *parent.children()):
                with suppress(psutil.NoSuchProcess):
                    total += process.memory_full_info().pss
        return total / 2**20


async def _follow(kube, kind, *handlers):
    version = await kube.newest_version(kind)
    while True:
        async for line in kube.watch(kind, version, seconds=600, patience=60):
            if not line:
                continue
            event = msgspec.json.decode(line)
            if event["type"] == "ERROR":
                raise RuntimeError(f"changes to {kind.PLURAL} were missed: {event['object']['message']}")
            version = event["object"]["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                for handle in handlers:
                    handle(event["type"], event["object"])


def _row(workload, phase, floor, score, cpu_seconds, peak_mib):
    cells = (
        (phase.replicas.total(), 7, ","),
        (floor, 11, ".2f"),
        (score.first_claim_seconds, 15, ".2f"),
        (score.ready_seconds, 13, ".1f"),
        (None if score.ready_seconds is None else score.usd_per_hour_when_ready / floor - 1, 13, ".1%"),
        (score.usd_per_hour / floor - 1, 12, ".1%"),
        (score.mean_usd_per_hour / floor - 1, 8, ".1%"),
        (score.pods_moved, 7, ","),
        (score.last_change_seconds, 15, ".0f"),
        (score.outage_seconds, 10, ".1f"),
        (cpu_seconds, 8, ".1f"),
        (peak_mib, 10, ",.0f"),
    )
    shown = (("-" if value is None else format(value, form)).rjust(width) for value, width, form in cells)
    return f"{workload:11}{phase.name:7}{''.join(shown)}"


def _measure(workload, phases, floors, max_vcpu):
    scores = []

    def show(phase, score, *usage):
        print(_row(workload, phase, floors[len(scores)], score, *usage), flush=True)
        scores.append(score)

    with closing(Stack(external_kubelet=True)) as stack:
        stack.start()
        stack.kube.apply(*cluster(max_vcpu, {}))
        eventually(lambda: condition(stack.kube.get("NodePool", "default"), "Ready") == "True")
        asyncio.run(_Run(stack, max_vcpu).play(phases, show))
    if len(phases) > 1:
        paid = sum(score.mean_usd_per_hour * phase.limit_seconds for score, phase in zip(scores, phases, strict=True))
        least = sum(floor * phase.limit_seconds for floor, phase in zip(floors, phases, strict=True))
        print(f"{workload:11}{'all':78}{paid / least - 1:8.1%}{sum(each.pods_moved for each in scores):7,}")
    return scores


def fleet_goals(options):
    def adjusted(phase):
        fitting = [each for each in phase.deployments if _cores(each) < (options.max_vcpu or math.inf)]
        deployments = resized(fitting, lambda: options.size)
        return replace(phase, deployments=deployments, quiet_seconds=min(phase.quiet_seconds, options.quiet or 10**6))

    chosen = {name: [*map(adjusted, phases_of(name, options.seed))] for name in options.workload or WORKLOADS}
    floors = {name: [_floor(each, options.max_vcpu) for each in phases] for name, phases in chosen.items()}
    minutes = sum(each.limit_seconds for phases in chosen.values() for each in phases) / 60
    print(f"Seed {options.seed}; phases of at most {minutes:.0f} min; the machine's load is {os.getloadavg()[0]:.1f}")
    print(_HEADER, flush=True)
    scores = [each for name in chosen for each in _measure(name, chosen[name], floors[name], options.max_vcpu)]
    print()
    return [
        ("phases whose pods were never all ready", sum(each.ready_seconds is None for each in scores), 0),
        ("outage, s", sum(each.outage_seconds for each in scores), 0),
    ]
