"""Supervision, the state directory and the search for programs, on small real processes."""

import os
import socket
import subprocess
import sys
from contextlib import closing
from signal import SIGKILL, SIGSTOP

import psutil
import pytest

from services.cli.stack import programs
from services.cli.stack import supervisor as supervisor_module
from services.cli.stack.errors import Interrupted, StackError
from services.cli.stack.local import no_proxy_for_loopback
from services.cli.stack.probes import answers_ok
from services.cli.stack.process import Command, python_module
from services.cli.stack.state import StateDir
from services.cli.stack.supervisor import Supervisor
from tests.support.processes import is_alive
from tests.support.waiting import consistently, eventually


@pytest.fixture
def supervisor(tmp_path):
    with closing(Supervisor(tmp_path)) as supervisor:
        yield supervisor


def python(code):
    return Command([sys.executable, "-u", "-c", code])


def test_a_server_that_dies_comes_back_on_its_port(supervisor, tmp_path):
    port = supervisor.reserve_port()
    server = supervisor.launch("web", Command(python_module("http.server", "-b", "127.0.0.1", str(port)), cwd=tmp_path))
    supervisor.wait_until_ready(server, lambda: answers_ok(port, "/"))
    first = server.pid
    server.send(SIGKILL)
    eventually(lambda: server.pid not in (first, None) and answers_ok(port, "/"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a port be held for someone else")
def test_a_reserved_port_stays_taken(supervisor):
    with socket.socket() as other, pytest.raises(OSError, match="in use"):
        other.bind(("127.0.0.1", supervisor.reserve_port()))


@pytest.mark.parametrize(
    ("command", "cause"),
    [(python("raise SystemExit('bad setting')"), "bad setting"), (Command(["/no/such/program"]), "Cannot run")],
)
def test_a_process_that_keeps_failing_is_reported_with_its_log(supervisor, command, cause):
    processes = [
        supervisor.launch("patient", python("import time; time.sleep(600)")),
        supervisor.launch("broken", command),
    ]
    with pytest.raises(StackError, match=rf"(?s)broken keeps failing.*{cause}"):
        supervisor.wait_until_all_ready(dict.fromkeys(processes, lambda: False))


def test_a_failed_job_is_reported_with_its_log(supervisor):
    with pytest.raises(StackError, match=r"(?s)No luck.*disk full"):
        supervisor.run("job", python("raise SystemExit('disk full')"), failure="No luck")


def test_an_interrupt_ends_a_wait(supervisor):
    supervisor.interrupted = True
    with pytest.raises(Interrupted):
        supervisor.run("job", python("import time; time.sleep(600)"), failure="unused")


def test_a_failure_quotes_nothing_from_an_earlier_run(supervisor):
    supervisor.run("job", python("print('long ago')"), failure="unused")
    with pytest.raises(StackError, match="just now") as raised:
        supervisor.run("job", python("raise SystemExit('just now')"), failure="it failed")
    assert "long ago" not in str(raised.value)


def test_stopping_ends_a_frozen_stubborn_process_and_its_children(supervisor, monkeypatch):
    monkeypatch.setattr(supervisor_module, "STOP_GRACE_S", 0.2)
    stubborn = supervisor.launch("stubborn", Command(["/bin/sh", "-c", "trap '' TERM; sleep 600 & echo up; wait"]))
    eventually(lambda: "up" in stubborn.log_tail())
    family = [psutil.Process(stubborn.pid), *psutil.Process(stubborn.pid).children()]
    stubborn.send(SIGSTOP)
    supervisor.stop([stubborn])
    assert len(family) == 2
    eventually(lambda: not any(map(is_alive, family)))
    consistently(lambda: stubborn.pid is None, duration=0.5)


def test_children_do_not_import_from_the_current_folder(tmp_path):
    (tmp_path / "services").mkdir()
    (tmp_path / "services/__init__.py").write_text("raise SystemExit('the wrong services')")
    assert subprocess.run(python_module("services.cli.stack.errors"), cwd=tmp_path).returncode == 0


def test_a_state_directory_serves_one_stack_at_a_time_and_keeps_its_secrets(tmp_path):
    with closing(StateDir(tmp_path)) as first:
        secret = first.secret("token")
        with pytest.raises(StackError, match="Another stack is running"):
            StateDir(tmp_path)
    with closing(StateDir(tmp_path)) as second:
        assert second.secret("token") == secret != second.secret("other")


def test_a_temporary_state_directory_is_removed():
    with closing(StateDir(None)) as state:
        state.secret("token")
    assert not state.path.exists()


def fake_programs(folder, names, version):
    folder.mkdir()
    for name in names:
        (folder / name).write_text(f"#!/bin/sh\necho 'Kubernetes v{version}'\n")
        (folder / name).chmod(0o755)
    return folder


def test_only_a_whole_and_recent_set_on_path_is_used(tmp_path, monkeypatch):
    names = programs.KUBERNETES.programs
    partial = fake_programs(tmp_path / "partial", names[:1], "1.34.0")
    old = fake_programs(tmp_path / "old", names, "1.9.0")
    good = fake_programs(tmp_path / "good", names, "1.34.0")
    links = fake_programs(tmp_path / "links", [], None)
    (links / names[0]).symlink_to(good / names[0])

    def found(*folders):
        monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
        return programs.find_on_path(programs.KUBERNETES)

    assert found(partial, old) is None
    assert found(partial, old, good) == good
    assert found(links) == good


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs PostgreSQL as another user")
def test_root_passes_over_a_postgres_that_only_root_can_run(tmp_path, monkeypatch):
    folder = fake_programs(tmp_path / "private", programs.POSTGRES.programs, "17.0")
    folder.chmod(0o700)
    monkeypatch.setenv("PATH", str(folder))
    assert programs.find_on_path(programs.POSTGRES) is None


@pytest.mark.parametrize(
    ("env", "expected"),
    [({}, "127.0.0.1,localhost"), ({"NO_PROXY": ".corp"}, "127.0.0.1,localhost,.corp"), ({"no_proxy": "*"}, "*")],
)
def test_loopback_joins_the_hosts_that_skip_the_proxy(env, expected):
    assert no_proxy_for_loopback(env) == {"no_proxy": expected, "NO_PROXY": expected}
