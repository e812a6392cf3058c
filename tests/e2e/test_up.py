"""`joiner up`, as a user runs it."""

import json
import os
import stat
import subprocess
import sys
from contextlib import ExitStack, closing
from signal import SIGHUP, SIGINT, SIGKILL, SIGTERM
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from services.cli.run import SERVICES
from tests.support.kube import Kube
from tests.support.manifests import deployment, node_class, node_pool, pod
from tests.support.processes import JOINER, Joiner, is_alive
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("installed_programs")


@pytest.fixture
def up(tmp_path):
    with ExitStack() as cleanup:
        yield lambda *words, env=None: cleanup.enter_context(closing(Joiner(tmp_path, "up", *words, env=env)))


def decision_ids(summary):
    api = summary["api"]
    reply = httpx.get(f"{api['url']}/api/v1/decisions", headers={"Authorization": f"Bearer {api['token']}"})
    return {decision["id"] for decision in reply.raise_for_status().json()["items"]}


def assert_private(joiner, summary):
    passwords = [urlsplit(summary[key]).password for key in ("database_url", "nats_url")]
    cluster_token = json.loads((joiner.state / "kubeconfig").read_text())["users"][0]["user"]["token"]
    secrets = [summary["api"]["token"], cluster_token, *passwords]
    processes = [psutil.Process(each["pid"]) for each in summary["processes"].values()]
    eventually(lambda: f"Dashboard  {summary['api']['url']}/ " in joiner.output)
    public = [joiner.output, *(" ".join(process.cmdline()) for process in processes)]
    assert not [text for text in public if any(secret in text for secret in secrets)]
    for path in (joiner.state / "stack.json", joiner.state / "kubeconfig", *joiner.state.glob("credentials/*")):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600, path

    listening = {address for process in processes for address in listening_addresses(process)}
    assert {address.ip for address in listening} == {"127.0.0.1"}
    assert {address.port for address in listening} <= {
        port for each in summary["processes"].values() for port in each["ports"].values()
    }


def listening_addresses(process):
    try:
        return [each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
    except psutil.AccessDenied:  # root in a container may not look into PostgreSQL, which is another user's
        return []


def test_a_stack_is_private_heals_stops_cleanly_and_starts_again_with_its_data(up):
    first = up()
    summary = first.summary()
    assert set(SERVICES) < summary["processes"].keys()
    assert_private(first, summary)
    with closing(Kube(first.state / "kubeconfig")) as kube:
        kube.apply(pod("at-once"), node_class(), node_pool(), deployment("web"))
        eventually(lambda: len(kube.running_pods()) == 2)
        kube.patch("CustomResourceDefinition", "nodepools.karpenter.sh", {"spec": {"names": {"shortNames": ["mine"]}}})
        nodes = kube.names("Node")
    decisions = eventually(lambda: decision_ids(summary))

    rival = subprocess.run([JOINER, "up", "--state-dir", first.state], capture_output=True, text=True)
    assert rival.returncode == 1
    assert "Another stack is running" in rival.stderr

    for name in ("nats", "postgres", "provisioner"):
        before = first.summary()["processes"][name]
        os.kill(before["pid"], SIGKILL)
        eventually(lambda: first.summary()["processes"][name]["pid"] not in (before["pid"], None))  # noqa: B023
        assert first.summary()["processes"][name]["ports"] == before["ports"]

    family = first.descendants()
    first.process.send_signal(SIGINT)
    assert first.process.wait(timeout=120) == 0
    eventually(lambda: not any(map(is_alive, family)), timeout=5)
    assert not (first.state / "stack.json").exists()

    second = up()
    assert decision_ids(second.summary()) >= decisions
    with closing(Kube(second.state / "kubeconfig")) as kube:
        assert kube.names("Node") == nodes
        assert kube.get("CustomResourceDefinition", "nodepools.karpenter.sh")["spec"]["names"]["shortNames"] == ["mine"]

    if sys.platform == "linux":
        family = second.descendants()
        second.process.kill()
        eventually(lambda: not any(map(is_alive, family)))


@pytest.mark.parametrize(("signal", "moment"), [(SIGTERM, "etcd"), (SIGHUP, "postgres"), (SIGINT, "api")])
def test_a_signal_during_start_up_leaves_nothing(up, signal, moment):
    joiner = up()
    eventually((joiner.state / f"logs/{moment}.log").exists)
    family = eventually(joiner.descendants)
    joiner.process.send_signal(signal)
    assert joiner.process.wait(timeout=120) == 0, joiner.output
    assert "Ready" not in joiner.output
    eventually(lambda: not any(map(is_alive, family)), timeout=5)


def test_a_bad_catalog_ends_it_with_the_cause(up, control_plane, tmp_path):
    (tmp_path / "catalog.json").write_text("not a catalog")
    joiner = up("--kubeconfig", control_plane.kubeconfig, "--catalog", "catalog.json")
    assert joiner.process.wait(timeout=120) == 1
    assert "cloud-gateway keeps failing" in joiner.output
    assert "catalog.json" in joiner.output
    assert not (joiner.state / "logs/etcd.log").exists()


def test_a_bad_kubeconfig_ends_it_with_the_cause(up, tmp_path):
    (tmp_path / "cluster.yaml").write_text("not: a kubeconfig")
    joiner = up("--kubeconfig", "cluster.yaml")
    assert joiner.process.wait(timeout=120) == 1
    assert "Cannot read the kubeconfig" in joiner.output
    assert "Traceback" not in joiner.output


def test_another_clusters_kubeconfig_is_not_overwritten(up, tmp_path):
    precious = tmp_path / "state/kubeconfig"
    precious.parent.mkdir()
    precious.write_text("current-context: production")
    joiner = up()
    assert joiner.process.wait(timeout=120) == 1
    assert "another cluster's" in joiner.output
    assert precious.read_text() == "current-context: production"
