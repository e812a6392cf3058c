"""The compose file and the Dockerfile, as far as they can be tried without a container engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from services.cli.run import SERVICES
from services.cli.stack import programs
from tests.conftest import STACKS
from tests.support.autoscaling import Team
from tests.support.chart import CHART, ROOT, program, slow
from tests.support.containers import Host, translate
from tests.support.kube import Kube
from tests.support.waiting import eventually


@pytest.fixture
def containers(tmp_path):
    command = [program(programs.COMPOSE), "--env-file", os.devnull, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env={"HOME": str(tmp_path)}))["services"]


def test_compose_has_every_service_with_a_health_check_and_ports_on_loopback_only(containers):
    lasting = {name for name, each in containers.items() if "restart" in each}
    assert lasting == {*SERVICES, "postgres", "nats", "control-plane"}
    assert all(containers[name]["healthcheck"]["test"] for name in lasting)
    assert {port["host_ip"] for each in containers.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    assert not [
        name for each in containers.values() for name in each.get("environment", ()) if name.endswith("PASSWORD")
    ]
    stages = re.findall(r"^FROM .* AS (\S+)", (ROOT / "deploy/Dockerfile").read_text(), re.MULTILINE)
    assert {each["build"]["target"] for each in containers.values() if "build" in each} <= set(stages)


def postgres_command(host, env, port):
    """The chart's script stands in for the image's entrypoint."""
    (home := host.files / "postgres").mkdir()
    (home / "hba").write_text(f"host all {env['POSTGRES_USER']} all scram-sha-256\n")
    options = [f"--port={port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories=", f"--hba_file={home}/hba"]
    env = {"PGDATA": f"{home}/data", "PASSWORD": Path(env["POSTGRES_PASSWORD_FILE"]).read_text()}
    return host.command(["sh", shutil.copy(CHART / "files/postgres.sh", home), *options], env, postgres_files=home)


@slow
def test_the_compose_files_commands_scale_out_and_in(containers, request):
    with closing(Host(programs.ETCD, programs.KUBERNETES, programs.KUBECTL)) as host:
        request.node.stash[STACKS] = [host]
        supervisor = host.supervisor
        ports = {str(each): supervisor.reserve_port() for each in (5432, 4222, 8222, 6443, 8000)}
        addresses = ports | {"joiner@postgres": "joiner@127.0.0.1", "//nats": "//127.0.0.1", "0.0.0.0": "127.0.0.1"}
        order = TopologicalSorter({name: each.get("depends_on", {}) for name, each in containers.items()})
        checks = {}
        for name in order.static_order():
            container, own = containers[name], {"8081": supervisor.reserve_port(), "/tmp": host.state.folder(name)}
            own |= {each["target"]: host.state.folder(f"volume-{each['source']}") for each in container["volumes"]}
            local = partial(translate, changes=addresses | own)
            env = {key: local(value) for key, value in container.get("environment", {}).items()}
            env |= {"HEALTH_PROBE_PORT": str(own["8081"]), "METRICS_PORT": str(supervisor.reserve_port())}
            argv = [
                local(word) for word in (container.get("entrypoint") or ["joiner"]) + (container.get("command") or [])
            ]
            if name == "control-plane":
                argv[-3] = "localhost"  # the container's name
            argv += ["--addr=127.0.0.1"] if name == "nats" else []

            needs = container.get("depends_on", {})
            supervisor.wait_until_all_ready(dict(checks[each] for each in needs if each in checks))
            command = postgres_command(host, env, ports["5432"]) if name == "postgres" else host.command(argv, env)
            if "healthcheck" in container:
                probe = [local(word) for word in container["healthcheck"]["test"][1:]]
                checks[name] = supervisor.launch(name, command), partial(passes, host, probe, env)
            else:
                supervisor.run(name, command, failure=f"{name} failed")
        supervisor.wait_until_all_ready(dict(checks.values()))

        with closing(Kube(host.state.folder("volume-secrets") / "kubeconfig")) as kube:
            team = Team(SimpleNamespace(kube=kube), "web").scale(2).wait_until_running(2)
            url = f"http://127.0.0.1:{ports['8000']}/api/v1/decisions"
            headers = {"Authorization": kube.http.headers["Authorization"]}
            assert httpx.get(url, headers=headers, trust_env=False, timeout=30).json()["items"]
            team.scale(0)
            eventually(lambda: not kube.names("NodeClaim"))


def passes(host, probe, env):
    return not subprocess.run(probe, env=env | {"PATH": host.path}, cwd=host.files, capture_output=True).returncode


@slow
def test_the_dockerfiles_install_steps_give_a_joiner_that_needs_no_checkout(tmp_path):
    """It downloads the dependencies."""
    source, prefix = tmp_path / "src", tmp_path / "joiner"
    source.mkdir()
    sent = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")}
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "python"], check=True)  # as the base image's, with pip
    env["PATH"] = f"{tmp_path}/python/bin{os.pathsep}{os.defpath}"
    _, build, trimmed, with_programs, *_ = (ROOT / "deploy/Dockerfile").read_text().split("\nFROM ")
    local = partial(translate, changes={"/opt/joiner": prefix, "/opt/programs": programs.cache_dir()})
    for line in (build + with_programs + trimmed).splitlines():
        word, _, rest = line.partition(" ")
        if word == "COPY":
            *names, target = rest.split()
            assert set(names) <= sent
            for name in names:
                (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / target)
        elif word == "RUN":
            subprocess.run(local(rest), shell=True, cwd=source, env=env, check=True)
    shutil.rmtree(source)

    for service in SERVICES:  # it gets as far as its settings, so all its imports are there
        done = subprocess.run([prefix / "bin/joiner", "run", service], env={}, cwd="/", capture_output=True, text=True)
        assert done.stderr.startswith(f"{service}: bad settings: DATABASE_URL"), done.stderr
    imports = "import services.cloud_gateway.aws.provider, services.cli.stack.compose"
    subprocess.run([prefix / "bin/python", "-c", imports], env={}, cwd="/", check=True)
    (packages,) = prefix.glob("lib/*/site-packages")
    for path in (
        "shared/catalogs/ec2-us-east-1.csv",
        "services/api/dashboard/index.html",
        "shared/events/migrations/env.py",
    ):
        assert (packages / path).is_file()
    assert not (packages / "pytest").exists()


def test_postgres_starts_over_a_lock_file_that_names_its_own_pid():
    """In a container the server has the same PID after each crash."""
    with closing(Host()) as host:
        (home := host.files / "postgres").mkdir()
        shutil.copy(CHART / "files/postgres.sh", home / "start")
        (home / "twice").write_text(
            f"sh {home}/start -C port && echo $$ >$PGDATA/postmaster.pid && exec sh {home}/start -C port"
        )
        env = {"PGDATA": f"{home}/data", "PASSWORD": "secret"}
        command = host.command(["sh", f"{home}/twice"], env, postgres_files=home)
        host.supervisor.run("twice", command, failure="Postgres did not start again")
        assert not (home / "data/postmaster.pid").exists()
