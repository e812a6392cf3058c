"""One child process: restarted when it dies, and never outliving its parent."""

import contextlib
import ctypes
import logging
import os
import pwd
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGTERM, Signals
from typing import Any

log = logging.getLogger(__name__)

FIRST_BACKOFF_S = 0.25
MAX_BACKOFF_S = 10.0
STEADY_AFTER_S = 10.0  # a process that lived this long starts its back-off afresh
LOG_TAIL_BYTES = 16_384
PR_SET_PDEATHSIG = 1

_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


@dataclass(frozen=True)
class Command:
    argv: Sequence[str | Path]
    # Servers get an empty environment: ETCD_*, PG* or a proxy in ours must not redirect them.
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    ports: Mapping[str, int] = field(default_factory=dict)
    cwd: Path | None = None
    user: pwd.struct_passwd | None = None
    pass_fds: Sequence[int] = ()
    stop_signal: Signals = SIGTERM
    orphan_signal: Signals = SIGKILL  # what the kernel sends it if we are killed


def python_module(module: str, *arguments: str | Path) -> list[str | Path]:
    """-P keeps the current folder off the import path: `services` and `shared` are common names."""
    return [sys.executable, "-P", "-m", module, *arguments]


def run_as(user: pwd.struct_passwd | None) -> dict[str, Any]:
    """The arguments that make `subprocess` switch to that user."""
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}


def _die_with(parent_pid: int, signal: Signals) -> None:
    if _prctl:
        _prctl(PR_SET_PDEATHSIG, int(signal))
    if os.getppid() != parent_pid:  # it died before the request took hold
        os._exit(1)


class Process:
    def __init__(
        self, name: str, command: Command, log_path: Path, *, restart: bool, on_change: Callable[[], None]
    ) -> None:
        self.name, self.command, self.log_path = name, command, log_path
        self.exit_codes: list[int] = []  # of the exits that nobody asked for, since `start`
        self.was_ready = False
        self._earlier_log_bytes = log_path.stat().st_size if log_path.exists() else 0  # of other runs of the stack
        self._restart, self._on_change = restart, on_change
        self._child: subprocess.Popen[bytes] | None = None
        self._keeper: threading.Thread | None = None
        self._spawning = threading.Lock()
        self._stopping = threading.Event()

    @property
    def pid(self) -> int | None:
        child = self._child
        return child.pid if child and child.returncode is None else None

    def start(self) -> None:
        if self._keeper and self._keeper.is_alive():
            return
        self.exit_codes = []
        self._stopping.clear()
        # The kernel ties the orphan signal to the thread that forked, so each child has a thread for life.
        self._keeper = threading.Thread(target=self._keep_running, name=self.name, daemon=True)
        self._keeper.start()

    def send(self, signal: Signals) -> None:
        if self._child:
            self._child.send_signal(signal)

    def ask_to_stop(self, signal: Signals | None = None) -> None:
        with self._spawning:
            self._stopping.set()
        self.send(signal or self.command.stop_signal)
        self.send(SIGCONT)  # a frozen process cannot act on a signal

    def wait_until_stopped(self, deadline: float) -> None:
        if self._keeper:
            self._keeper.join(max(0.0, deadline - time.monotonic()))
            self.send(SIGKILL)
            self._keeper.join()

    def log_tail(self, lines: int = 20) -> str:
        with self.log_path.open("rb") as file:
            file.seek(max(self._earlier_log_bytes, self.log_path.stat().st_size - LOG_TAIL_BYTES))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])

    def _keep_running(self) -> None:
        backoff_s = FIRST_BACKOFF_S
        while True:
            started = time.monotonic()
            code = self._run_once()
            if code is None or self._stopping.is_set():
                return
            self.exit_codes.append(code)
            if not self._restart:
                return
            if time.monotonic() - started >= STEADY_AFTER_S:
                backoff_s = FIRST_BACKOFF_S
            log.warning("%s exited with status %d; restarting it in %g s", self.name, code, backoff_s)
            if self._stopping.wait(backoff_s):
                return
            backoff_s = min(2 * backoff_s, MAX_BACKOFF_S)

    def _run_once(self) -> int | None:
        with self._spawning, self.log_path.open("a") as output:
            if self._stopping.is_set():
                return None
            try:
                self._child = child = self._spawn(output.fileno())
            except OSError as error:
                print(f"Cannot run {self.command.argv[0]}: {error}", file=output)
                return 127
        self._on_change()
        code = child.wait()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, SIGKILL)  # whatever it started goes with it
        self._on_change()
        return code

    def _spawn(self, output: int) -> subprocess.Popen[bytes]:
        command = self.command
        return subprocess.Popen(
            command.argv,
            env=command.env,
            cwd=command.cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=command.pass_fds,
            start_new_session=True,  # Ctrl-C reaches only us, and we stop the children in order
            preexec_fn=partial(_die_with, os.getpid(), command.orphan_signal),
            **run_as(command.user),
        )
