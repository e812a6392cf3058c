"""Feeds a generated cluster through the real watcher, NATS, Postgres and services. It needs Linux's /proc."""

import json
import os
import re
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from signal import SIGKILL

import httpx
import nats

from services.cli.run import SERVICES
from services.cli.stack import programs
from services.cli.stack.nats_server import NatsServer
from services.cli.stack.postgres import Postgres
from services.cli.stack.probes import accepts_connections, answers_ok
from services.cli.stack.process import Command, python_module
from services.cli.stack.supervisor import LOOPBACK
from tests.benchmarks.generated_cluster import PODS_PER_NODE
from tests.support.autoscaling import sql
from tests.support.stack import Stack, in_own_loop
from tests.support.waiting import eventually

READERS = [service for service in SERVICES if service != "watcher"]
_PROCESSES = (*SERVICES, "nats", "postgres")
_CHURN_SECONDS, _QUIET_SECONDS = 20, 10
_IDLE_SECONDS = 120  # a whole period of the sweep for garbage
_EXPLAINED = "SELECT count(DISTINCT stream) FROM events WHERE type = 'ClaimKept' AND data -> 'causes' ->> 0 IS NOT NULL"
_FEW_NODES = 5
_CHURN_PER_NODE = 0.01  # pods that are replaced each second
_CLASSES = re.compile(r'joiner_view_objects\{kind="kwoknodeclasses"\} (\d+)')


@dataclass(frozen=True)
class Figures:
    ready_seconds: dict
    start_cpu_seconds: dict
    lags: dict
    peak_mib: dict
    idle_share: dict
    growth: tuple  # while idle: events in the log, messages in the streams
    settling: tuple  # from ready: seconds, CPU seconds
    takeover_seconds: dict
    wipe_seconds: float


class GeneratedStack(Stack):
    def __init__(self, nodes):
        super().__init__(external_kubelet=True)
        self.nodes, self._port = nodes, self.supervisor.reserve_port()
        self.http = httpx.Client(base_url=f"http://{LOOPBACK}:{self._port}", trust_env=False, timeout=120)
        self._clients.enter_context(self.http)

    def start_servers(self):
        argv = python_module("tests.benchmarks.api_server", str(self.nodes), str(self._port))
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        server = self.supervisor.launch("cluster", Command(argv, env, stop_signal=SIGKILL))
        parts = self.supervisor, self.state, programs.locate([programs.POSTGRES, programs.NATS], self.supervisor)
        self.nats, self.postgres = NatsServer(*parts), Postgres(*parts)
        for each in (self.nats, self.postgres):
            each.launch()
            each.wait_until_ready()
        config = {
            "current-context": "generated",
            "clusters": [{"name": "generated", "cluster": {"server": str(self.http.base_url)}}],
            "users": [{"name": "generated", "user": {"token": "unused"}}],
            "contexts": [{"name": "generated", "context": {"cluster": "generated", "user": "generated"}}],
        }
        self.kubeconfig.write_text(json.dumps(config))
        self.supervisor.wait_until_ready(server, lambda: accepts_connections(self._port))

    def peak_mib(self, name):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process(name).pid}/status").read_text())[1]) / 1024

    def classes_seen_by(self, service):
        url = f"http://{LOOPBACK}:{self.process(service).command.ports['metrics']}/metrics"
        with self.http.stream("GET", url, headers={"Accept-Encoding": "identity"}) as reply:
            return next(int(found[1]) for found in map(_CLASSES.match, reply.iter_lines()) if found)

    def stored(self):
        async def messages():
            async with await nats.connect(self.nats.url) as bus:
                return sum(each.state.messages for each in await bus.jetstream().streams_info())

        return sql(self, "SELECT count(*) FROM events")[0][0], in_own_loop(messages())

    def delete_streams(self):
        async def delete():
            async with await nats.connect(self.nats.url) as bus:
                for each in await bus.jetstream().streams_info():
                    await bus.jetstream(timeout=60).delete_stream(each.config.name)

        in_own_loop(delete())

    def wait_until_views_follow(self):
        count = self.http.post("/class").json()
        for each in READERS:
            eventually(lambda each=each: self.classes_seen_by(each) >= count, timeout=300, poll_s=0.5)


def _start(stack):
    began, ready, cpu = time.monotonic(), {}, {}
    ports = {service: stack.launch_service(service).command.ports["health"] for service in SERVICES}

    def all_ready():
        for service in ports.keys() - ready.keys():
            if answers_ok(ports[service], "/readyz"):
                ready[service], cpu[service] = time.monotonic() - began, stack.cpu_seconds(service)
        return len(ready) == len(ports)

    eventually(all_ready, timeout=600, poll_s=0.25)
    return ready, cpu


def _settle(stack):
    """Until each node has been tried alone, the log says why it stays, and all writes have ended."""
    began, cpu = time.monotonic(), sum(map(stack.cpu_seconds, _PROCESSES))
    eventually(lambda: sql(stack, _EXPLAINED)[0][0] == stack.nodes, timeout=3600, poll_s=2)
    before = None
    while before != (now := (stack.stored(), stack.http.get("/writes").json())):
        before, took = now, (time.monotonic() - began, sum(map(stack.cpu_seconds, _PROCESSES)) - cpu)
        time.sleep(_QUIET_SECONDS)
    return took


def _idle(stack):
    stored, before, began = stack.stored(), {name: stack.cpu_seconds(name) for name in _PROCESSES}, time.monotonic()
    time.sleep(_IDLE_SECONDS)
    shares = {name: (stack.cpu_seconds(name) - before[name]) / (time.monotonic() - began) for name in _PROCESSES}
    return shares, tuple(now - then for now, then in zip(stack.stored(), stored, strict=True))


def _lags(stack):
    """From a new object at the API server until each service's view holds it, while pods come and go."""
    lags = defaultdict(list)

    def await_class(service, count, began):
        eventually(lambda: stack.classes_seen_by(service) >= count, timeout=120, poll_s=0.05)
        lags[service].append(time.monotonic() - began)

    with ThreadPoolExecutor(len(READERS) + 1) as threads:
        query = {"rate": max(1, stack.nodes * _CHURN_PER_NODE), "seconds": _CHURN_SECONDS}
        churn = threads.submit(stack.http.post, "/churn", params=query)
        while not churn.done():
            time.sleep(0.7)
            began, count = time.monotonic(), stack.http.post("/class").json()
            for each in [threads.submit(await_class, service, count, began) for service in READERS]:
                each.result()
        churn.result().raise_for_status()
    return lags


def _takeover(stack, service):
    """From its leader's death until its standby works. The watcher's does once every view follows it."""
    standby = stack.add_replica(service)
    began = time.monotonic()
    stack.kill(service, keep_down=True)
    eventually(lambda: '"message": "started"' in stack.log(standby), timeout=300)
    if service == "watcher":
        stack.wait_until_views_follow()
    return time.monotonic() - began


def _wipe(stack):
    """From the loss of the facts stream until every view follows a new one, which it has replayed beside itself."""
    began = time.monotonic()
    stack.delete_streams()
    stack.wait_until_views_follow()
    return time.monotonic() - began


def measure(nodes):
    with closing(GeneratedStack(nodes)) as stack:
        stack.start_servers()
        ready, cpu = _start(stack)
        settling = _settle(stack)
        idle_share, growth = _idle(stack)
        lags, wipe = _lags(stack), _wipe(stack)
        peaks = {"watcher": stack.peak_mib("watcher")}
        takeovers = {"watcher": _takeover(stack, "watcher")}
        peaks["watcher"] = max(peaks["watcher"], stack.peak_mib("watcher-2"))
        peaks |= {name: stack.peak_mib(name) for name in (*READERS, "nats")}
        takeovers |= {service: _takeover(stack, service) for service in READERS if service != "api"}
        if exited := [name for name, each in stack.supervisor.processes.items() if each.exit_codes]:
            raise RuntimeError(f"{exited} exited: {stack.log_tails()}")
    return Figures(ready, cpu, lags, peaks, idle_share, growth, settling, takeovers, wipe)


def _show(nodes, found):
    print(f"\n{nodes:,} nodes, {nodes * PODS_PER_NODE:,} pods; the machine's load is {os.getloadavg()[0]:.1f}")
    print(f"{'':20}   READY s START CPU s  MEDIAN LAG s  WORST LAG s  PEAK MiB  IDLE % OF A CORE  TAKEOVER s")
    for name, share in found.idle_share.items():
        lags = found.lags.get(name)
        cells = (
            (found.ready_seconds.get(name), "10.1f"),
            (found.start_cpu_seconds.get(name), "12.1f"),
            (lags and statistics.median(lags), "14.2f"),
            (lags and max(lags), "13.2f"),
            (found.peak_mib.get(name), "10.0f"),
            (100 * share, "18.2f"),
            (found.takeover_seconds.get(name), "12.1f"),
        )
        print(f"{name:20}" + "".join(" " * int(form[:2]) if each is None else f"{each:{form}}" for each, form in cells))
    print(f"Settled {found.settling[0]:.0f} s after it was ready, with {found.settling[1]:.0f} s of CPU time")
    print(f"Every view followed a new stream {found.wipe_seconds:.1f} s after the old one was deleted")
    print(f"Idle for {_IDLE_SECONDS} s: {found.growth[0]} new events, {found.growth[1]} more messages\n", flush=True)


def scale_goals(nodes):
    sizes = {}
    for size in (_FEW_NODES, nodes // 10, nodes):
        sizes[size] = measure(size)
        _show(size, sizes[size])
    small, large = sizes[nodes // 10], sizes[nodes]
    for title, of in {
        "start-up": lambda found, service: found.ready_seconds[service],
        "median lag": lambda found, service: statistics.median(found.lags[service]),
        "memory": lambda found, service: found.peak_mib[service],
    }.items():
        services = READERS if "lag" in title else SERVICES
        yield f"{title}, large / small, worst", max(of(large, each) / of(small, each) for each in services), 10
    yield "largest service, MiB", max(large.peak_mib[each] for each in SERVICES), 1024
    yield "cloud-gateway, without pods, MiB", large.peak_mib["cloud-gateway"], 250
    yield "slowest takeover, s", max(large.takeover_seconds.values()), 15
    yield "from a wipe of the stream until views follow, s", large.wipe_seconds, 60
    for size, found in sizes.items():
        yield f"idle with {size:,} nodes, % of a core", 100 * sum(found.idle_share.values()), 5
        yield f"idle with {size:,} nodes, growth", sum(map(abs, found.growth)), 0
