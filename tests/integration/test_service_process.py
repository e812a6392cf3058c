"""What an operator sees of a service's process: settings, logs, probes and exits."""

import contextlib
import json
import os
import socket
import ssl
import subprocess
import sys

import httpx
import psutil
import pytest

from tests.support.ports import reserve_port
from tests.support.processes import JOINER
from tests.support.waiting import eventually

TOKEN = "0123456789abcdef"
_UNUSED_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # or each poll would load the CA bundle
STUBBORN = """
import asyncio, contextlib, logging
from shared.runtime.service import run_service
from shared.runtime.settings import Settings

async def swallow_one_cancellation():
    logging.getLogger("library").warning("two\\nlines")
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.Event().wait()
    await asyncio.Event().wait()

async def start(process):
    process.spawn(swallow_one_cancellation())

run_service("stubborn", Settings, start)
"""
DEPOSED_GATEWAY = """
import asyncio, contextlib, types
from services.cloud_gateway.server import CloudServer
from shared.events.log import DeposedError, Writer
from shared.runtime import service
from shared.runtime.cloud import CloudClient
from shared.runtime.settings import Settings

in_call = asyncio.Event()

async def hang():
    in_call.set()
    with contextlib.suppress(*{swallowed}):
        await asyncio.Event().wait()
    await asyncio.Event().wait()

async def confirm_lease():
    if in_call.is_set():
        raise DeposedError("deposed")

async def call_twice(cloud):
    first = asyncio.create_task(cloud.instances())
    await in_call.wait()
    await asyncio.gather(first, cloud.instances(), return_exceptions=True)

async def lose_lease():
    await in_call.wait()
    await asyncio.sleep(0.5)
    await confirm_lease()

async def start(process):
    server = CloudServer(types.SimpleNamespace(name="test", instances=hang), None, confirm_lease)
    process.spawn(server.serve(process.bus))
    await process.bus.flush()
    process.spawn(call_twice(CloudClient(process.bus, Writer("test", 1))), lose_lease())

service._STOP_DEADLINE_SECONDS = 3
service.run_service("cloud-gateway", Settings, start)
"""


class Service:
    def __init__(self, argv, env, output):
        self.port, self._output = reserve_port(), output
        ports = {"METRICS_PORT": str(self.port), "HEALTH_PROBE_PORT": str(self.port), "API_PORT": str(reserve_port())}
        with output.open("w") as file:
            self.process = subprocess.Popen(argv, env=os.environ | ports | env, stdout=file, stderr=file)

    @property
    def output(self):
        return self._output.read_text()

    def get(self, path):
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{self.port}{path}", trust_env=False, verify=_UNUSED_TLS).text

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)


@pytest.fixture
def start(database_url, nats_url, tmp_path):
    started = []

    def start(*argv, **env):
        defaults = {"DATABASE_URL": database_url, "NATS_URL": nats_url, "API_TOKEN": TOKEN}
        started.append(Service(argv, defaults | env, tmp_path / f"{len(started)}.log"))
        return started[-1]

    yield start
    for service in started:
        service.process.kill()
        service.process.wait()


def test_api_listens_on_loopback_and_is_ready_once_the_watcher_speaks(start, control_plane, kube):
    api = start(JOINER, "run", "api")
    eventually(lambda: api.get("/readyz") == "waiting for: a fresh view of the cluster\n")
    assert api.get("/healthz") == "ok\n"
    assert "joiner_view_fresh 0.0" in api.get("/metrics")
    listening = [each.laddr.ip for each in psutil.Process(api.process.pid).net_connections() if each.status == "LISTEN"]
    assert listening == ["127.0.0.1"] * 2

    metadata = {"name": "logged", "labels": {"karpenter.sh/nodepool": "a"}}
    kube.apply({"apiVersion": "v1", "kind": "Node", "metadata": metadata})
    nested = '{"f:a":' * 3000 + "{}" + "}" * 3000  # deeper than Python's own limit, in a field that we skip
    owned = '{"manager": "deep", "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": %s}'
    stored = kube.http.patch(
        kube.path("Node", "logged"),
        content='{"metadata": {"managedFields": [%s]}}' % (owned % nested),
        headers={"Content-Type": "application/merge-patch+json"},
    )
    assert nested in stored.text
    watchers = [
        start(JOINER, "run", "watcher", KUBECONFIG=str(control_plane.kubeconfig), NODE_DEBUG_LOG=value)
        for value in ("true", "")
    ]
    eventually(lambda: all(each.get("/readyz") == "ok\n" for each in (api, *watchers)))
    eventually(lambda: "NODE logged" in watchers[0].output)
    kube.http.delete(kube.path("Node", "logged")).raise_for_status()
    assert "NODE logged" not in watchers[1].output
    assert sorted("joiner_leader 1.0" in each.get("/metrics") for each in watchers) == [False, True]
    assert [each.stop() for each in (api, *watchers)] == [0, 0, 0]


def test_logs_are_json_and_a_stubborn_task_cannot_keep_the_process(start):
    service = start(sys.executable, "-c", STUBBORN)
    eventually(lambda: "lines" in service.output)
    assert service.stop() == 0
    entries = [json.loads(line) for line in service.output.splitlines()]
    assert [(each["level"], each["message"]) for each in entries] == [
        ("INFO", "started"),
        ("WARNING", "two\nlines"),
        ("INFO", "stopped"),
    ]
    assert all(each["logger"] == "stubborn" and each["time"] for each in entries)


@pytest.mark.parametrize(("swallowed", "last_words"), [("[]", "deposed"), ("[BaseException]", "has not stopped")])
def test_a_deposed_gateway_exits_even_if_a_call_swallows_its_cancellation(start, swallowed, last_words):
    service = start(sys.executable, "-c", DEPOSED_GATEWAY.format(swallowed=swallowed))
    assert service.process.wait(60) == 1
    assert last_words in service.output.splitlines()[-1]


def test_bad_settings_are_named_without_their_secrets(start, database_url):
    bad = {"DATABASE_URL": "mysql://a:hunter2@b", "NATS_URL": "", "API_TOKEN": "hunter2", "LEASE_DURATION": "10"}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for env, expected in [
            (bad, list(bad)),
            ({"DATABASE_URL": f"{database_url}_missing"}, ["DATABASE_URL", "does not exist"]),
            ({"METRICS_PORT": str(taken.getsockname()[1])}, ["cannot listen on 127.0.0.1"]),
        ]:
            service = start(JOINER, "run", "api", **env)
            assert service.process.wait(60) == 1
            assert all(words in service.output for words in expected), service.output
            assert "hunter2" not in service.output and "Traceback" not in service.output
